"""The rules that a job must keep by itself, whatever the cluster.

The scheduler checks every job with these, and so does a dry run. Each error's path leads to the
field at fault. A check's cost follows the fields that are set, and the dependencies that are named.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import msgspec

from rota.model import limits, placeholders
from rota.model.dependency_checks import DEPENDENCIES, check_dependencies
from rota.model.errors import Invalid, TooLarge, quoted
from rota.model.field_rules import JOB_RULES, TASK_RULES, Rules
from rota.model.specs import GroupMode, Job, Task, TaskKind, Unit
from rota.model.units import parse_size

_BASIC_ONLY = (*DEPENDENCIES, "sweep", "items", "retries")
_SIZES = ("cores", "sockets", "gpus", "nodes", "memory", "resources")
_PLACEMENT = ("spread", "exclusive", "require", "group")
_INSTANCE_VARIABLES = ("${ROTA_INDEX}", "${ROTA_TASK_ID}", "${CCP_TASKINSTANCEID}")

# No rule relates these to another field, so a spec that sets only these needs no further look.
_FREE_JOB_KEYS = frozenset({"name", "priority", "project", "key", "time", "cwd", "env"})
_FREE_TASK_KEYS = frozenset({"command", "name", "time", "env", "depends_on", "after"})


def check_job(job: Job) -> None:
    check_terms(job)
    check_tasks(job, job.tasks)


def check_terms(job: Job) -> None:
    """Checks all of a job but its tasks."""
    if _FREE_JOB_KEYS.issuperset(_check_fields(msgspec.structs.replace(job, tasks=()), JOB_RULES)):
        return
    sizes = job.sizes
    if len(sizes) > 1:
        (first, _, _), (second, low, _) = sizes[:2]
        key = f"{'min' if low else 'max'}_{second}s"
        _refuse(key, f"size the job in one unit, not in {first}s and {second}s")
    for unit, low, high in sizes:
        _check_bounds(f"{unit}s", low, high)
    _check_bounds("node_cores", job.min_node_cores, job.max_node_cores)
    if (least := job.min_node_memory) and (most := job.max_node_memory):
        _check_bounds("node_memory", parse_size(least), parse_size(most))
    if job.single_node and max(job.min_nodes or 1, len(job.require)) > 1:
        _refuse("single_node", "the job also asks for several nodes")
    if job.group_mode != GroupMode.INTERSECT and not job.groups:
        _refuse("group_mode", "the job names no groups")
    _check_required(job, job.require)


def check_tasks(
    job: Job, tasks: Sequence[Task], existing: Mapping[str, Sequence[Task]] | None = None
) -> None:
    """Checks tasks that join a job. `existing` has those that are already in it, by name."""
    if len(tasks) > limits.TASKS_PER_JOB:
        raise TooLarge(f"a job may have {limits.TASKS_PER_JOB:,} tasks; use a sweep", ("tasks",))
    check_each_task(job, tasks)
    waiting = special = False
    for task in tasks:
        if task.depends_on or task.depends_on_each or task.after:
            waiting = True
        elif task.kind != "basic":
            special = True
    if special:
        check_kinds(tasks)
    if waiting:
        check_dependencies(tasks, existing or {})


def check_each_task(job: Job, tasks: Sequence[Task]) -> None:
    """Checks tasks one by one, and not how they stand to each other."""
    for place, task in enumerate(tasks):
        try:
            check_task(job, task)
        except Invalid as error:
            raise error.within("tasks", place) from None


def check_task(job: Job, task: Task) -> None:
    """Checks all of a task but how it stands to the job's other tasks."""
    if _FREE_TASK_KEYS.issuperset(_check_fields(task, TASK_RULES)):
        return
    if task.kind != TaskKind.BASIC:
        sized = () if task.kind == TaskKind.SERVICE else (*_SIZES, *_PLACEMENT)
        for key in (*_BASIC_ONLY, *sized):
            if getattr(task, key):
                _refuse(key, f"a {task.kind} task takes no {key}")
    if task.retries and not task.rerunnable:
        _refuse("retries", "a task that is not rerunnable cannot be retried")
    if task.cwd and task.cwd.startswith("/") and job.has_scratch:
        problem = "a job with upload or download works in a scratch folder"
        _refuse("cwd", f"{problem}, which an absolute path would leave; give a relative one")
    _check_size(job, task)
    _check_required(job, task.require)
    if task.sweep is not None or task.items is not None:
        _check_sweep(task)


