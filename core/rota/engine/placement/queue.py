"""The wants of all jobs, grouped so that no pass has to look at each of them.

A line holds the wants that the same test decides. A pool holds the lines that compete for the same
nodes and scarce resources. Each pool has its own head, so one that waits holds up no other.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from math import inf

from sortedcontainers import SortedList

from rota.engine.placement.lineup import Lineup
from rota.engine.placement.needs import Demand, Shape, Where, fewest_cores
from rota.engine.placement.ranking import Key, Rank, Standing, lapse_of, rank_of
from rota.engine.placement.recency import Recency
from rota.engine.state import LiveJob, State

LINES_IN_VIEW = 128
"""Only this many of a pool's lines compete for what its head cannot use, which bounds a pass."""

LineId = tuple[Where, Shape, int, bool]  # with its wants' tier, and whether they are for growth
PoolId = tuple[object, ...]


@dataclass(eq=False, slots=True)
class Want:
    job: LiveJob
    demand: Demand | None  # its entry in the backlog
    line: "Line"
    key: Key
    limit_s: float  # how long it may keep what it gets
    parked: bool  # no usable node could ever take it, so it is in no pool


@dataclass(eq=False, slots=True)
class Line:
    id: LineId
    where: Where
    shape: Shape
    tier: int
    pool: "Pool"
    possible: bool
    cores: int  # the fewest that a want here would add to its user's
    wants: dict[Want, None] = field(default_factory=dict)
    by_user: "dict[str, SortedList[tuple[float, Key, Want]]]" = field(default_factory=dict)
    shortest_s: float = inf  # no want here is shorter
    # At this tick of the node index, nothing with this limit or a longer one had a place.
    failed: tuple[int, float] | None = None
    size: tuple[int, int, int] = (0, 0, 0)  # memory and cores, and a number that breaks ties


@dataclass(eq=False, slots=True)
class Pool:
    id: PoolId
    pins: frozenset[str]  # if any, only these nodes matter to it
    lines: dict[LineId, Line] = field(default_factory=dict)
    by_user: "dict[str, SortedList[tuple[Key, Want]]]" = field(default_factory=dict)
    by_size: "SortedList[tuple[tuple[int, int, int], Line]]" = field(default_factory=SortedList)
    lineup: Lineup[Want] | None = None  # while it has several users
    # This head found nothing to reserve, and will not until another claim has been dropped.
    unreserved: tuple[Want, int] | None = None


