"""The events that stop attempts, tasks and jobs, whoever asked for it."""

from collections.abc import Iterable, Iterator

from rota.engine.state import Attempt, LiveJob, LiveTask, State
from rota.model.events import AttemptsMoved, Event, JobMoved, TasksMoved
from rota.model.spans import Span, Spans
from rota.model.specs import TaskKind
from rota.model.states import RUNNABLE, JobState, TaskState
from rota.model.units import parse_duration


def grace_s(state: State) -> float:
    return parse_duration(state.parameters.cancel_grace_period)


def stop_attempts(
    attempts: Iterable[Attempt], fate: TaskState, reason: str, grace: float
) -> Iterator[Event]:
    """One that is already stopping changes its fate only from a requeue to an end."""
    groups: dict[tuple[int, int, str, TaskState], dict[int, int]] = {}
    for each in attempts:
        stopping = each.stopping
        if stopping and not (fate.ended and (not stopping.fate.ended or grace < stopping.grace_s)):
            continue
        key = (each.job, each.task, each.node, each.state)
        groups.setdefault(key, {})[each.serial] = each.ordinal
    for (job, task, node, old), found in groups.items():
        serials, ordinals = list(found), list(found.values())
        yield AttemptsMoved(
            job, task, node, old, TaskState.CANCELING, serials, ordinals, reason, fate, grace
        )


def waiting_runs(task: LiveTask, within: list[Span] | None = None) -> list[Span]:
    piles = task.waiting.values()
    runs = (run for spans in piles for run in (spans if within is None else spans.within(within)))
    return list(Spans.of(sorted(runs)))


def move_waiting(job: LiveJob, new: TaskState, reason: str = "") -> Iterator[Event]:
    """Moves all of a job's instances that have not been dispatched."""
    tasks = {task.id: waiting_runs(task) for task in job.tasks.values() if task.waiting}
    if tasks:
        yield TasksMoved(job.id, job.waiting_state, new, tasks, reason)


def stop_job(
    state: State,
    job: LiveJob,
    fate: JobState,
    reason: str,
    *,
    force: bool = False,
    skipped: bool = False,
) -> list[Event]:
    """A job that holds nothing ends at once. Otherwise `advance` ends it, when all has stopped."""
    refused = fate is JobState.FAILED and not job.failed  # by a filter, so its tasks fail with it
    events = list(move_waiting(job, TaskState.FAILED if refused else TaskState.CANCELED, reason))
    if not (job.active or job.shares):
        new = JobState.FAILED if job.failed and job.state in RUNNABLE else fate
        return [*events, JobMoved(job.id, job.state, new, reason, skipped=skipped)]
    attempts = (
        attempt
        for task in job.tasks.values()
        if force or task.spec.kind is not TaskKind.RELEASE
        for attempt in task.active.values()
    )
    events += stop_attempts(attempts, TaskState.CANCELED, reason, 0 if force else grace_s(state))
    return [*events, JobMoved(job.id, job.state, JobState.CANCELING, reason, fate, force, skipped)]
