"""The shepherd's loop: take the next order, spawn it, wait until all of it is gone, record that.

Nothing starts without a lease or before its start is in the journal, and a rerunnable attempt does
not run past the lease. A short task costs one journal write and one wait beyond its spawn.
"""

import os
import select
import signal
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from math import inf
from pathlib import Path

from msgspec.structs import replace

from rota.model.calls import Supply
from rota.model.errors import RotaError
from rota.model.orders import Stop
from rota.model.reports import Outcome, Result
from rota.model.units import format_size
from rota_nodeagent import layout
from rota_nodeagent.linux.cgroups import Cgroup
from rota_nodeagent.linux.syscalls import boot_clock, signal_descriptor
from rota_nodeagent.protocol import (
    LINGER_S,
    Answer,
    Assign,
    Ended,
    Finishing,
    Grew,
    Halt,
    Hire,
    Holding,
    Renew,
    Returned,
    Ring,
    Sampled,
    Setup,
    Started,
)
from rota_nodeagent.shepherd.asking import Asker, Interrupted
from rota_nodeagent.shepherd.attempt import Attempt, as_reason
from rota_nodeagent.shepherd.capture import Capture
from rota_nodeagent.shepherd.journal import Journal
from rota_nodeagent.shepherd.launcher import Launcher, NotLaunched
from rota_nodeagent.shepherd.order import Order, orders_of
from rota_nodeagent.shepherd.supplies import Supplies
from rota_nodeagent.shepherd.uplink import Uplink

_ANNOUNCE_S = 0.2  # between notices that output has grown
_IDLE_WAIT_S = 1.0
_BRIEF_S = 0.03  # for which a task that is likely to be brief may have nothing else attended to
_BRIEF_BYTES = 16 * 1024  # well within a pipe
_LAST_READS = 64  # empty the largest pipe, without serving a writer outside the task for ever
_CHILD_SIGNAL = (signal.SIGCHLD,)
_SIGNAL_INFO_BYTES = 128
_FILE_WORK_S = 300  # that it may spend on a job's files without a pause


