"""The leading scheduler, as a pure state machine that runs in rounds.

A round is `begin`, any number of inputs, and `finish`, which gives the changes for one record.
Nothing that a round produced, neither an answer nor an order, may leave before that record is
stored. If it cannot be, the leader and its state are thrown away.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from rota.engine.advance import advance
from rota.engine.calls import decide_call
from rota.engine.decide import decide
from rota.engine.decide.decision import how_it_left
from rota.engine.filters import FilterRun, Filters, Verdict
from rota.engine.liveness import Liveness
from rota.engine.losses import lose_everything
from rota.engine.outbox import Outbox
from rota.engine.placement.place import Placer
from rota.engine.placement.why import explain
from rota.engine.refusals import Refusals
from rota.engine.results import take_report
from rota.engine.roster import badge_of, decide_enrolment
from rota.engine.state import State
from rota.engine.turn import Turn
from rota.model.calls import Call
from rota.model.commands import ExplainJob, RemoveNodes, RequireAdmin, Why
from rota.model.enrolment import Badge, Enrol
from rota.model.errors import Conflict, Forbidden, NotFound, RotaError
from rota.model.events import EpochStarted, JobsForgotten, UserAdded
from rota.model.records import SCHEDULER, Change, node_actor
from rota.model.reports import Heartbeat, Report
from rota.model.requests import Command, snake_case
from rota.model.states import Role
from rota.model.units import parse_duration

T = TypeVar("T")
_SWEEP_S = 60  # between looks for jobs that are past retention


class Now(NamedTuple):
    wall_time: float  # may jump either way
    clock: float  # never goes back, and stands still while no scheduler leads


class Round(NamedTuple):
    changes: list[Change]
    filters: list[FilterRun]


class Undecided(RotaError):
    """A decision raised something unforeseen. It changed nothing, so only its input is refused."""

    code = "internal"


class Leader:
    def __init__(self, state: State, name: str, admin: str, now: Now) -> None:
        """Begins the first round, whose record is the election."""
        self.state = state
        state.epoch += 1
        self._turn = turn = Turn(state)
        self.begin(now)
        turn.emit(EpochStarted(name))
        if not state.users:
            turn.emit(UserAdded(admin, Role.ADMIN))
        turn.credit(SCHEDULER)
        self.placer, self.liveness = Placer(turn), Liveness(turn)
        self._outbox, self._filters = Outbox(state), Filters(turn, self.placer.filtered)
        self._refusals = Refusals()
        self._next_sweep = state.clock

    def begin(self, now: Now) -> None:
        self._wall_time = now.wall_time
        self.state.time, self.state.clock = max(self.state.time, now.wall_time), now.clock

    def command(self, user: str, command: Command[Any]) -> Any:
        """Gives the answer, or raises the refusal."""
        state, request = self.state, snake_case(type(command).__name__)
        if isinstance(command, ExplainJob):
            return self._explain(command.job_id)
        if command.request_id and (answer := state.answers.get((user, command.request_id))):
            if answer.request != request:
                raise Conflict(f"this request_id was already used, for {answer.request}")
            return answer.result
        try:
            events, result = _guarded(lambda: decide(state, user, command))
        except Forbidden as error:
            tried = command.action if isinstance(command, RequireAdmin) else request
            self._record_refusal(user, tried, command.request_id, error)
            raise
        self._turn.emit_all(events)
        for name in command.nodes if isinstance(command, RemoveNodes) else ():
            lose_everything(self._turn, state.nodes[name], f"{name} was removed")
        advance(self._turn)
        self._turn.credit(user, request, command.request_id or None, result)
        return result

    def heartbeat(self, name: str, beat: Heartbeat) -> None:
        known = self.state.nodes.get(name)
        if known and beat.incarnation in known.past_incarnations:
            return
        if node := self.liveness.take_heartbeat(name, beat):
            self._outbox.answer(node, beat)
        else:
            self._outbox.ask_for_introduction(name, beat.incarnation)
        self._credit_node(name)

    def report(self, name: str, report: Report) -> None:
        node = self.state.nodes.get(name)
        if node and node.incarnation == report.incarnation:
            take_report(self._turn, node, report)
            self._outbox.acknowledge(node, [result.serial for result in report.results])
            self._credit_node(name)

    def call(self, name: str, call: Call) -> Any:
        events, result = _guarded(lambda: decide_call(self.state, name, call))
        self._turn.emit_all(events)
        self._credit_node(name)
        return result

    def enrol(self, token: str, request: Enrol) -> Badge:
        self._turn.emit_all(_guarded(lambda: decide_enrolment(self.state, token, request)))
        badge = badge_of(self.state, request.key)
        advance(self._turn)
        self._turn.credit(node_actor(badge.name) if request.node else badge.name, "enrol")
        return badge

    def verdict(self, verdict: Verdict) -> None:
        self._filters.take(verdict, self._wall_time)
        advance(self._turn)
        self._turn.credit(SCHEDULER)

    def finish(self) -> Round:
        state, turn = self.state, self._turn
        self.liveness.check()
        for job in self.placer.alarms.due(state.clock):
            state.touched.job(job)
        if state.clock >= self._next_sweep:
            self._next_sweep = state.clock + _SWEEP_S
            if expired := dict.fromkeys(_past_retention(state)):
                turn.emit(JobsForgotten(list(expired)))
        self._settle()
        runs = self._filters.due()
        self._settle()
        changes, turn.changes = turn.changes, []
        return Round(changes, runs)

    def orders(self, position: int) -> Iterator[tuple[str, bytes]]:
        """What to send to which node, once the round's record is stored at this position."""
        return self._outbox.collect(position)

    @property
    def next_round(self) -> float:
        """The clock reading by which a round is due, even with no input."""
        checks = (self.liveness.next_check, self._filters.next_check, self._next_sweep)
        return min(self.placer.alarms.next, *checks)

    def _record_refusal(
        self, user: str, tried: str, request_id: str | None, error: Forbidden
    ) -> None:
        if event := self._refusals.note(user, tried, request_id, str(error), self.state.clock):
            self._turn.emit(event)
            self._turn.credit(user, tried)  # with no request_id, or a retry would count as done

    def _credit_node(self, name: str) -> None:
        advance(self._turn)
        self._turn.credit(node_actor(name))

    def _settle(self) -> None:
        touched = self.state.touched
        advance(self._turn)
        while touched.jobs or touched.nodes or touched.layout:
            self.placer.place(self._wall_time)
            advance(self._turn)
        self._turn.credit(SCHEDULER)

    def _explain(self, number: int) -> Why:
        self._settle()
        if number >= self.state.next_job:
            raise NotFound(f"there is no job {number}")
        job = self.state.jobs.get(number)
        if job is None:
            return Why(how_it_left(self.state, number))
        return _guarded(lambda: explain(self.placer, job))


def _guarded(decision: Callable[[], T]) -> T:
    try:
        return decision()
    except RotaError:
        raise
    except Exception as error:
        raise Undecided("the scheduler failed on this request; its log has the details") from error


def _past_retention(state: State) -> Iterator[int]:
    horizon = state.clock - parse_duration(state.parameters.retention)
    for ended, number in state.retired:
        if ended > horizon:
            return
        job = state.jobs.get(number)
        if (job.state.ended and job.since == ended) if job else number in state.finished_keys:
            yield number
