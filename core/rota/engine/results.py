"""What a node's news means. News about an attempt that has already ended is dropped."""

from collections.abc import Iterable

import msgspec

from rota.engine.history import history_after, valid_codes
from rota.engine.placement.needs import demand_of, places_of, shape_of
from rota.engine.placement.shortage import never_fits
from rota.engine.state import Attempt, History, LiveJob, Node, State
from rota.engine.stopping import stop_attempts
from rota.engine.turn import Turn
from rota.model.events import (
    AttemptExited,
    AttemptsEnded,
    AttemptsMoved,
    AttemptsStarted,
    Event,
    GuestEnded,
)
from rota.model.reports import Outcome, Report, Result
from rota.model.specs import CHORES, Task
from rota.model.states import TaskState

_DISPATCHING, _RUNNING, _FINISHED = TaskState.DISPATCHING, TaskState.RUNNING, TaskState.FINISHED
_EXITED = Outcome.EXITED


def take_report(turn: Turn, node: Node, report: Report) -> None:
    turn.emit_all(starts(node, report.started))
    turn.emit_all(_finishing(node, report.finishing))
    take_results(turn, node, report.results)


def take_results(turn: Turn, node: Node, given: Iterable[Result]) -> None:
    """A result implies its start. That of an attempt with guests waits for theirs."""
    attempts = node.attempts
    results = {each.serial: each for each in given if each.serial in attempts}
    begun = [(s, r.start_time) for s, r in results.items() if r.start_time or r.outcome is _EXITED]
    turn.emit_all(starts(node, begun))
    for attempt in [a for s in results if (a := attempts[s]).guest or a.guests]:
        result = results.pop(attempt.serial)
        if attempt.guest:
            _end_guest(turn, attempt, result)
        elif attempt.result:
            continue
        elif attempt.has_guests:
            turn.emit_all(_finishing(node, [attempt.serial]))
            turn.emit(AttemptExited(attempt.job, attempt.task, node.name, result))
        else:
            results[attempt.serial] = result
    turn.emit_all(_ends(turn.state, node, results.values()))


def _end_guest(turn: Turn, attempt: Attempt, result: Result) -> None:
    guest = attempt.guest
    assert guest is not None
    where = (guest.host_node, guest.host_serial)
    turn.emit(GuestEnded(attempt.job, attempt.task, attempt.node, *where, result))
    home = turn.state.nodes[guest.host_node]
    host = home.attempts[guest.host_serial]
    if result.declined and not (host.result or host.stopping):
        rerunnable = turn.state.jobs[host.job].tasks[host.task].spec.rerunnable
        fate = TaskState.QUEUED if rerunnable else TaskState.FAILED
        turn.emit_all(stop_attempts([host], fate, f"{attempt.node} {result.detail}", 0))
    if host.result and not host.has_guests:
        turn.emit_all(_ends(turn.state, home, [host.result]))


def starts(node: Node, started: Iterable[tuple[int, float]]) -> list[Event]:
    groups: dict[tuple[int, int], tuple[list[int], list[int], list[float]]] = {}
    attempts = node.attempts
    for serial, time in dict(started).items():
        attempt = attempts.get(serial)
        if attempt is not None and attempt.state is _DISPATCHING and attempt.guest is None:
            group = groups.get((attempt.job, attempt.task))
            if group is None:
                group = groups[attempt.job, attempt.task] = ([], [], [])
            group[0].append(serial)
            group[1].append(attempt.ordinal)
            group[2].append(time)
    return [AttemptsStarted(job, task, node.name, *each) for (job, task), each in groups.items()]


def _finishing(node: Node, serials: Iterable[int]) -> list[Event]:
    return [
        AttemptsMoved(a.job, a.task, node.name, a.state, TaskState.FINISHING, [s], [a.ordinal])
        for s in dict.fromkeys(serials)
        if (a := node.attempts.get(s)) and a.state is _RUNNING
    ]


def _ends(state: State, node: Node, results: Iterable[Result]) -> list[Event]:
    groups: dict[tuple[int, int, TaskState, TaskState, str, bool], tuple[list[int], list[Result]]]
    groups = {}
    task, valid = (0, 0), frozenset[int]()
    for result in results:
        attempt = node.attempts[result.serial]
        if task != (attempt.job, attempt.task):
            task, job = (attempt.job, attempt.task), state.jobs[attempt.job]
            valid = valid_codes(job, job.tasks[attempt.task].spec)
        if result.outcome is _EXITED and result.exit_code in valid:
            key = (*task, attempt.state, _FINISHED, "", False)
        else:
            result = _believable(attempt, result)
            returned = result.outcome is Outcome.RETURNED
            key = (*task, attempt.state, *_verdict(state, attempt, result), returned)
        group = groups.get(key)
        if group is None:
            group = groups[key] = ([], [])
        group[0].append(attempt.ordinal)
        group[1].append(result)
    return [
        AttemptsEnded(job_id, task_id, node.name, old, new, *group, reason)
        for (job_id, task_id, old, new, reason, _), group in groups.items()
    ]


def _believable(attempt: Attempt, result: Result) -> Result:
    if result.declined and result.outcome is not Outcome.RETURNED:
        result = msgspec.structs.replace(result, declined=False)
    started = attempt.state in (_RUNNING, TaskState.FINISHING) or bool(attempt.guests)
    unasked = result.outcome is Outcome.STOPPED and not attempt.stopping
    if unasked or (started and result.outcome is Outcome.RETURNED):
        detail = f"{attempt.node} no longer has it"
        return msgspec.structs.replace(result, outcome=Outcome.LOST, detail=detail, declined=False)
    return result


def _verdict(state: State, attempt: Attempt, result: Result) -> tuple[TaskState, str]:
    """Where an attempt that did not finish leaves its instance, and any reason of Rota's own."""
    job = state.jobs[attempt.job]
    spec, stopping = job.tasks[attempt.task].spec, attempt.stopping
    reason = stopping.reason if stopping else ""
    if stopping and stopping.fate.ended:
        return stopping.fate, reason
    history = history_after(attempt, result, spec)
    again = (
        (spec.rerunnable or result.outcome is Outcome.RETURNED)
        and history.failures <= spec.retries
        and history.losses <= state.parameters.lost_task_retries
    )
    if history.step > attempt.history.step and (lack := _lack(state, job, spec, history)):
        return TaskState.FAILED, f"it ran out of memory, and its next size {lack}"
    tied_to_node = job.admin or spec.kind in CHORES
    if tied_to_node and result.outcome is Outcome.RETURNED:
        reason = f"{attempt.node} {result.detail if result.declined else 'could not start it'}"
    return TaskState.QUEUED if again and not tied_to_node else TaskState.FAILED, reason


def _lack(state: State, job: LiveJob, spec: Task, history: History) -> str:
    """Why no node could ever run an instance's next attempt, or nothing if one could."""
    shape = shape_of(state, job.terms, job.size, demand_of(spec, history))
    lacks = [never_fits(state, where, shape) for where in places_of(job.terms)]
    return lacks[0] if all(lacks) else ""