class Runner:
    _setup: Setup

    def __init__(
        self, hire: Hire, directory: int, listener: socket.socket, due: "memoryview[float]"
    ) -> None:
        """`due` is shared with the keeper, which steps in if that time passes unattended."""
        self._hire = hire
        self._name = name = hire.name
        self._due = due
        self._poller = select.epoll()
        self._uplink = Uplink(listener, self._poller)
        self._journal = Journal(directory)
        self._capture = Capture(name, self._journal)
        self._launcher = Launcher(name, self._capture.write_ends)
        self._child_signals = signal_descriptor(signal.SIGCHLD)
        for descriptor in (self._child_signals, *self._capture.streams):
            self._poller.register(descriptor, select.EPOLLIN)
        self._lease = Renew(-inf, 0, "")
        self._queue: deque[Order] = deque()
        self._in_hand: Order | None = None  # from before its supplies until after its downloads
        self._is_called_off = False
        self._attempt: Attempt | None = None
        self._asker = Asker(self._uplink, self._pause)
        self._supplies = Supplies(self._ask, self._pause)
        self._cores: tuple[int, ...] = ()
        self._has_rung = False  # since the queue was last refilled
        self._pace_s = 0.0  # the mean run of the latest attempts
        self._expects_brief = False  # as the last attempt was, and nearly silent
        self._announce_at = inf
        self._is_spoiled = False

    def run(self) -> None:
        """Returns when there is neither work nor an agent."""
        self._wait(_IDLE_WAIT_S)
        while self._queue or self._uplink.is_connected or not self._journal.is_flushed:
            if self._queue:
                self._run_next()
            elif self._journal.is_deleted():
                return
            else:
                self._due[0] = inf
                if not self._journal.is_flushed:
                    self._ring()
                self._wait(_IDLE_WAIT_S)

    def _run_next(self) -> None:
        if boot_clock() >= self._lease.until:
            self._hand_back(lambda _: True)
            self._ring()
            return
        self._due[0] = self._lease.until
        try:
            self._journal.make_room()
        except OSError as error:
            self._hand_back(lambda _: True, f"cannot write to the spool: {error.strerror}")
            self._ring()
            return
        order = self._in_hand = self._queue.popleft()
        self._is_called_off = False
        try:
            if order.launch.has_secrets or order.job.upload_id or order.job.download:
                self._supply(order)
            self._attempt = self._start(order)
        except Interrupted:
            ended = Ended(Result(order.serial, Outcome.RETURNED))
        except NotLaunched as error:
            detail = as_reason(str(error))
            ended = Ended(
                Result(order.serial, Outcome.NOT_LAUNCHED, error.exit_code, detail=detail)
            )
        except OSError as error:
            self._queue.appendleft(order)
            self._hand_back(lambda _: True, f"cannot start tasks: {error.strerror}")
            ended = Ended(Result(order.serial, Outcome.RETURNED))
        else:
            ended = self._see_through(self._attempt)
            self._attempt = None
            if order.job.download and ended.result.outcome is not Outcome.STOPPED:
                ended = replace(ended, result=self._send_back(order, ended.result))
        self._in_hand = None
        self._launcher.tidy()
        self._journal.add(ended)
        self._pace_s += (min(ended.result.run_s, LINGER_S) - self._pace_s) / 8
        if not self._queue:
            self._ring()
            self._supplies.forget()
            os.chdir("/")  # an idle shepherd must not keep a file system busy
        elif not self._has_rung and len(self._queue) * self._pace_s < LINGER_S / 2:
            self._ring()

    def _supply(self, order: Order) -> None:
        job, supplies = order.job, self._supplies
        workplace = supplies.workplace(order) if job.upload_id or job.download else ""
        secrets = supplies.secrets(order) if order.launch.has_secrets else {}
        self._launcher.supply(secrets, workplace)
        self._due[0] = self._lease.until
        if boot_clock() >= self._lease.until:
            raise Interrupted

    def _send_back(self, order: Order, result: Result) -> Result:
        """The result waits for its files, so a task that has finished has delivered them."""
        try:
            self._pause(0)
            self._supplies.send_back(order)
        except Interrupted:
            return replace(result, outcome=Outcome.STOPPED, detail="it was stopped")
        except (RotaError, OSError) as error:
            if result.outcome is Outcome.EXITED:
                detail = as_reason(f"its files could not be sent back: {error}")
                code = result.exit_code or 1
                return replace(
                    result, outcome=Outcome.NOT_DOWNLOADED, exit_code=code, detail=detail
                )
        return result

    def _ask(self, request: Supply | None) -> Answer:
        assert self._in_hand is not None
        return self._asker.ask(self._in_hand.serial, request)

    def _pause(self, timeout_s: float) -> None:
        """Attends to all else, while the attempt in hand waits for the head or for its files."""
        if timeout_s and not self._journal.is_flushed:
            self._ring()
        self._due[0] = boot_clock() + _FILE_WORK_S
        self._wait(timeout_s)
        now = boot_clock()
        if self._queue and now >= self._queue[0].hand_back_at:
            self._hand_back(lambda order: now >= order.hand_back_at)
        if self._is_called_off or self._journal.is_deleted():
            raise Interrupted

    def _start(self, order: Order) -> Attempt:
        # In this order, so that the start plus the run time is never after the true end.
        start_time, now = time.time(), boot_clock()
        self._journal.add(Started(order.serial, start_time))
        self._journal.flush()
        self._capture.begin()
        self._is_spoiled, self._announce_at = False, inf
        cgroup = self._new_cgroup() if order.launch.memory else None
        if not cgroup:
            pid = self._launcher.spawn(order, self._setup, self._lease.cluster)
            return Attempt(order, pid, None, start_time, now)
        try:
            pid = self._launcher.spawn(order, self._setup, self._lease.cluster)
        except (OSError, NotLaunched):
            cgroup.leave()
            cgroup.remove()
            raise
        cgroup.leave()
        attempt = Attempt(order, pid, cgroup, start_time, now)
        try:  # only now, or a tiny limit could kill the shepherd
            cgroup.limit(order.launch.memory)
        except OSError:
            attempt.run_out_of_memory()
        return attempt

    def _new_cgroup(self) -> Cgroup | None:
        if self._setup.cgroup:
            with suppress(OSError):  # then sampling enforces the limit
                return Cgroup(Path(self._setup.cgroup), layout.cgroup_name(self._name))
        return None

    def _see_through(self, attempt: Attempt) -> Ended:
        # Not waking for a line of output makes a sweep of `echo` 5% faster.
        if self._expects_brief and signal.sigtimedwait(_CHILD_SIGNAL, _BRIEF_S):
            self._reap()
        now = boot_clock()
        while not attempt.is_over:
            due = attempt.due
            if due > self._lease.until and attempt.may_freeze:
                due = self._lease.until
            self._due[0] = due
            hand_back_at = self._queue[0].hand_back_at if self._queue else inf
            wake_at = min(due, attempt.sample_at, self._announce_at, hand_back_at)
            self._wait(max(0, wake_at - now))
            now = boot_clock()
            if now >= wake_at and not attempt.is_over:
                self._tend(attempt, now)
        for _ in range(_LAST_READS):
            if not self._wait(0):
                break
        result = attempt.result(now, self._capture.last_words)
        self._expects_brief = result.run_s < _BRIEF_S and self._capture.size < _BRIEF_BYTES
        if not self._capture.size:
            return Ended(result)
        return Ended(result, self._capture.outputs(attempt.order, ended=True))

    def _tend(self, attempt: Attempt, now: float) -> None:
        if now >= self._lease.until and attempt.may_freeze:
            attempt.freeze(now)
        if self._queue and now >= self._queue[0].hand_back_at:
            self._hand_back(lambda order: now >= order.hand_back_at)
        if now >= self._announce_at:
            self._announce_at = inf
            if not self._uplink.is_congested:
                self._uplink.send(Grew(self._capture.outputs(attempt.order, ended=False)))
        if usage := attempt.tend(now, self._lease.grace_s):
            if self._journal.is_deleted():
                attempt.terminate(0, Outcome.LOST, "the spool was deleted")
            if not self._uplink.is_congested:
                self._uplink.send(Sampled(usage))

    def _wait(self, timeout_s: float) -> bool:
        """Handles what is ready, and tells whether there was output."""
        had_output = False
        for descriptor, _ in self._poller.poll(timeout_s, 4):
            if descriptor == self._child_signals:
                os.read(descriptor, _SIGNAL_INFO_BYTES)
                self._reap()
            elif descriptor in self._capture.streams:
                self._copy_output(descriptor)
                had_output = True
            elif self._uplink.is_connected:
                self._obey()
            else:
                self._greet()
        return had_output

    def _reap(self) -> None:
        if attempt := self._attempt:
            attempt.reap()
            if not attempt.is_over and attempt.begin_finishing():
                self._uplink.send(Finishing(attempt.order.serial))

    def _copy_output(self, pipe: int) -> None:
        attempt = self._attempt
        if not attempt or attempt.order.launch.guest or self._is_spoiled:
            self._capture.copy(pipe, keep=False)
            return
        try:
            self._capture.copy(pipe, keep=True)
        except OSError as error:
            problem = f"the node's spool could not store its output: {error.strerror}"
        else:
            if self._announce_at == inf:
                self._announce_at = boot_clock() + _ANNOUNCE_S
            if self._capture.size <= self._setup.output_bytes:
                return
            most = format_size(self._setup.output_bytes)
            problem = f"it printed more than the node's spool holds ({most}); set stdout to a file"
        self._is_spoiled = True
        attempt.spoil(problem)

    def _greet(self) -> None:
        self._uplink.accept()
        running = [self._in_hand] if self._in_hand else []
        serials = [order.serial for order in (*running, *self._queue)]
        self._uplink.send(Holding(os.getpid(), self._cores, serials, self._hire.account))
        self._asker.ask_again()
        if self._attempt and self._capture.size:
            self._announce_at = boot_clock()

    def _obey(self) -> None:
        for direction in self._uplink.receive():
            match direction:
                case Assign(job):
                    self._queue += orders_of(job, boot_clock())
                    last = self._queue[-1]
                    self._cores = () if last.launch.guest else last.batch.cores
                    self._has_rung = False
                case Halt(stops):
                    self._halt(stops)
                case Renew():
                    self._lease = direction
                    if self._attempt and (now := boot_clock()) < direction.until:
                        self._attempt.thaw(now)
                case Answer():
                    self._asker.hear(direction)
                case Setup() if (hire := self._hire).account:
                    self._setup = replace(
                        direction, task_socket=hire.task_socket, cgroup=hire.cgroup
                    )
                case Setup():
                    self._setup = direction

    def _halt(self, stops: list[Stop]) -> None:
        graces = {stop.serial: stop.grace_s for stop in stops}
        self._hand_back(lambda order: order.serial in graces)
        if self._in_hand and self._in_hand.serial in graces:
            self._is_called_off = True
        if self._attempt and (grace_s := graces.get(self._attempt.order.serial)) is not None:
            self._attempt.terminate(grace_s, Outcome.STOPPED, "it was stopped")

    def _hand_back(self, which: Callable[[Order], bool], trouble: str = "") -> None:
        if serials := [order.serial for order in self._queue if which(order)]:
            self._queue = deque(order for order in self._queue if not which(order))
            self._uplink.send(Returned(serials, trouble))

    def _ring(self) -> None:
        with suppress(OSError):  # it is tried again while idle, and before the next start
            self._journal.flush()
        self._uplink.send(Ring())
        self._has_rung = True
