"""Canceling jobs and tasks.

What has already ended is passed over, since a cancel races with the work that it names. Only a
cancel that finds nothing at all to do is refused.
"""

from rota.engine.decide.decision import Decision, find_job, own_tasks
from rota.engine.dependencies import broken_runs
from rota.engine.state import State
from rota.engine.stopping import grace_s, stop_attempts, stop_job, waiting_runs
from rota.model.commands import CancelJobs, CancelTasks
from rota.model.errors import Conflict
from rota.model.events import Event, TasksMoved
from rota.model.ids import TaskId
from rota.model.spans import Spans, size
from rota.model.specs import TaskKind
from rota.model.states import JobState, TaskState


def _reason(user: str, given: str) -> str:
    return f"canceled by {user}: {given}" if given else f"canceled by {user}"


def on_cancel_jobs(state: State, user: str, command: CancelJobs) -> Decision:
    events: list[Event] = []
    canceled = not command.job_ids
    for number in dict.fromkeys(command.job_ids):
        job = find_job(state, user, number)
        if job is None or job.state.ended:
            canceled |= job is not None and job.state is JobState.CANCELED
            continue
        canceled = True
        finishing = job.state is JobState.FINISHING
        if not (job.fate or finishing) or (command.force and not job.forced):
            fate = job.fate or JobState.CANCELED
            reason = job.reason or _reason(user, command.reason)
            events += stop_job(state, job, fate, reason, force=command.force)
    if not canceled:
        raise Conflict(_over("job", [str(number) for number in command.job_ids]))
    return Decision(events)


def on_cancel_tasks(state: State, user: str, command: CancelTasks) -> Decision:
    events: list[Event] = []
    reason = _reason(user, command.reason)
    canceled = not command.task_ids
    named = set(map(TaskId.parse, command.task_ids))
    for number, chosen in own_tasks(state, user, command.task_ids).items():
        job, waiting = state.jobs[number], {}
        service = job.special.get(TaskKind.SERVICE)
        if service and TaskId(number, service) in named and not job.state.ended:
            # Its instances would only be replaced, and it is all of its job's work.
            events += on_cancel_jobs(state, user, CancelJobs([number], command.reason)).events
            canceled = True
            continue
        for task, within in ((job.tasks[each], runs) for each, runs in chosen.items()):
            if runs := waiting_runs(task, within):
                waiting[task.id] = runs
            if size(within) < len(task.active):
                ordinals = [each for first, last in within for each in range(first, last + 1)]
            else:
                ordinals = list(filter(Spans.of(within).__contains__, task.active))
            attempts = [task.active[each] for each in ordinals if each in task.active]
            events += stop_attempts(attempts, TaskState.CANCELED, reason, grace_s(state))
            before = broken_runs(task, within, lambda ending: ending.state is TaskState.CANCELED)
            canceled |= bool(runs or attempts or before)
        if waiting:
            events.append(
                TasksMoved(job.id, job.waiting_state, TaskState.CANCELED, waiting, reason)
            )
    if not canceled:
        raise Conflict(_over("task", list(command.task_ids)))
    return Decision(events)


def _over(kind: str, ids: list[str]) -> str:
    return (
        f"{kind} {ids[0]} has already ended" if len(ids) == 1 else f"these {kind}s have all ended"
    )
