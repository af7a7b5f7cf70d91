"""What the cluster asks of a job, beyond the rules that the job must keep by itself."""

from collections.abc import Iterable

from rota.engine.decide.decision import is_admin, known_nodes
from rota.engine.placement.needs import (
    Demand,
    Shape,
    Where,
    demand_of,
    fewest_cores,
    places_of,
    shape_of,
)
from rota.engine.placement.shortage import never_fits
from rota.engine.sizes import size_of
from rota.engine.state import History, State
from rota.model.errors import Conflict, Forbidden, NotFound, quoted, suggestion
from rota.model.specs import WORK, Job, Task, TaskKind
from rota.model.states import NodeState
from rota.model.units import parse_priority


class Admission:
    """Remembers what has passed, since the jobs of one command tend to be alike."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._fitting: set[tuple[tuple[Where, ...], Shape]] = set()

    def check_parents(self, terms: Job, number: int) -> None:
        for parent in terms.after_jobs:
            if parent >= number:
                problem = "a job can wait only for one that was added before it"
                raise NotFound(f"there is no earlier job {parent}; {problem}")

    def check_priority(self, user: str, terms: Job) -> None:
        most = self._state.parameters.max_user_priority
        is_higher = parse_priority(terms.priority) > parse_priority(most)
        if is_higher and not is_admin(self._state, user):
            raise Forbidden(f"only an admin may set a priority above {most}")

    def check_job_count(self, user: str, more: int) -> None:
        cap = self._state.parameters.max_jobs_per_user
        if more and 0 < cap < self._state.open_jobs.get(user, 0) + more:
            raise Conflict(f"a user may have {cap:,} jobs that have not ended (max_jobs_per_user)")

    def check_fit(self, terms: Job, tasks: Iterable[Task], memory_step: int = 0) -> None:
        """Refuses what no known node could ever run. A cluster without nodes takes anything."""
        state = self._state
        if not state.nodes:
            return
        known_nodes(state, (*terms.on, *terms.require))
        known_nodes(state, (name for name in terms.not_on if name not in state.nodes))
        demands: dict[Demand | None, Task | None] = {}
        service = False
        for task in tasks:
            if task.kind in WORK:
                demands.setdefault(demand_of(task, History(step=memory_step)), task)
                service = task.kind is TaskKind.SERVICE
        places, size = tuple(places_of(terms)), size_of(terms, service)
        for demand, example in (demands or {None: None}).items():
            shape = shape_of(state, terms, size, demand)
            if (places, shape) not in self._fitting:
                known_nodes(state, demand.require if demand else ())
                cap = state.parameters.max_cores_per_user
                if cap and all(fewest_cores(state, where, shape) > cap for where in places):
                    raise Conflict(f"the job needs more cores than max_cores_per_user, {cap:,}")
                if all(lacks := [never_fits(state, where, shape) for where in places]):
                    self._check_groups((*terms.groups, demand.group if demand else None))
                    what = f"task {quoted(example.name)}" if example and example.name else "the job"
                    raise Conflict(f"no node of this cluster could ever run {what}: it {lacks[0]}")
                self._fitting.add((places, shape))

    def _check_groups(self, names: Iterable[str | None]) -> None:
        """An empty group is likely a misspelt one, so it is named as the cause."""
        nodes = (n for n in self._state.nodes.values() if n.state is not NodeState.REMOVED)
        known = {group for node in nodes for group in node.groups}
        for name in names:
            if name and name not in known:
                problem = f"no node is in group {quoted(name)}{suggestion(name, sorted(known))}"
                raise Conflict(f"no node of this cluster could ever run the job: {problem}")


def require_work(terms: Job, tasks: Iterable[Task]) -> None:
    if not terms.run_until_canceled and not any(task.kind in WORK for task in tasks):
        raise Conflict("the job has no task to run; add one, or set run_until_canceled")


def refuse_past_filter(state: State, user: str) -> None:
    if state.parameters.submission_filter and not is_admin(state, user):
        raise Forbidden(
            "the submission filter has passed this job as it is; cancel, change and requeue it"
        )
