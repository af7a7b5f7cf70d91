"""The counts that tell when a task is ready and when a job is over.

A name's dependants are visited only when one of its counts reaches or leaves zero, so a wide
fan-in or fan-out costs one step for each edge.
"""

from collections.abc import Sequence

import msgspec

from rota.engine.state import LiveJob, LiveTask, Name, State
from rota.model.spans import Span, Spans
from rota.model.specs import WORK, TaskKind
from rota.model.states import TaskState

Standing = tuple[bool, bool, bool]
"""Whether a task is open, unfinished and broken."""


def standing(task: LiveTask) -> Standing:
    return task.done + task.broken < task.count, task.done < task.count, task.broken > 0


def join_names(state: State, job: LiveJob, added: list[LiveTask]) -> None:
    """Enters new tasks under their names, and then as dependants of other names."""
    for task in added:
        if task.spec.name and task.spec.kind is TaskKind.BASIC:
            name = job.names.setdefault(task.spec.name, Name())
            name.tasks = _with(name.tasks, task.id)
            _restand(state, job, task, (False, False, False))
    for task in added:
        spec = task.spec
        for name in (job.names[each] for each in spec.depends_on):
            name.needed_by = _with(name.needed_by, task.id)
            task.unmet += name.unfinished > 0
            task.doomed += bool(name.broken)
        for name in (job.names[each] for each in spec.after):
            name.followed_by = _with(name.followed_by, task.id)
            task.unmet += name.open > 0
        if spec.depends_on_each:
            for name in (job.names[each] for each in spec.depends_on_each):
                name.paired_with = _with(name.paired_with, task.id)
            task.cleared = Spans.of(_finished_in_all(job, task, task.everything))
        if task.doomed or spec.depends_on_each:
            state.touched.dependants.append((job.id, task.id, task.everything))


def _with(tasks: Sequence[int], number: int) -> list[int]:
    if not isinstance(tasks, list):
        return [number]
    tasks.append(number)
    return tasks


def count_new(job: LiveJob, task: LiveTask, count: int) -> None:
    task.count += count
    if task.spec.kind is TaskKind.SERVICE:
        job.open += count


def count_ends(
    state: State,
    job: LiveJob,
    task: LiveTask,
    end: TaskState,
    runs: list[Span],
    count: int,
    before: Standing,
) -> None:
    """Counts instances that have ended or, with a negative count, were requeued from that end."""
    spec = task.spec
    state.touched.job(job.id)
    if spec.kind in WORK:
        job.open -= count
    if end is TaskState.FINISHED:
        task.done += count
    else:
        task.broken += count
        if end is TaskState.CANCELED:
            job.canceled += count
        else:
            _count_failures(job, task, count)
    if spec.kind is not TaskKind.BASIC:
        return
    if end is TaskState.FINISHED and task.finished is not None:
        _clear_pairs(state, job, task, task.finished, runs)
    if spec.name:
        _restand(state, job, task, before)
        if end is not TaskState.FINISHED:
            paired = job.names[spec.name].paired_with
            state.touched.dependants.extend((job.id, number, runs) for number in paired)
    if task.done == task.count:
        _shrink(job, task)


def _count_failures(job: LiveJob, task: LiveTask, count: int) -> None:
    task.failed += count
    job.failed += count
    most = 1 if job.terms.fail_on_task_failure else task.spec.fail_job_after
    if count > 0 and most and task.failed >= most and job.fatal is None:
        job.fatal = task.id


def _clear_pairs(
    state: State, job: LiveJob, task: LiveTask, finished: Spans, runs: list[Span]
) -> None:
    for first, last in runs:
        finished.add(first, last)
    for number in job.names[task.spec.name].paired_with if task.spec.name else ():
        dependant = job.tasks[number]
        assert dependant.cleared is not None
        for first, last in _finished_in_all(job, dependant, runs):
            dependant.cleared.add(first, last)
        state.touched.job(job.id)[number] = None


def _finished_in_all(job: LiveJob, dependant: LiveTask, runs: list[Span]) -> list[Span]:
    for name in dependant.spec.depends_on_each:
        for number in job.names[name].tasks:
            finished = job.tasks[number].finished
            assert finished is not None
            runs = finished.within(runs)
    return runs


def _restand(state: State, job: LiveJob, task: LiveTask, before: Standing) -> None:
    now = standing(task)
    if now == before:
        return
    name = job.names[task.spec.name]
    was = (name.open > 0, name.unfinished > 0, bool(name.broken))
    name.open += now[0] - before[0]
    name.unfinished += now[1] - before[1]
    if now[2]:
        name.broken = name.broken or {}
        name.broken[task.id] = None
    elif name.broken:
        name.broken.pop(task.id, None)
    ready = state.touched.job(job.id)
    for dependants, unmet, doomed in (
        (name.followed_by, (name.open > 0) - was[0], 0),
        (name.needed_by, (name.unfinished > 0) - was[1], bool(name.broken) - was[2]),
    ):
        for number in dependants if unmet or doomed else ():
            if dependant := job.tasks.get(number):
                dependant.unmet += unmet
                dependant.doomed += doomed
                if not dependant.unmet:
                    ready[number] = None
                if doomed and dependant.doomed == (doomed > 0):
                    state.touched.dependants.append((job.id, number, dependant.everything))


def _shrink(job: LiveJob, task: LiveTask) -> None:
    """A finished sweep keeps only its indexes, for tasks that may yet be paired with it."""
    if task.finished is None:
        del job.tasks[task.id]
    elif task.spec.items is not None:
        task.spec = msgspec.structs.replace(task.spec, items=None, sweep=f"1-{task.count}")
