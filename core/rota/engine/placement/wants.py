"""Works out what a job wants now, and keeps the queue in step with that."""

from collections.abc import Iterator
from math import inf

from msgspec.structs import replace

from rota.engine.placement.fit import fit
from rota.engine.placement.needs import (
    Demand,
    Shape,
    Where,
    cores_needed,
    fewest_cores,
    places_of,
    shape_of,
)
from rota.engine.placement.plan import Plan, headroom
from rota.engine.placement.queue import Queue, Want
from rota.engine.placement.ranking import Key, key_of
from rota.engine.placement.reservations import Reservations
from rota.engine.placement.timeline import capacity, keeps_cores
from rota.engine.room import EMPTY, Room
from rota.engine.state import Node, State
from rota.model.specs import TaskKind, Unit
from rota.model.states import JobState, Phase

_REMEMBERED = 10_000
_WHOLE = (Unit.NODE, Unit.SOCKET)


def nodes_of(state: State, where: Where) -> Iterator[Node]:
    if where.on:
        return (state.nodes[name] for name in sorted(where.on) if name in state.nodes)
    return iter(state.nodes.values())


def has_licences(state: State, shape: Shape, units: int, in_use: dict[str, int]) -> bool:
    return all(
        in_use.get(name, 0) + (count or units) <= state.parameters.licences.get(name, 0)
        for name, count in shape.licences
    )


