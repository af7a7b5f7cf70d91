"""A job's ready instances, by what they need and in the order that they became ready."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf

from rota.engine.dependencies import first_ready
from rota.engine.placement.needs import Demand, demand_of
from rota.engine.state import FRESH, History, LiveJob, LiveTask
from rota.model import limits
from rota.model.spans import Span
from rota.model.specs import TaskKind

DEMANDS_IN_VIEW = 16
"""Only this many kinds of a job's ready tasks compete at once, which bounds the cost of a round."""

Ready = tuple[LiveTask, History, Span]


class Backlog:
    """Entries may be stale. Each is checked against the job when it comes to the front."""

    __slots__ = ("_entries", "_job")

    def __init__(self, job: LiveJob) -> None:
        self._job = job
        self._entries: OrderedDict[Demand, OrderedDict[tuple[int, History], None]] = OrderedDict()

    def add(self, tasks: Iterable[int]) -> None:
        for number in tasks:
            task = self._job.tasks.get(number)
            if task is None or task.unmet:
                continue
            service = task.spec.kind is TaskKind.SERVICE
            for history in (*task.waiting, FRESH) if service else task.waiting:
                demand = demand_of(task.spec, history)
                entries = self._entries.get(demand)
                if entries is None:
                    entries = self._entries[demand] = OrderedDict()
                entries[number, history] = None
                if demand.avoid:  # retries go first: they show soonest if a node is at fault
                    self._entries.move_to_end(demand, last=False)

    def demands(self) -> list[Demand]:
        while True:
            found = list(islice(self._entries, DEMANDS_IN_VIEW))
            if all([self.first(demand) for demand in found]):  # noqa: C419  # drop each stale one
                return found

    def first(self, demand: Demand) -> Ready | None:
        entries = self._entries.get(demand)
        while entries:
            if ready := self._ready(demand, *next(iter(entries))):
                return ready
            entries.popitem(last=False)
        self._entries.pop(demand, None)
        return None

    def count(self, demand: Demand, up_to: int, limit_s: float = inf) -> int:
        """How many instances are next in turn, before one whose time limit is longer."""
        count = 0
        for task, _, (first, last) in self._all(demand):
            if (task.spec.time_s or inf) > limit_s or count >= up_to:
                break
            count += last - first + 1
        return min(count, up_to)

    def estimate(self, demand: Demand) -> int:
        """About how many instances are ready, in constant time."""
        ready = self.first(demand)
        if ready is None:
            return 0
        task, _, (first, last) = ready
        if task.cleared is None:
            first, last = 1, task.count - task.done - task.broken - len(task.active)
        return last - first + len(self._entries[demand])

    def _all(self, demand: Demand) -> Iterator[Ready]:
        entries = self._entries.get(demand, ())
        return filter(None, (self._ready(demand, *entry) for entry in entries))

    def _ready(self, demand: Demand, number: int, history: History) -> Ready | None:
        task = self._job.tasks.get(number)
        if task is None:
            return None
        run = first_ready(task, history)
        if run is None and history == FRESH and task.spec.kind is TaskKind.SERVICE:
            run = (task.count + 1, limits.SERVICE_INSTANCES)  # these are added as they are sent
        if run is None or run[0] > run[1]:
            return None
        if task.spec.memory and demand_of(task.spec, history) != demand:
            return None  # a requeue changed it
        return task, history, run
