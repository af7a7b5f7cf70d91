"""The states of jobs, tasks and nodes, and every legal move between them.

A draft is Configuring. A submitted job is Queued at once, unless the cluster has a submission
filter: then it is Submitted while it waits for the filter, and Validating while the filter runs.
Its tasks follow it that far.

A task is Dispatching from the order that sends it to a node until it starts there. It is Finishing
while what its command left behind is cleaned up, and Canceling while it is being stopped. An
attempt that is handed back, lost, preempted or retried puts its task back to Queued.

Canceling comes again when a later cancel is firmer than the first.

Finished is final. Failed and Canceled end a job or a task too, but a requeue revives them.
"""

from enum import StrEnum


class JobState(StrEnum):
    CONFIGURING = "configuring"
    SUBMITTED = "submitted"
    VALIDATING = "validating"
    QUEUED = "queued"
    RUNNING = "running"
    FINISHING = "finishing"
    CANCELING = "canceling"
    FINISHED = "finished"
    FAILED = "failed"
    CANCELED = "canceled"

    @property
    def ended(self) -> bool:
        return self in _ENDS


class TaskState(StrEnum):
    CONFIGURING = "configuring"
    SUBMITTED = "submitted"
    VALIDATING = "validating"
    QUEUED = "queued"
    DISPATCHING = "dispatching"
    RUNNING = "running"
    FINISHING = "finishing"
    CANCELING = "canceling"
    FINISHED = "finished"
    FAILED = "failed"
    CANCELED = "canceled"

    @property
    def ended(self) -> bool:
        return self in _ENDS


class NodeState(StrEnum):
    """Whether a node takes work. Whether it is reachable is a separate fact."""

    PENDING = "pending"
    ONLINE = "online"
    PAUSED = "paused"
    DRAINING = "draining"
    OFFLINE = "offline"
    REMOVED = "removed"


class Wait(StrEnum):
    """The short form of why a job waits."""

    DRAFT = "draft"
    SUBMISSION_FILTER = "submission filter"
    ACTIVATION_FILTER = "activation filter"
    HELD = "held"
    PARENT = "parent job"
    NO_NODE = "no usable node"
    RESOURCES = "resources"
    LICENCES = "licences"


class Phase(StrEnum):
    """Where a job stands on one of its nodes."""

    NODE_PREP_PENDING = "node_prep_pending"  # held while the activation filter decides
    NODE_PREP_RUNNING = "node_prep_running"
    JOB_BODY = "job_body"
    NODE_RELEASE_RUNNING = "node_release_running"


class Role(StrEnum):
    USER = "user"
    ADMIN = "admin"
    AUDITOR = "auditor"  # reads everything, and changes nothing


RUNNABLE = (JobState.QUEUED, JobState.RUNNING)
"""The states in which a job may start tasks."""

_ENDS = frozenset({"finished", "failed", "canceled"})


def _table(**moves: str) -> frozenset[tuple[str, str]]:
    return frozenset((old, new) for old, targets in moves.items() for new in targets.split())


JOB_MOVES = _table(
    configuring="submitted queued canceled",
    submitted="validating queued canceled",
    validating="queued failed canceled",
    queued="running finishing canceling finished failed canceled",
    running="queued finishing canceling finished failed canceled",
    finishing="canceling finished failed canceled",
    canceling="canceling failed canceled",
    failed="submitted queued",
    canceled="submitted queued",
)

TASK_MOVES = _table(
    configuring="submitted queued canceled",
    submitted="validating queued canceled",
    validating="queued failed canceled",
    queued="dispatching failed canceled",
    dispatching="running canceling queued failed",
    running="finishing canceling queued finished failed",
    finishing="canceling queued finished failed",
    canceling="canceling queued finished failed canceled",
    failed="submitted queued",
    canceled="submitted queued",
)

NODE_MOVES = _table(
    pending="online removed",
    online="paused draining offline removed",
    paused="online draining offline removed",
    draining="online offline removed",
    offline="online removed",
)
