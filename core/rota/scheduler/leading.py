"""Leading: round after round, each committed to the log before any of it is acted on."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from pathlib import Path

from rota.bus import subjects
from rota.bus.connection import Bus
from rota.bus.log import Writer, save_snapshot
from rota.engine.filters import FilterRun
from rota.engine.leader import Round, Undecided
from rota.engine.tenure import Duty, Tenure
from rota.model.errors import Busy, RotaError, StorageFull, TooLarge
from rota.scheduler.depot import Depot
from rota.scheduler.filter_programs import run_filter
from rota.scheduler.inbox import Inbox
from rota.scheduler.observer import Observer
from rota.scheduler.registrar import Registrar
from rota.scheduler.replica import Replica, steady_clock
from rota.scheduler.rounds import Replies, Rounds

_WORTH_SAVING_S = 0.1  # of rounds, which a restart would have to replay
_SAVE_EACH_S = 1e-5  # for each job, task, attempt and answer in a snapshot
_ESTIMATE_EVERY_S = 1.0  # it walks every job, and each heartbeat can make an idle round

_log = logging.getLogger(__name__)


class Leadership:
    """Ends only by raising, and the replica's state is worthless then."""

    def __init__(
        self, bus: Bus, replica: Replica, name: str, admin: str, registrar: Registrar, storage: Path
    ) -> None:
        self._bus, self._replica, self._state = bus, replica, replica.state
        self._registrar = registrar
        self._writer = Writer(bus, replica.mark)
        self._inbox = Inbox(bus)
        times = (time.time(), steady_clock(), replica.read_at)
        self._tenure = Tenure(self._state, name, admin, *times)
        self._leader = self._tenure.leader
        self._observer = Observer(self._state)
        self._rounds = Rounds(self._leader, self._observer, storage)
        self._depot = Depot(bus, self._state, registrar.authority.derive("secrets"), self._spawn)
        self._save_at_s = self._next_estimate = 0.0
        self._last_save_s = 0.0  # the estimate misses long lists of items
        self._chores: set[asyncio.Task[None]] = set()
        self.elected = False

    def on_reconnect(self) -> None:
        self._tenure.doubt()
        self._bus.publish(subjects.ROLL_CALL, b"")

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            stack.callback(lambda: [chore.cancel() for chore in self._chores])
            stack.callback(self._observer.close)
            await self._commit(self._leader.finish(), Replies())
            self.elected = True
            _log.info("leading, in epoch %d", self._state.epoch)
            for subject, handler in (
                (subjects.COMMAND, self._inbox.on_command),
                (subjects.REPORT, self._inbox.on_node_message),
                (subjects.HEARTBEAT, self._inbox.on_node_message),
                (subjects.CALL, self._inbox.on_node_message),
                (subjects.ENROL, self._inbox.on_node_message),
            ):
                subscription = await self._bus.subscribe(subjects.every(subject), handler)
                stack.push_async_callback(subscription.unsubscribe)
            self._bus.publish(subjects.ROLL_CALL, b"")
            while True:
                await self._inbox.wait(self._tenure.wait_s(steady_clock()))
                await self._round()

    async def _round(self) -> None:
        began, replies = steady_clock(), Replies()
        self._tenure.begin(time.time(), began)
        self._observer.begin()
        try:
            outcome = await self._decide(replies)
        except Exception:
            # Any of several commands may be the cause. Their retries come apart.
            kind = Undecided if len(replies.waiting) == 1 else Busy
            self._refuse(replies, kind("the scheduler failed, and did nothing; see its log"))
            raise
        if outcome.changes:
            self._replica.unsaved_s += steady_clock() - began
        await self._commit(outcome, replies)
        await self._save_if_due(idle=not (outcome.changes or replies.waiting))

    async def _decide(self, replies: Replies) -> Round:
        inbox, leader = self._inbox, self._leader
        self._rounds.take_node_messages(inbox.take_from_nodes(), replies)
        while inbox.verdicts:
            leader.verdict(inbox.verdicts.pop())
        if large := self._rounds.take_commands(inbox.commands(), replies):
            # In a thread, so that standbys can still see that this leader is alive.
            await asyncio.to_thread(self._rounds.take_command, *large, replies)
            return await asyncio.to_thread(leader.finish)
        return leader.finish()

    async def _commit(self, outcome: Round, replies: Replies) -> None:
        state, replica = self._state, self._replica
        duty = self._tenure.duty(outcome, bool(replies.waiting))
        if duty is Duty.APPEND:
            try:
                stamp = (state.epoch, state.time, state.clock)
                with self._observer.appending():
                    replica.mark = await self._writer.append(*stamp, outcome.changes)
            except StorageFull as error:
                self._refuse(replies, error)
                raise
        elif duty is Duty.CONFIRM:
            await self._writer.confirm()
        self._tenure.did(duty)
        await self._registrar.settle(state, replies)
        for node, message in self._leader.orders(replica.mark.position):
            try:
                self._bus.publish(subjects.of(subjects.ORDERS, node), message)
            except TooLarge as error:  # only if the node claims to hold far more than it was given
                _log.warning("dropped an order for node %s: %s", node, error)
        self._depot.take(replies, replica.mark.position)
        replies.send(self._bus, replica.mark.position)
        self._observer.committed(outcome.changes)
        for run in outcome.filters:
            self._spawn(self._filter(run))

    def _refuse(self, replies: Replies, error: RotaError) -> None:
        replies.refuse(error, self._state)
        replies.send(self._bus, self._replica.mark.position)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        chore = asyncio.create_task(work)
        self._chores.add(chore)
        chore.add_done_callback(self._chores.discard)

    async def _filter(self, run: FilterRun) -> None:
        self._inbox.on_verdict(await run_filter(run))

    async def _save_if_due(self, idle: bool) -> None:
        """A snapshot halts the rounds, so it may take only a small part of their time."""
        replica, state = self._replica, self._state
        if replica.unsaved_s < (_WORTH_SAVING_S if idle else self._save_at_s):
            return
        if steady_clock() < self._next_estimate:
            return
        self._next_estimate = steady_clock() + _ESTIMATE_EVERY_S
        live = sum(1 + len(job.tasks) + job.active for job in state.jobs.values())
        estimate_s = (live + len(state.nodes) + len(state.answers)) * _SAVE_EACH_S
        cost_s = max(estimate_s, self._last_save_s)
        self._save_at_s = max(30 * cost_s, 3 * _WORTH_SAVING_S)
        if replica.unsaved_s >= (2 * cost_s if idle else self._save_at_s):
            replica.unsaved_s, began = 0, steady_clock()
            self._spawn(self._store(await asyncio.to_thread(replica.snapshot)))
            self._last_save_s = steady_clock() - began

    async def _store(self, snapshot: bytes) -> None:
        try:
            await save_snapshot(self._bus, snapshot)
        except RotaError as error:
            _log.warning("no snapshot was saved: %s", error)
