"""Requeueing jobs and tasks."""

from collections.abc import Mapping
from math import inf

import msgspec

from rota.engine.advance import broken_parent
from rota.engine.decide.admission import Admission, refuse_past_filter
from rota.engine.decide.decision import Decision, own_job, own_tasks
from rota.engine.dependencies import broken_runs, describe, obstacles
from rota.engine.requeue import all_broken, requeue_job
from rota.engine.state import LiveJob, State
from rota.model.checks import check_task
from rota.model.commands import RequeueJobs, RequeueTasks
from rota.model.errors import Conflict
from rota.model.events import Event, TasksModified
from rota.model.ids import TaskId
from rota.model.spans import Span, Spans
from rota.model.specs import Task, TaskKind
from rota.model.states import RUNNABLE
from rota.model.units import parse_duration


def on_requeue_jobs(state: State, user: str, command: RequeueJobs) -> Decision:
    events: list[Event] = []
    numbers = dict.fromkeys(command.job_ids)
    for number in numbers:
        job = own_job(state, user, number)
        chosen = all_broken(job)
        if not chosen and not (job.state.ended and job.endless):
            raise Conflict(f"job {number} is {job.state}, with no failed or canceled task to rerun")
        if (parent := broken_parent(state, job)) and parent not in numbers:
            raise Conflict(f"job {number} waits for job {parent}; requeue that one")
        events += _requeue(state, user, job, chosen, command)
    return Decision(events)


def on_requeue_tasks(state: State, user: str, command: RequeueTasks) -> Decision:
    events: list[Event] = []
    found = own_tasks(state, user, command.task_ids)
    named: dict[tuple[int, int], TaskId] = {}
    for task_id in map(TaskId.parse, command.task_ids):
        whole = TaskId(task_id.job, task_id.task)
        named[whole.job, whole.task] = whole if (whole.job, whole.task) in named else task_id
        if task_id.task not in found.get(task_id.job, ()):
            own_job(state, user, task_id.job)
            raise Conflict(f"task {task_id} has finished")
    for number, chosen in found.items():
        job = state.jobs[number]
        for task, within in ((job.tasks[each], runs) for each, runs in chosen.items()):
            name = f"task {named[job.id, task.id]}"
            if task.spec.kind is not TaskKind.BASIC:
                raise Conflict(f"{name} is a {task.spec.kind} task, which is never requeued")
            if not (broken := broken_runs(task, within)):
                raise Conflict(
                    f"only what failed or was canceled can be requeued, and {name} has not"
                )
            for prerequisite, _ in obstacles(job, task, broken):
                mended = Spans.of(chosen.get(prerequisite.id, ()))
                paired = prerequisite.spec.name not in task.spec.depends_on
                needed = broken_runs(prerequisite, broken if paired else prerequisite.everything)
                if mended.within(needed) != needed:
                    raise Conflict(f"{name} cannot run: {describe(job, prerequisite)}")
        if parent := broken_parent(state, job):
            raise Conflict(f"job {number} waits for job {parent}; requeue that one")
        events += _requeue(state, user, job, chosen, command)
    return Decision(events)


def _requeue(
    state: State,
    user: str,
    job: LiveJob,
    chosen: Mapping[int, list[Span]],
    command: RequeueJobs | RequeueTasks,
) -> list[Event]:
    if job.admin:
        raise Conflict(f"job {job.id} is a cluster command, which is never run again")
    if not job.state.ended and job.state not in RUNNABLE:
        raise Conflict(f"job {job.id} is {job.state}; it can be requeued once that is over")
    changes = {key: value for key in ("memory", "time") if (value := getattr(command, key))}
    by_memory_step: dict[int, list[Task]] = {0: []}  # an instance keeps the step that it reached
    for task, within in ((job.tasks[each], runs) for each, runs in chosen.items()):
        ran = not task.spec.rerunnable and broken_runs(
            task, within, lambda e: e.history.attempts > 0
        )
        if ran and not command.force:
            raise Conflict(f"task {job.id}.{task.id} is not rerunnable; requeue it with force")
        spec = msgspec.structs.replace(task.spec, **changes)
        if changes:
            check_task(job.terms, spec)
        for ending, spans in (task.ended or {}).items():
            if spans.within(within):
                by_memory_step.setdefault(ending.history.step, []).append(spec)
    if command.time and parse_duration(command.time) > (job.terms.time_s or inf):
        raise Conflict(
            f"job {job.id} has its own time limit of {job.terms.time}, which would stop its tasks "
            f"before {command.time}; raise it first, with `rota job modify {job.id} --job-time`"
        )
    if changes and not job.state.ended:
        refuse_past_filter(state, user)
    for step, specs in by_memory_step.items():
        Admission(state).check_fit(job.terms, specs, step)
    modified = [TasksModified(job.id, list(chosen), command.memory, command.time)]
    return [*(modified if changes else ()), *requeue_job(state, job, chosen)]