class Queue:
    def __init__(self, state: State) -> None:
        self._state = state
        self.lines: dict[LineId, Line] = {}
        self._pools: dict[PoolId, Pool] = {}
        self._pinned: dict[str, dict[Pool, None]] = {}
        self.unpinned: dict[Pool, None] = {}
        self.changed: dict[Pool, None] = {}
        self.queued: dict[str, int] = {}  # wants in pools, by user
        self._served: dict[str, tuple[float, int]] = {}
        self._changed_users = Recency()
        self._turns, self._line_numbers = count(1), count()
        self.capacity = (1, 1)  # the cores and GPUs of all nodes

    def line(self, where: Where, shape: Shape, key: Key, possible: bool) -> Line:
        """Finds or makes a line, which lasts only if a want is added to it."""
        line_id = (where, shape, key.tier, key.growth)
        line = self.lines.get(line_id)
        if line is None:
            pool = self._pool(where, shape)
            cores = fewest_cores(self._state, where, shape)
            line = Line(line_id, where, shape, key.tier, pool, possible, cores)
            memory = shape.demand.part.memory if shape.demand else 0
            line.size = (memory, cores, next(self._line_numbers))
            self.lines[line_id] = pool.lines[line_id] = line
            pool.by_size.add((line.size, line))
        return line

    def _pool(self, where: Where, shape: Shape) -> Pool:
        demand = shape.demand or Demand()
        scarce = (*(name for name, _ in demand.part.resources), bool(demand.part.gpus))
        licences = tuple(name for name, _ in shape.licences)
        pool_id = (where, demand.require, demand.group, demand.avoid, scarce, licences)
        pool = self._pools.get(pool_id)
        if pool is None:
            pins = frozenset() if licences else where.on
            pool = self._pools[pool_id] = Pool(pool_id, pins)
            for index in self._indexes(pool):
                index[pool] = None
        return pool

    def _indexes(self, pool: Pool) -> list[dict[Pool, None]]:
        return [self._pinned.setdefault(name, {}) for name in pool.pins] or [self.unpinned]

    def add(self, want: Want) -> None:
        line, user = want.line, want.job.owner
        line.wants[want] = None
        if want.parked:
            return
        if user not in line.by_user:
            line.by_user[user] = SortedList()
        line.by_user[user].add((want.limit_s, want.key, want))
        line.shortest_s = min(line.shortest_s, want.limit_s)
        if user not in line.pool.by_user:
            line.pool.by_user[user] = SortedList()
        line.pool.by_user[user].add((want.key, want))
        self.queued[user] = self.queued.get(user, 0) + 1
        self._changed_users.note(user)
        self.changed[line.pool] = None

    def remove(self, want: Want) -> None:
        """Leaves the line in place, even if it is empty, until `prune`."""
        line, user = want.line, want.job.owner
        del line.wants[want]
        if want.parked:
            return
        line.by_user[user].remove((want.limit_s, want.key, want))
        line.pool.by_user[user].remove((want.key, want))
        for by_user in (line.by_user, line.pool.by_user):
            if not by_user[user]:
                del by_user[user]
        self.queued[user] -= 1
        if not self.queued[user]:
            del self.queued[user]
        self._changed_users.note(user)
        self.changed[line.pool] = None

    def prune(self, line: Line) -> None:
        pool = line.pool
        if line.wants or self.lines.pop(line.id, None) is None:
            return
        del pool.lines[line.id]
        pool.by_size.remove((line.size, line))
        if not pool.lines:
            del self._pools[pool.id]
            for index in self._indexes(pool):
                del index[pool]

    def pinned_to(self, nodes: Iterable[str]) -> Iterator[Pool]:
        for name in nodes:
            yield from self._pinned.get(name, ())

    def serve(self, user: str) -> None:
        self._served[user] = (self._state.clock, next(self._turns))
        self._changed_users.note(user)

    def notice_holdings(self) -> None:
        holders = self._state.touched.holders
        while holders:
            self._changed_users.note(holders.popitem()[0])

    def standing(self, user: str, less_cores: int = 0, less_gpus: int = 0) -> Standing:
        cores, gpus = self._state.holdings.get(user, (0, 0))
        share = max((cores - less_cores) / self.capacity[0], (gpus - less_gpus) / self.capacity[1])
        return Standing(share, self.queued.get(user, 0), *self._served.get(user, (0, 0)))

    def rank(self, want: Want) -> Rank:
        job = want.job
        return rank_of(self._state, job, want.key, want.limit_s, self.standing(job.owner))

    def head(self, pool: Pool) -> Want | None:
        return next(filter(self.is_within_cap, self._firsts(pool)), None)

    def _firsts(self, pool: Pool) -> Iterator[Want]:
        """Each user's first want, by rank."""
        if len(pool.by_user) <= 1:
            pool.lineup = None
            return (wants[0][1] for wants in pool.by_user.values())
        return (want for _, want in self._line_up(pool).order)

    def _line_up(self, pool: Pool) -> Lineup[Want]:
        state, lineup = self._state, pool.lineup
        self.notice_holdings()
        basis = (self.capacity, state.parameters.policy)
        if lineup and lineup.basis == basis:
            users = lineup.lapses.due(state.clock) + self._changed_users.since(lineup.tick)
        else:
            lineup = pool.lineup = Lineup(basis)
            users = list(pool.by_user)
        lineup.tick = self._changed_users.tick
        for user in users:
            if wants := pool.by_user.get(user):
                want, standing = wants[0][1], self.standing(user)
                rank = rank_of(state, want.job, want.key, want.limit_s, standing)
                lineup.enter(user, rank, want, lapse_of(state, want.job, standing))
            else:
                lineup.withdraw(user)
        return lineup

    def in_view(self, pool: Pool) -> Iterable[Line]:
        """Of too many lines: those that rank first, and the smallest, which fit most often."""
        if len(pool.lines) <= LINES_IN_VIEW:
            return pool.lines.values()
        half = LINES_IN_VIEW // 2
        users = [pool.by_user[want.job.owner] for want in islice(self._firsts(pool), half)]
        first = (want.line for wants in users for _, want in islice(wants, half // len(users)))
        return dict.fromkeys([*first, *(line for _, line in islice(pool.by_size, half))])

    def allowance(self, user: str) -> float:
        """How many more cores a user may hold."""
        cap = self._state.parameters.max_cores_per_user
        return cap - self._state.holdings.get(user, (0, 0))[0] if cap else inf

    def is_within_cap(self, want: Want) -> bool:
        uncapped = not self._state.parameters.max_cores_per_user
        return uncapped or want.line.cores <= self.allowance(want.job.owner)
