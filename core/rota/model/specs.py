"""Jobs and tasks as users describe them. Job files have the same keys.

A spec keeps values as they were written (`"20m"`, `"4GiB"`), so an export reads like the original.
`rota.model.checks` holds the rules that a spec must keep.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct, field

from rota.model.sweep import Sweep, parse_sweep
from rota.model.units import parse_duration, parse_size


class TaskKind(StrEnum):
    BASIC = "basic"
    PREPARE = "prepare"  # once on each node, before the job's other tasks there
    RELEASE = "release"  # once on each node, as the job leaves it
    SERVICE = "service"  # fills the job's allocation, and is replaced whenever it exits


WORK = (TaskKind.BASIC, TaskKind.SERVICE)
"""The kinds that run on cores, and that a job is for."""

CHORES = (TaskKind.PREPARE, TaskKind.RELEASE)


class GroupMode(StrEnum):
    INTERSECT = "intersect"  # nodes in all of the groups
    UNION = "union"  # nodes in any of them
    UNIFORM = "uniform"  # nodes of the first group that is enough by itself


class Unit(StrEnum):
    """What a job's minimum and maximum count."""

    CORE = "core"
    SOCKET = "socket"
    NODE = "node"
    GPU = "gpu"


class Task(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """One command, or a sweep of it. A list is an argument vector, and a string a shell line."""

    command: str | Sequence[str]
    name: str = ""
    kind: TaskKind = TaskKind.BASIC
    sweep: str | None = None
    items: Sequence[str] | None = None

    depends_on: Sequence[str] = ()
    depends_on_each: Sequence[str] = ()
    after: Sequence[str] = ()

    # These count for each node of the task.
    cores: int | None = None  # by default one, or all where the task asks for nodes
    sockets: int | None = None
    gpus: int = 0
    memory: str | Sequence[str] | None = None  # several sizes step up after running out
    resources: Mapping[str, int] = field(default_factory=dict)
    nodes: int | None = None
    spread: bool = False  # `cores` is a total, which may come from several nodes
    exclusive: bool = False
    require: Sequence[str] = ()  # runs on exactly these nodes
    group: str | None = None

    time: str | None = None
    retries: int = 0
    rerunnable: bool = True
    valid_exit_codes: str | None = None
    fail_job_after: int | None = None  # this many failed instances stop the whole job

    cwd: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    secrets: Sequence[str] = ()  # each NAME or VARIABLE=NAME
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    terms: Mapping[str, str] = field(default_factory=dict)

    @property
    def indexes(self) -> Sweep | None:
        """The indexes of a sweep. Items are numbered from 1."""
        if self.items is not None:
            return Sweep([range(1, len(self.items) + 1)])
        return None if self.sweep is None else parse_sweep(self.sweep)

    @property
    def count(self) -> int:
        """The instances that it has at first. The other kinds gain theirs as the job runs."""
        if self.kind is not TaskKind.BASIC:
            return 0
        indexes = self.indexes
        return 1 if indexes is None else indexes.count

    @property
    def memory_steps(self) -> list[int]:
        sizes = [self.memory] if isinstance(self.memory, str) else self.memory or ()
        return [parse_size(size) for size in sizes]

    @property
    def time_s(self) -> float | None:
        return None if self.time is None else parse_duration(self.time)


class Job(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Tasks, and the terms that they run under."""

    name: str = ""
    tasks: Sequence[Task] = ()
    priority: str | int = "normal"
    project: str = ""
    key: str | None = None  # a second submit with the same key gives the first job's id

    time: str | None = None
    after_jobs: Sequence[int] = ()
    hold_until: datetime | None = None
    run_until_canceled: bool = False
    fail_on_task_failure: bool = False
    valid_exit_codes: str | None = None

    # One unit at most. Without a minimum, the job holds just what its running tasks use.
    min_cores: int | None = None
    max_cores: int | None = None
    min_sockets: int | None = None
    max_sockets: int | None = None
    min_nodes: int | None = None
    max_nodes: int | None = None
    min_gpus: int | None = None
    max_gpus: int | None = None
    licences: Mapping[str, int | Literal["*"]] = field(default_factory=dict)  # "*": one a unit

    exclusive: bool = False
    single_node: bool = False
    on: Sequence[str] = ()
    not_on: Sequence[str] = ()
    require: Sequence[str] = ()  # held whole for as long as the job runs
    groups: Sequence[str] = ()
    group_mode: GroupMode = GroupMode.INTERSECT
    min_node_cores: int | None = None
    max_node_cores: int | None = None
    min_node_memory: str | None = None
    max_node_memory: str | None = None
    order_by: str = ""

    cwd: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    terms: Mapping[str, str] = field(default_factory=dict)

    run_as: str | None = None
    secrets: Sequence[str] = ()
    # With any of these, the job works in a scratch folder on each node.
    upload: Sequence[str] = ()
    upload_id: str | None = None  # the client sets it, once it has stored what `upload` names
    download: Sequence[str] = ()

    @property
    def time_s(self) -> float | None:
        return None if self.time is None else parse_duration(self.time)

    @property
    def has_scratch(self) -> bool:
        return bool(self.upload or self.upload_id or self.download)

    @property
    def sizes(self) -> list[tuple[Unit, int | None, int | None]]:
        """Each unit that the job gives a minimum or a maximum of."""
        bounds = (
            (Unit.CORE, self.min_cores, self.max_cores),
            (Unit.SOCKET, self.min_sockets, self.max_sockets),
            (Unit.NODE, self.min_nodes, self.max_nodes),
            (Unit.GPU, self.min_gpus, self.max_gpus),
        )
        return [size for size in bounds if size[1] is not None or size[2] is not None]