def check_kinds(tasks: Iterable[Task]) -> None:
    kinds = [task.kind for task in tasks]
    for kind in (TaskKind.PREPARE, TaskKind.RELEASE, TaskKind.SERVICE):
        if kinds.count(kind) > 1:
            _refuse("tasks", f"a job may have only one {kind} task")
    if TaskKind.SERVICE in kinds and TaskKind.BASIC in kinds:
        _refuse("tasks", "only prepare and release tasks may accompany a service task")


def _check_fields(spec: Job | Task, rules: Rules) -> dict[str, Any]:
    """Applies the rule of each field that is set, and gives those fields."""
    given: dict[str, Any] = msgspec.to_builtins(spec)  # leaves out the defaults
    try:
        for key in given:
            if key in rules and (value := getattr(spec, key)) is not None:
                rules[key](value)
    except Invalid as error:
        raise error.within(key) from None
    return given


def _check_bounds(what: str, low: int | None, high: int | None) -> None:
    if low and high and low > high:
        _refuse(f"min_{what}", f"it is more than max_{what}")


def _check_required(job: Job, nodes: Sequence[str]) -> None:
    if nodes and (out := set(nodes) - set(job.on or nodes).difference(job.not_on)):
        _refuse("require", f"{min(out)} is required, but the job's `on` or `not_on` rules it out")


def _check_size(job: Job, task: Task) -> None:
    if task.cores and task.sockets:
        _refuse("sockets", "give cores or sockets, not both")
    if task.spread:
        for key in ("nodes", "sockets", "gpus", "memory", "resources", "require"):
            if getattr(task, key):
                _refuse(key, f"{key} cannot go with spread, since the number of nodes is open")
    if task.require and task.nodes not in (None, len(task.require)):
        _refuse("nodes", f"the task requires {len(task.require)} nodes by name")
    nodes = task.nodes or len(task.require) or 1
    if job.single_node and nodes > 1:
        _refuse("nodes" if task.nodes else "require", "the job is single_node")
    if job.max_cores or job.max_sockets or job.max_nodes or job.max_gpus:
        each = {Unit.CORE: task.cores or 1, Unit.SOCKET: task.sockets or 1, Unit.GPU: task.gpus}
        for unit, _, most in job.sizes:
            if most and (needed := nodes * each.get(unit, 1)) > most:
                _refuse(f"{unit}s", f"the task needs {needed} {unit}s, but max_{unit}s is {most}")


def _check_sweep(task: Task) -> None:
    if task.sweep is not None and task.items is not None:
        _refuse("items", "give a sweep or items, not both")
    if isinstance(task.command, str) and "item" in placeholders.used(task.command):
        _refuse("command", 'in a shell line, write "$ROTA_ITEM": {item} would run data as code')
    words = [task.command] if isinstance(task.command, str) else task.command
    texts = [*words, *task.env.values(), task.name, task.cwd, task.stdin, task.stdout, task.stderr]
    if task.items is None and "item" in placeholders.used(" ".join(filter(None, texts))):
        _refuse("sweep", "a sweep over a range has no {item}; use {index}, or give items")
    for key in ("stdout", "stderr"):
        path = getattr(task, key)
        if path and path != "/dev/null" and task.count > 1:
            whole = path if path.startswith("/") else f"{task.cwd or ''}/{path}"
            used = placeholders.used(whole)
            if "index" in used or any(variable in whole for variable in _INSTANCE_VARIABLES):
                continue
            if not task.items or not (used or "${ROTA_ITEM}" in whole):
                _refuse(key, f"every instance would write to {quoted(path)}; put {{index}} in it")
            if len(set(task.items)) < len(task.items):
                _refuse(key, "equal items would write to the same file; put {index} in the path")


def _refuse(key: str, problem: str) -> NoReturn:
    raise Invalid(problem, (key,))