class Wants:
    def __init__(self, state: State, queue: Queue, reservations: Reservations) -> None:
        self._state, self._queue, self._reservations = state, queue, reservations
        self._possible: dict[tuple[Where, Shape, int], bool] = {}

    def possible(self, where: Where, shape: Shape, tier: int) -> bool:
        """Whether waiting could ever be enough, with the nodes that are usable now."""
        state = self._state
        known = self._possible.get((where, shape, tier))
        if known is None:

            def offer(node: Node) -> Room:
                return capacity(state, node, tier) if node.usable and where.admits(node) else EMPTY

            found = fit(shape, nodes_of(state, where), offer, state.nodes)
            known = found is not None and has_licences(state, shape, found.units, {})
            if len(self._possible) >= _REMEMBERED:
                self._possible.clear()
            self._possible[where, shape, tier] = known
        return known

    def review_layout(self) -> None:
        """Nodes have changed, so what was impossible may not be, and the other way round."""
        state = self._state
        self._possible.clear()
        totals = [node.total for node in state.nodes.values() if node.usable]
        self._queue.capacity = (
            max(sum(total.cores.bit_count() for total in totals), 1),
            max(sum(total.gpus.bit_count() for total in totals), 1),
        )
        for line in self._queue.lines.values():
            possible = self.possible(line.where, line.shape, line.tier)
            if possible != line.possible:
                for want in line.wants:
                    state.touched.job(want.job.id)
            line.possible, line.failed = possible, None
            line.cores = fewest_cores(state, line.where, line.shape)
            self._queue.changed[line.pool] = None

    def refresh(self, plan: Plan) -> float:
        """Gives the clock reading at which a want's rank will change."""
        state, queue, job = self._state, self._queue, plan.job
        if not plan.wants and plan.is_content:
            return inf
        stale, plan.wants = plan.wants, {}
        entering: list[tuple[Want, Key, float]] = []
        change = inf
        for place, (demand, where, shape) in enumerate(self._choices(plan)):
            limit_s = self._limit(plan, demand)
            key, until = key_of(state, job, limit_s, self._width(shape), place)
            change = min(change, until)
            line = queue.line(where, shape, key, self.possible(where, shape, key.tier))
            want = stale.get((demand, where))
            if want is None or want.line is not line or want.parked == line.possible:
                want = Want(job, demand, line, key, limit_s, parked=not line.possible)
                entering.append((want, key, limit_s))
            elif (stale.pop((demand, where)).key, want.limit_s) != (key, limit_s):
                queue.remove(want)  # it stays the same want, and so keeps its reservation
                entering.append((want, key, limit_s))
            plan.wants[demand, where] = want
        for want in stale.values():
            self._leave(want)
        for want, key, limit_s in entering:
            want.key, want.limit_s = key, limit_s
            queue.add(want)
        for want in stale.values():
            queue.prune(want.line)
        return change

    def withdraw(self, plan: Plan) -> None:
        for want in plan.wants.values():
            self._leave(want)
            self._queue.prune(want.line)

    def _leave(self, want: Want) -> None:
        claim = self._reservations.by_pool.get(want.line.pool)
        if claim and claim.want is want:
            self._reservations.drop(want.line.pool)
        self._queue.remove(want)

    def _choices(self, plan: Plan) -> Iterator[tuple[Demand | None, Where, Shape]]:
        tier = -plan.job.priority
        for demand, shape in self._shapes(plan):
            places = self._places(plan)
            if demand and demand.avoid:
                plan.relaxed.pop(demand, None)
                if not any(self.possible(where, shape, tier) for where in places):
                    plan.relaxed[demand] = replace(demand, avoid=None)
                    shape = replace(shape, demand=plan.relaxed[demand])
            yield from ((demand, where, shape) for where in places)

    def _shapes(self, plan: Plan) -> Iterator[tuple[Demand | None, Shape]]:
        job = plan.job
        shares = (job.shares[node] for node in plan.preparing)
        if not plan.may_start or any(each.phase is Phase.NODE_PREP_PENDING for each in shares):
            return
        if plan.evicted or (job.size.unit in _WHOLE and 0 < job.size.most <= job.units):
            return
        held = tuple(name for name in job.terms.require if name in job.shares)
        demands = [each for each in plan.demands(self._state.clock) if self.lacking(plan, each, 1)]
        for demand in demands:
            yield demand, shape_of(self._state, job.terms, job.size, demand, job.units, held)
        if not demands and (job.units < job.size.least or len(held) < len(job.terms.require)):
            yield None, shape_of(self._state, job.terms, job.size, None, job.units, held)

    def lacking(self, plan: Plan, demand: Demand, up_to: int, limit_s: float = inf) -> int:
        """How many ready tasks the job needs room for, beyond the room that is being prepared."""
        job = plan.job
        if plan.preparing and not demand.local:
            return 0
        spare = (job.shares[node].spare.cores.bit_count() for node in plan.preparing)
        coming = sum(cores // demand.part.cores for cores in spare)
        most = int(min(up_to + coming, headroom(job, demand)))
        return max(plan.backlog.count(demand, most, limit_s) - coming, 0)

    def _places(self, plan: Plan) -> list[Where]:
        """A job with uniform groups queues for each, and keeps to the one where it starts."""
        job, nodes = plan.job, self._state.nodes
        places = list(dict.fromkeys(places_of(job.terms)))
        unfit = {*job.unprepared, *job.declined}
        if TaskKind.RELEASE in job.special:  # it can come back to a node only after it has left
            shares = job.shares.values()
            unfit.update(each.node for each in shares if each.phase is Phase.NODE_RELEASE_RUNNING)
        if unfit:
            places = [replace(each, not_on=each.not_on | unfit) for each in places]
        if job.terms.single_node and job.shares:
            places = [replace(each, on=frozenset(job.shares)) for each in places]
        if not job.shares:
            return places
        groups = (plan.where or nodes[next(iter(job.shares))]).groups
        plan.where = next((each for each in places if each.groups <= groups), places[0])
        return [plan.where]

    def _limit(self, plan: Plan, demand: Demand | None) -> float:
        state, job = self._state, plan.job
        left = job.deadline - state.clock if job.state is JobState.RUNNING else job.time_left_s
        ready = plan.backlog.first(demand) if demand else None
        if ready is None or job.special or job.terms.run_until_canceled:
            return left
        spec = ready[0].spec
        lingers = keeps_cores(state, job) or job.terms.exclusive or job.size.unit in _WHOLE
        if lingers and (job.open > 1 or spec.retries or len(spec.memory_steps) > 1):
            return left
        return min(left, spec.time_s or inf)

    def _width(self, shape: Shape) -> int:
        part = shape.demand.part if shape.demand else None
        if shape.grain is Unit.CORE and not (part and (part.whole or part.sockets)):
            return cores_needed(shape)
        typical = self._queue.capacity[0] // max(len(self._state.nodes), 1)
        nodes = shape.demand.nodes if shape.demand else 1
        return max(cores_needed(shape), typical * max(nodes, shape.least * (shape.unit in _WHOLE)))
