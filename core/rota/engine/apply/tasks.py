"""Tasks, and their instances that have no attempt."""

from collections.abc import Mapping

import msgspec

from rota.engine.apply.counts import count_ends, count_new, join_names, standing
from rota.engine.sizes import size_of
from rota.engine.state import FRESH, Ending, History, LiveJob, LiveTask, State
from rota.model.events import (
    InstancesAdded,
    RetriesRefunded,
    TasksAdded,
    TasksModified,
    TasksMoved,
)
from rota.model.spans import Span, Spans, size
from rota.model.specs import Task, TaskKind
from rota.model.states import TASK_MOVES, TaskState

_NO_ENTRIES: Mapping[str, object] = {}


def on_tasks_added(state: State, event: TasksAdded) -> None:
    for spec in event.tasks:
        _share_empties(spec)
    job = state.jobs[event.job]
    ready = state.touched.job(job.id)
    added = [LiveTask(number, spec) for number, spec in enumerate(event.tasks, event.first)]
    job.next_task = event.first + len(added)
    for task in added:
        job.tasks[task.id] = task
        ready[task.id] = None
        if task.spec.kind is not TaskKind.BASIC:
            job.special[task.spec.kind] = task.id
            job.size = size_of(job.terms, TaskKind.SERVICE in job.special)
            continue
        task.count = task.spec.count
        task.waiting[FRESH] = Spans([1, task.count + 1])
        if task.spec.sweep is not None or task.spec.items is not None:
            task.finished = Spans()
        job.open += task.count
    join_names(state, job, added)
    if event.state is TaskState.CANCELED:
        for task in added:
            _end(state, job, task, task.everything, TaskState.CANCELED, skipped=False)


def _share_empties(spec: Task) -> None:
    """Its own empty mappings would be an eighth of a queued task's memory."""
    for name in ("resources", "env", "terms"):
        if not getattr(spec, name):
            msgspec.structs.force_setattr(spec, name, _NO_ENTRIES)


def on_tasks_modified(state: State, event: TasksModified) -> None:
    job = state.jobs[event.job]
    for number in event.tasks:
        task = job.tasks[number]
        memory, time = event.memory or task.spec.memory, event.time or task.spec.time
        task.spec = msgspec.structs.replace(task.spec, memory=memory, time=time)
        state.touched.job(job.id)[number] = None


def on_instances_added(state: State, event: InstancesAdded) -> None:
    job = state.jobs[event.job]
    task = job.tasks[event.task]
    wait(task, FRESH, [(task.count + 1, task.count + event.count)])
    count_new(job, task, event.count)


def on_tasks_moved(state: State, event: TasksMoved) -> None:
    assert (event.old, event.new) in TASK_MOVES, event
    job = state.jobs[event.job]
    for number, runs in event.tasks.items():
        task = job.tasks[number]
        if event.skipped:
            task.skip_reason = event.reason
        if event.new.ended:
            _end(state, job, task, list(runs), event.new, event.skipped)
        elif event.old.ended:
            _revive(state, job, task, list(runs), event.old)


def _end(
    state: State, job: LiveJob, task: LiveTask, runs: list[Span], new: TaskState, skipped: bool
) -> None:
    before = standing(task)
    for history, spans in list(task.waiting.items()):
        if moved := spans.within(runs):
            take(task, history, moved)
            bury(task, Ending(new, history, skipped), moved)
    count_ends(state, job, task, new, runs, size(runs), before)


def _revive(state: State, job: LiveJob, task: LiveTask, runs: list[Span], old: TaskState) -> None:
    assert task.ended
    before = standing(task)
    for ending, spans in list(task.ended.items()):
        if moved := spans.within(runs):
            for first, last in moved:
                spans.remove(first, last)
            if not spans:
                del task.ended[ending]
            past = ending.history
            wait(task, History(past.attempts, step=past.step, exit_code=past.exit_code), moved)
    count_ends(state, job, task, old, runs, -size(runs), before)
    state.touched.job(job.id)[task.id] = None


def on_retries_refunded(state: State, event: RetriesRefunded) -> None:
    job = state.jobs[event.job]

    def refunded(history: History) -> History:
        if history.failed_on != event.node:
            return history
        return msgspec.structs.replace(history, failures=history.failures - 1, failed_on=None)

    for task in job.tasks.values():
        for attempt in task.active.values():
            attempt.history = refunded(attempt.history)
        for history in [each for each in task.waiting if each.failed_on == event.node]:
            wait(task, refunded(history), list(task.waiting.pop(history)))
            state.touched.job(job.id)[task.id] = None
    del job.tallies[event.node]


def wait(task: LiveTask, history: History, runs: list[Span]) -> None:
    spans = task.waiting.setdefault(history, Spans())
    for first, last in runs:
        spans.add(first, last)


def take(task: LiveTask, history: History, runs: list[Span]) -> None:
    spans = task.waiting[history]
    for first, last in runs:
        spans.remove(first, last)
    if not spans:
        del task.waiting[history]


def bury(task: LiveTask, ending: Ending, runs: list[Span]) -> None:
    if task.ended is None:
        task.ended = {}
    spans = task.ended.setdefault(ending, Spans())
    for first, last in runs:
        spans.add(first, last)
