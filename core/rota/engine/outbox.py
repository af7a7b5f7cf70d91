"""Orders for nodes, made from logged state alone. A repair is the same order, from further back."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from math import inf

import msgspec

from rota.engine.accounts import granted_account
from rota.engine.history import memory_of
from rota.engine.state import Attempt, LiveJob, Node, State
from rota.engine.stopping import grace_s
from rota.model import limits
from rota.model.orders import Batch, Host, JobLaunches, Launch, Lease, Orders, Stop
from rota.model.reports import Heartbeat
from rota.model.specs import Task, TaskKind
from rota.model.units import parse_duration

_MOST_UNACKNOWLEDGED = 2000


@dataclass(slots=True)
class _Post:
    sent: int  # the last serial
    logged: list[int] = field(default_factory=list)  # these ride on the next order
    beat: Heartbeat | None = None  # that is still to be answered


class Outbox:
    def __init__(self, state: State) -> None:
        self._state = state
        self._posts = {node.name: _Post(node.serial) for node in state.nodes.values()}
        self._strangers: dict[str, str] = {}  # node to incarnation

    def _post(self, name: str) -> _Post:
        return self._posts.get(name) or self._posts.setdefault(name, _Post(0))

    def answer(self, node: Node, beat: Heartbeat) -> None:
        self._post(node.name).beat = beat
        self._state.touched.orders.setdefault(node.name, [])

    def ask_for_introduction(self, name: str, incarnation: str) -> None:
        self._strangers[name] = incarnation

    def acknowledge(self, node: Node, serials: list[int]) -> None:
        logged = self._post(node.name).logged
        logged += (serial for serial in serials if serial not in node.attempts)
        if len(logged) >= _MOST_UNACKNOWLEDGED:
            self._state.touched.orders.setdefault(node.name, [])

    def collect(self, position: int) -> Iterator[tuple[str, bytes]]:
        """Each node's messages. Send them only once the log has all that led to them."""
        state = self._state
        strangers, self._strangers = self._strangers, {}
        for name, incarnation in strangers.items():
            known = state.nodes[name].incarnation if name in state.nodes else ""
            orders = Orders(state.epoch, incarnation, position, introduce=True, replaces=known)
            yield name, msgspec.json.encode(orders)
        due, state.touched.orders = state.touched.orders, {}
        for name, stops in due.items():
            node = state.nodes[name]
            for message in self._encoded(node, self._orders(node, stops, position)):
                yield name, message

    def _orders(self, node: Node, stopped: list[int], position: int) -> Orders:
        state, post = self._state, self._post(node.name)
        after, logged, beat, lease = post.sent, post.logged, post.beat, None
        post.sent, post.logged, post.beat = node.serial, [], None
        if beat and beat.incarnation == node.incarnation:
            parameters = state.parameters
            after, stopped = beat.applied, list(node.attempts)
            logged = [serial for serial in beat.held if serial not in node.attempts]
            lease = Lease(
                beat.sent,
                parse_duration(parameters.lease),
                parse_duration(parameters.heartbeat_interval),
                grace_s(state),
                parameters.cluster_name,
                logged,
            )
        attempts = filter(None, map(node.attempts.get, stopped))
        stops = [Stop(each.serial, each.stopping.grace_s) for each in attempts if each.stopping]
        return Orders(
            state.epoch, node.incarnation, position, after, node.serial, (), stops, logged, lease
        )

    def _encoded(self, node: Node, orders: Orders) -> Iterator[bytes]:
        """Adds the launches, halving the range of serials until each message fits."""
        after, through = orders.after, orders.through
        latest = takewhile(lambda each: each.serial > after, reversed(node.attempts.values()))
        attempts = [a for a in latest if a.serial <= through and not (a.stopping or a.result)]
        attempts.reverse()
        jobs = [
            _launches(self._state, self._state.jobs[job], list(group))
            for job, group in groupby(attempts, lambda each: each.job)
        ]
        message = msgspec.json.encode(msgspec.structs.replace(orders, jobs=jobs))
        if len(message) < limits.MESSAGE_BYTES - 1024 or len(attempts) < 2:
            yield message
            return
        middle = attempts[len(attempts) // 2 - 1].serial
        yield from self._encoded(node, msgspec.structs.replace(orders, through=middle))
        rest = Orders(orders.epoch, orders.incarnation, orders.position, middle, through)
        yield from self._encoded(node, rest)


def _launches(state: State, job: LiveJob, attempts: list[Attempt]) -> JobLaunches:
    def alike(each: Attempt) -> object:
        return each.serial if each.guest or each.others else (each.task, each.history)

    launches = [_launch(state, job, list(group)) for _, group in groupby(attempts, alike)]
    terms = job.terms
    env = {**state.variables, **terms.env} if state.variables else terms.env
    return JobLaunches(
        *(job.id, terms.name, job.owner, launches, terms.cwd, env, job.admin, job.trace),
        account=granted_account(state, job),
        upload_id=terms.upload_id or "",
        download=terms.download,
    )


def _launch(state: State, job: LiveJob, attempts: list[Attempt]) -> Launch:
    first = host = attempts[0]
    spec, guest = job.tasks[first.task].spec, first.guest
    if guest:
        host = state.nodes[guest.host_node].attempts[guest.host_serial]
    hosts = []
    if host.others or spec.nodes or spec.require or spec.spread:
        seats = ((seat.node, seat.cores) for seat in host.others)
        hosts = [Host(node, len(cores)) for node, cores in ((host.node, host.cores), *seats)]
    time_s = spec.time_s
    if spec.kind is TaskKind.RELEASE:
        time_s = min(time_s or inf, parse_duration(state.parameters.node_release_timeout))
    stdin, stdout, stderr = (None, None, None) if guest else (spec.stdin, spec.stdout, spec.stderr)
    return Launch(
        task=first.task,
        command=guest.command if guest else spec.command,
        batches=_batches(spec, attempts),
        name=spec.name,
        cwd=spec.cwd,
        env=spec.env,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        memory=memory_of(spec, first.history),
        time_s=time_s,
        rerunnable=spec.rerunnable,
        exclusive=spec.exclusive or job.terms.exclusive,
        numbered=spec.kind is not TaskKind.BASIC,
        hosts=hosts,
        guest=guest is not None,
        previous_exit_code=first.history.exit_code,
        has_secrets=bool(spec.secrets or job.terms.secrets),
    )


def _batches(spec: Task, attempts: list[Attempt]) -> list[Batch]:
    runs: list[list[Attempt]] = []
    last = attempts[0]
    for each in attempts:
        follows = each.serial - last.serial == 1 == each.ordinal - last.ordinal
        if follows and each.cores == last.cores:
            runs[-1].append(each)
        else:
            runs.append([each])
        last = each
    sweep, batches = spec.indexes, []
    for run in runs:
        first, count = run[0], len(run)
        ordinals = range(first.ordinal, first.ordinal + count)
        indexes = list(map(sweep.index, ordinals)) if sweep else ()
        items = spec.items[first.ordinal - 1 : ordinals.stop - 1] if spec.items else ()
        which = (first.serial, first.ordinal, count, first.history.attempts + 1)
        batches.append(Batch(*which, first.cores, first.gpus, indexes, items))
    return batches
