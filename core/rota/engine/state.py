"""All that the log has said and that a decision may still need. Only `apply` changes it.

It follows live work, not history. A finished task is dropped, a finished job leaves nothing but its
key, and instances that are not running are kept as ranges.
"""

from collections import deque
from collections.abc import Sequence
from math import inf
from typing import Any

from msgspec import Struct, field

from rota.engine.room import EMPTY, Room
from rota.model.events import KeyAdded, Seat, TokenAdded
from rota.model.hardware import Availability, Hardware
from rota.model.parameters import Parameters
from rota.model.reports import Result
from rota.model.spans import Span, Spans
from rota.model.specs import Job, Task, TaskKind, Unit
from rota.model.states import JobState, NodeState, Phase, Role, TaskState, Wait
from rota.model.traces import Trace


class History(Struct, frozen=True, gc=False):
    """What an instance's attempts have come to. Instances with the same history share a range."""

    attempts: int = 0
    failures: int = 0  # that count against its retries
    losses: int = 0
    step: int = 0  # among its memory sizes
    failed_on: str | None = None
    exit_code: int | None = None


FRESH = History()


class Ending(Struct, frozen=True, gc=False):
    """How an instance that did not finish has ended."""

    state: TaskState
    history: History
    skipped: bool = False


class Stopping(Struct, frozen=True, gc=False):
    fate: TaskState
    reason: str
    grace_s: float


class Guest(Struct, gc=False):
    host_node: str
    host_serial: int
    command: str
    ended: bool = False
    exit_code: int | None = None


class Attempt(Struct, gc=False):
    serial: int
    ordinal: int
    job: int
    task: int
    node: str
    history: History  # before this attempt
    cores: tuple[int, ...]
    gpus: tuple[int, ...]
    others: tuple[Seat, ...]
    deadline: float
    state: TaskState = TaskState.DISPATCHING
    stopping: Stopping | None = None
    result: Result | None = None  # kept here while guests outlive it
    guests: "dict[str, Attempt] | None" = None
    guest: Guest | None = None  # set if this is a guest

    @property
    def has_guests(self) -> bool:
        return any(each.guest and not each.guest.ended for each in (self.guests or {}).values())


class Slot(Struct, gc=False):
    """Cores that run one attempt at a time. All attempts but the first were sent ahead."""

    room: Room
    attempts: dict[int, Attempt]


class Share(Struct, gc=False):
    """A job's allocation on one node."""

    job: int
    node: str
    room: Room = EMPTY
    used: Room = EMPTY  # by its slots
    phase: Phase = Phase.JOB_BODY
    slots: dict[tuple[int, ...], Slot] = field(default_factory=dict)
    chore: Attempt | None = None  # its prepare or release task, while that runs

    @property
    def spare(self) -> Room:
        return self.room - self.used


class LiveTask(Struct, gc=False):
    id: int
    spec: Task
    count: int = 0
    done: int = 0  # instances that finished
    broken: int = 0  # instances that failed or were canceled
    failed: int = 0
    unmet: int = 0  # names that it still waits for
    doomed: int = 0  # names in `depends_on` with a broken instance
    skip_reason: str = ""
    waiting: dict[History, Spans] = field(default_factory=dict)
    active: dict[int, Attempt] = field(default_factory=dict)  # by ordinal
    ended: dict[Ending, Spans] | None = None
    finished: Spans | None = None  # of a sweep
    cleared: Spans | None = None  # the instances whose `depends_on_each` have all finished

    @property
    def everything(self) -> list[Span]:
        return [(1, self.count)]


class Name(Struct, gc=False):
    """The tasks of a job that share a name, counted as those that wait for the name need them.

    A job may have a million names, so none has a container before it has something to put in it.
    """

    tasks: Sequence[int] = ()
    open: int = 0  # tasks with an instance that has not ended
    unfinished: int = 0
    broken: dict[int, None] | None = None  # with one that failed or was canceled
    needed_by: Sequence[int] = ()  # depends_on
    paired_with: Sequence[int] = ()  # depends_on_each
    followed_by: Sequence[int] = ()  # after


class Size(Struct, frozen=True, gc=False):
    unit: Unit
    least: int
    most: float


class LiveJob(Struct, gc=False):
    id: int
    owner: str
    terms: Job
    state: JobState
    admin: bool
    priority: int
    size: Size
    arrival: float = 0  # clock readings, like `since`
    since: float = 0  # when it last started running, or ended
    ran_s: float = 0  # before that
    wait: Wait | None = None
    activated: bool = False
    fate: JobState | None = None
    reason: str = ""
    forced: bool = False
    skipped: bool = False
    children: list[int] = field(default_factory=list)
    trace: Trace | None = None

    next_task: int = 1
    tasks: dict[int, LiveTask] = field(default_factory=dict)
    names: dict[str, Name] = field(default_factory=dict)
    special: dict[TaskKind, int] = field(default_factory=dict)
    open: int = 0  # basic and service instances that have not ended
    active: int = 0  # attempts of any kind
    failed: int = 0
    canceled: int = 0
    fatal: int | None = None  # a task whose failure stops the job
    pace_s: float | None = None  # how long its attempts have taken of late
    longest_s: float = 0  # that one has ever taken
    tallies: dict[str, tuple[int, int]] = field(default_factory=dict)  # by node: finished, failed
    unprepared: tuple[str, ...] = ()  # nodes where its prepare task failed
    declined: dict[str, str] = field(default_factory=dict)  # nodes with no account for it, and why

    shares: dict[str, Share] = field(default_factory=dict)
    units: int = 0  # held, in the unit of its size
    cores: int = 0
    busy_cores: int = 0
    busy_gpus: int = 0

    @property
    def deadline(self) -> float:
        """When its time is up, if it is running."""
        return self.since + self.time_left_s

    @property
    def time_left_s(self) -> float:
        limit = self.terms.time_s
        return inf if limit is None else limit - self.ran_s

    @property
    def endless(self) -> bool:
        return self.terms.run_until_canceled or TaskKind.SERVICE in self.special

    @property
    def waiting_state(self) -> TaskState:
        """The state of its instances that have not been dispatched."""
        return _WAITING_STATES.get(self.state, TaskState.QUEUED)


