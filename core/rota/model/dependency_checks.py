"""The rules on how a job's tasks wait for each other: by known names, and in no cycle."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain, islice

from rota.model.errors import Invalid, quoted, suggestion
from rota.model.specs import Task, TaskKind
from rota.model.sweep import Sweep

DEPENDENCIES = ("depends_on", "depends_on_each", "after")


def check_dependencies(tasks: Sequence[Task], existing: Mapping[str, Sequence[Task]]) -> None:
    _check_names(tasks, existing)
    _check_acyclic(tasks)


def _check_acyclic(tasks: Sequence[Task]) -> None:
    if _in_dependency_order(tasks):
        return
    graph: TopologicalSorter[str] = TopologicalSorter()
    for task in tasks:
        if task.name:
            graph.add(task.name, *task.depends_on, *task.depends_on_each, *task.after)
    try:
        graph.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        place = next(place for place, task in enumerate(tasks) if task.name == cycle[0])
        names = cycle if len(cycle) <= 8 else [*cycle[:4], "...", *cycle[-3:]]
        shown = " -> ".join(name if name.isprintable() else quoted(name) for name in names)
        problem = f"these tasks wait for each other in a cycle: {shown}"
        raise Invalid(problem, ("tasks", place)) from None


def _in_dependency_order(tasks: Sequence[Task]) -> bool:
    """Whether no task is waited for by one above it, or by itself: the usual, quick case."""
    awaited: set[str] = set()
    for task in tasks:
        awaited.update(task.depends_on, task.depends_on_each, task.after)
        if task.name in awaited:
            return False
    return True


def _check_names(tasks: Sequence[Task], existing: Mapping[str, Sequence[Task]]) -> None:
    named: dict[str, list[Task]] = {}
    for task in tasks:
        if task.name:
            named.setdefault(task.name, []).append(task)
    # Many tasks may share a name and many wait for it, so each name is looked into once.
    awaitable: set[str] = set()
    shared: dict[str, Sweep | None] = {}

    def holders(name: str) -> list[Task]:
        return [*named.get(name, ()), *existing.get(name, ())]

    def admit(name: str, path: tuple[str | int, ...]) -> None:
        if name not in named and name not in existing:
            hint = suggestion(name, islice(chain(named, existing), 1000))
            raise Invalid(f"no task is named {quoted(name)}{hint}", path)
        for other in holders(name):
            if other.kind != TaskKind.BASIC:
                problem = f"{quoted(name)} is a {other.kind} task, which nothing can wait for"
                raise Invalid(problem, path)
        awaitable.add(name)

    for place, task in enumerate(tasks):
        for key in DEPENDENCIES:
            for name in getattr(task, key):
                if name not in awaitable:
                    admit(name, ("tasks", place, key))
        for name in task.depends_on_each:
            if name not in shared:
                shared[name] = _shared_indexes(holders(name))
            if not _same_indexes(task.indexes, shared[name]):
                problem = f"this task and {quoted(name)} must be sweeps with the same indexes"
                raise Invalid(problem, ("tasks", place, "depends_on_each"))


def _shared_indexes(tasks: Sequence[Task]) -> Sweep | None:
    first = tasks[0].indexes if tasks else None
    return first if all(_same_indexes(first, task.indexes) for task in tasks) else None


def _same_indexes(one: Sweep | None, other: Sweep | None) -> bool:
    return one is not None and other is not None and one.matches(other)
