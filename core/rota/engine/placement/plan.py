"""What placement keeps for each job that may run."""

from dataclasses import dataclass, field
from math import inf

from rota.engine.placement.backlog import Backlog
from rota.engine.placement.needs import Demand, Where
from rota.engine.placement.queue import Want
from rota.engine.state import LiveJob, Node, State
from rota.model.specs import Unit
from rota.model.states import RUNNABLE, Wait


@dataclass(eq=False, slots=True)
class Plan:
    job: LiveJob
    backlog: Backlog
    gate: Wait | None = None  # what keeps it from starting anything
    where: Where | None = None  # the nodes that it keeps to while it holds any
    wants: dict[tuple[Demand | None, Where], Want] = field(default_factory=dict)
    # Retries that would rather avoid the node where they failed, but have no other.
    relaxed: dict[Demand, Demand] = field(default_factory=dict)
    idle: dict[str, None] = field(default_factory=dict)  # nodes where it has spare cores
    offered: tuple[list[Demand], int] | None = None  # its idle cores are of no use while this holds
    preparing: dict[str, None] = field(default_factory=dict)
    fresh: frozenset[str] = frozenset()  # nodes that it has just won, and need not yield yet
    evicted: frozenset[str] = frozenset()  # nodes that it must leave
    resumes: float = 0  # a service that keeps exiting is restarted once a second

    @property
    def may_start(self) -> bool:
        job = self.job
        live = job.state in RUNNABLE and (job.open or job.endless)
        return bool(live) and self.gate is None

    @property
    def is_content(self) -> bool:
        """Whether it surely wants nothing, as is so for most of a small job's life."""
        job = self.job
        return not (job.open > job.active or job.special or job.size.least or job.terms.require)

    def may_stay(self, node: Node) -> bool:
        """Whether it may go on using a node that it holds. `not_on` can be newer than `where`."""
        job, name = self.job, node.name
        barred = name in self.evicted or name in job.declined or name in job.terms.not_on
        return not barred and (self.where is None or self.where.admits(node))

    def demands(self, clock: float) -> list[Demand]:
        has_none = self.is_content or not self.may_start or clock < self.resumes
        return [] if has_none else self.backlog.demands()


def gate_of(state: State, job: LiveJob, wall_time: float) -> Wait | None:
    terms = job.terms
    if terms.hold_until and terms.hold_until.timestamp() > wall_time:
        return Wait.HELD
    if any(parent in state.jobs for parent in terms.after_jobs):
        return Wait.PARENT
    return None


def headroom(job: LiveJob, demand: Demand) -> float:
    """How many more of these tasks the job's maximum lets it run, inside what it holds or not."""
    size = job.size
    if size.most == inf:
        return inf
    if size.most == 0:
        return 0 if job.busy_cores else 1
    if size.unit is Unit.CORE:
        return (size.most - job.busy_cores) // (demand.spread or demand.part.cores * demand.nodes)
    if size.unit is Unit.GPU and demand.part.gpus:
        return (size.most - job.busy_gpus) // (demand.part.gpus * demand.nodes)
    return inf