_WAITING_STATES = {
    JobState.CONFIGURING: TaskState.CONFIGURING,
    JobState.SUBMITTED: TaskState.SUBMITTED,
    JobState.VALIDATING: TaskState.VALIDATING,
}


class Node(Struct, gc=False):
    name: str
    id: int
    hardware: Hardware
    state: NodeState = NodeState.PENDING
    reason: str = ""
    forced: bool = False
    reachable: bool = True
    availability: Availability = Availability.ALWAYS_ON
    trouble: str = ""
    usable: bool = False  # whether all of the above let it take work
    incarnation: str = ""
    past_incarnations: tuple[str, ...] = ()
    given_groups: tuple[str, ...] = ()
    groups: frozenset[str] = frozenset()
    sockets: tuple[int, ...] = ()  # the cores of each, as a mask
    total: Room = EMPTY
    free: Room = EMPTY
    serial: int = 0
    attempts: dict[int, Attempt] = field(default_factory=dict)  # and guests, by rising serial
    shares: dict[int, Share] = field(default_factory=dict)
    strikes: int = 0  # tasks that it failed and another node finished, since it last finished one


class Reservation(Struct, gc=False):
    start_time: float | None
    cores: dict[str, tuple[int, ...]]


class Answer(Struct, frozen=True, gc=False):
    """What a command answered, for its retries."""

    clock: float
    request: str
    result: Any


class Touched(Struct, gc=False):
    """Where `apply` has been, so that what follows it costs only what changed.

    Dicts stand for sets here and in placement: their order does not depend on hashing.
    """

    unsettled: dict[int, None] = field(default_factory=dict)  # jobs, for `advance`
    # The job, task and instances whose prerequisites broke or were requeued.
    dependants: deque[tuple[int, int, list[Span]]] = field(default_factory=deque)
    parents: deque[tuple[int, list[int]]] = field(default_factory=deque)  # ended or revived
    suspects: dict[str, None] = field(default_factory=dict)  # nodes to pause or take offline

    jobs: dict[int, dict[int, None]] = field(default_factory=dict)  # with tasks that may be ready
    # By job and node, with the slots where an attempt has just run.
    shares: dict[int, dict[str, dict[tuple[int, ...], None]]] = field(default_factory=dict)
    nodes: dict[str, bool] = field(default_factory=dict)  # True if room came free
    holders: dict[str, None] = field(default_factory=dict)  # users whose holdings changed
    layout: bool = False  # which nodes could run what

    orders: dict[str, list[int]] = field(default_factory=dict)  # by node, with serials to stop

    def job(self, job: int) -> dict[int, None]:
        self.unsettled[job] = None
        tasks = self.jobs.get(job)
        if tasks is None:
            tasks = self.jobs[job] = {}
        return tasks

    def share(self, job: int, node: str) -> dict[tuple[int, ...], None]:
        self.job(job)
        return self.shares.setdefault(job, {}).setdefault(node, {})


class Roster(Struct, gc=False):
    """Who may connect, by public key."""

    keys: dict[str, KeyAdded] = field(default_factory=dict)
    tokens: dict[str, TokenAdded] = field(default_factory=dict)
    revoked: set[str] = field(default_factory=set)
    removed_users: set[str] = field(default_factory=set)
    revision: int = 0  # rises when the brokers have something to learn


class State(Struct, gc=False):
    epoch: int = 0
    time: float = 0
    clock: float = 0
    parameters: Parameters = field(default_factory=Parameters)
    old_leases_end: float = 0  # those granted before `lease` was last changed
    variables: dict[str, str] = field(default_factory=dict)
    users: dict[str, Role] = field(default_factory=dict)
    roster: Roster = field(default_factory=Roster)
    grants: dict[str, dict[str, bool]] = field(default_factory=dict)  # True for the default
    secrets: dict[str, dict[str, int]] = field(default_factory=dict)  # by user and name: version
    last_secret: int = 0
    departures: dict[str, int] = field(default_factory=dict)  # how often a name was removed
    discards: int = 0  # grows when secrets or files lose their owner
    answers: dict[tuple[str, str], Answer] = field(default_factory=dict)  # by user and request id
    answer_order: deque[tuple[str, str]] = field(default_factory=deque)

    nodes: dict[str, Node] = field(default_factory=dict)
    next_job: int = 1
    jobs: dict[int, LiveJob] = field(default_factory=dict)  # with those that may yet be requeued
    keys: dict[tuple[str, str], int] = field(default_factory=dict)  # by owner and key
    finished_keys: dict[int, tuple[str, str]] = field(default_factory=dict)
    retired: deque[tuple[float, int]] = field(default_factory=deque)  # when each of these ended
    forgotten: Spans = field(default_factory=Spans)  # jobs that never finished; the others did

    holdings: dict[str, tuple[int, int]] = field(default_factory=dict)  # by user: cores, GPUs
    open_jobs: dict[str, int] = field(default_factory=dict)  # by user
    licences: dict[str, int] = field(default_factory=dict)  # in use
    reservations: dict[int, Reservation] = field(default_factory=dict)
    touched: Touched = field(default_factory=Touched)
