"""What a running job does with the cores that its tasks leave: refill them, or yield them.

It yields to anyone who ranks better and could use them. That is graceful preemption, and it is how
users come to equal shares: no running task is disturbed.
"""

from math import inf

from rota.engine.placement import allocation, dispatch
from rota.engine.placement.fit import carve
from rota.engine.placement.needs import Demand, Part, grain_of
from rota.engine.placement.plan import Plan, headroom
from rota.engine.placement.queue import Line, Queue
from rota.engine.placement.ranking import Rank, key_of, rank_of
from rota.engine.placement.reservations import Reservations
from rota.engine.room import Room
from rota.engine.sizes import units_in
from rota.engine.state import LiveJob, Node, Share
from rota.engine.turn import Turn
from rota.model.parameters import Preemption
from rota.model.specs import Unit
from rota.model.states import Phase


class Holding:
    def __init__(self, turn: Turn, queue: Queue, reservations: Reservations) -> None:
        self._turn, self._state = turn, turn.state
        self._queue, self._reservations = queue, reservations
        self._idle: dict[str, dict[int, None]] = {}  # by node, the jobs with spare cores there
        self._moving: dict[tuple[Plan, str], dict[tuple[int, ...], None]] = {}

    def notice_room(self, node: Node) -> None:
        """A task may have lacked only memory or a GPU to run on its job's spare cores."""
        for job in self._idle.pop(node.name, ()):
            if job in node.shares:
                self._state.touched.share(job, node.name)

    def welcome(self, plan: Plan, nodes: list[str]) -> None:
        """Notes the shares that a grant has just made or enlarged."""
        plan.fresh |= frozenset(nodes)
        for node in nodes:
            share = plan.job.shares[node]
            self._moving.setdefault((plan, node), {}).update(dict.fromkeys(share.slots))
            if share.room != share.used:
                plan.idle[node] = None

    def tend(self, plan: Plan) -> None:
        turn, job = self._turn, plan.job
        moving = self._state.touched.shares.pop(job.id, {})
        offer = self._offer(plan) if plan.idle else None
        nodes = dict.fromkeys(moving if offer and offer == plan.offered else (*moving, *plan.idle))
        if not plan.may_start:
            nodes.update(plan.preparing if job.active else dict.fromkeys(job.shares))
        self._queue.serve(job.owner)
        fresh, plan.fresh = set(plan.fresh), frozenset()
        for share in [job.shares[node] for node in nodes if node in job.shares]:
            if share.phase is not Phase.JOB_BODY:
                allocation.step(turn, plan, share)
                fresh.add(share.node)
        shares = [job.shares[node] for node in nodes if node in job.shares]
        demands = plan.demands(self._state.clock)
        if demands:
            rank = self._rank(job, demands[0].part)
            contested = {s.node for s in shares if s.node not in fresh and self._yields(rank, s)}
            self._refill(plan, shares, contested, moving)
        # A task over several nodes needs all of them prepared at once.
        gathering = plan.preparing and any(not demand.local for demand in demands)
        stuck = bool(demands and not job.active and not plan.preparing)
        for share in list(job.shares.values()) if stuck else shares:
            if share.node in job.shares and not gathering:
                # A job that can run nothing on what it holds gives that up, and queues again.
                allocation.shrink(turn, plan, share, keep_minimum=not stuck)
        self._note_idle(plan, shares)
        plan.offered = offer if offer and offer == self._offer(plan) else None

    def _offer(self, plan: Plan) -> tuple[list[Demand], int] | None:
        """What decides the use of a job's idle cores, unless what runs on other nodes does too."""
        job, demands = plan.job, plan.demands(self._state.clock)
        coupled = any(not each.local or each.avoid or headroom(job, each) < inf for each in demands)
        return None if coupled or not job.active else (demands, job.units)

    def _refill(
        self,
        plan: Plan,
        shares: list[Share],
        contested: set[str],
        moving: dict[str, dict[tuple[int, ...], None]],
    ) -> None:
        job, nodes = plan.job, self._state.nodes
        whole = grain_of(job.terms, job.size) is not Unit.CORE
        counted = self._state.parameters.max_cores_per_user or "*" in job.terms.licences.values()
        refilled = []
        for share in shares:
            if share.node in contested:
                allocation.shrink(self._turn, plan, share)
                own = units_in(share.room, nodes[share.node], job.size.unit)
                if whole and job.units - own >= job.size.least:
                    continue  # its last tasks there run out, and then it leaves
            if share.node in job.shares:
                refilled.append(share)

        def extra(node: Node) -> Room:
            room = node.free
            if claim := self._reservations.by_node.get(node.name):
                room = room.beyond(self._reservations.withheld(claim, node, inf))
            closed = whole or counted or node.name in contested
            gpus = 0 if closed and job.size.unit is Unit.GPU else room.gpus
            return room.with_units(0 if closed else room.cores, gpus)

        spare = [share.spare.cores for share in refilled]
        allocation.fill(self._turn, plan, refilled, extra)
        for share, cores in zip(refilled, spare, strict=True):
            if share.node not in contested:
                slots = self._moving.setdefault((plan, share.node), {})
                slots.update(moving.get(share.node, ()))
                if cores:
                    slots.update((each, None) for each in share.slots if cores >> each[0] & 1)

    def _note_idle(self, plan: Plan, shares: list[Share]) -> None:
        job = plan.job
        for share in shares:
            if share.node in job.shares and share.spare.cores:
                plan.idle[share.node] = None
                self._idle.setdefault(share.node, {})[job.id] = None
            else:
                plan.idle.pop(share.node, None)
        if plan.evicted:
            plan.evicted &= frozenset(job.shares)

    def _rank(self, job: LiveJob, part: Part) -> Rank:
        """As it would be, if the job gave back one task's room and asked for it again."""
        key, _ = key_of(self._state, job, inf, 1, 0)
        standing = self._queue.standing(job.owner, part.cores, part.gpus)
        return rank_of(self._state, job, key, inf, standing)

    def _yields(self, rank: Rank, share: Share) -> bool:
        queue, node = self._queue, self._state.nodes[share.node]
        if self._state.parameters.preemption is Preemption.NONE:
            return False
        claim = self._reservations.by_node.get(node.name)
        if claim and claim.want.key.tier <= rank[0]:
            return True
        for pool in (*queue.unpinned, *queue.pinned_to([node.name])):
            head = queue.head(pool)
            if head is None or head.job.id == share.job or queue.rank(head) > rank:
                continue
            room = node.free + share.room
            for line in queue.in_view(pool):
                if line.tier <= rank[0] and _could_use(line, node, room):
                    wants = (each[0][2] for each in line.by_user.values())
                    allowed = filter(queue.is_within_cap, wants)
                    if any(w.job.id != share.job and queue.rank(w) < rank for w in allowed):
                        return True
        return False

    def send_ahead(self) -> None:
        """Comes last in a round, so that only tasks for which no core is free are sent ahead."""
        for (plan, node), slots in self._moving.items():
            share = plan.job.shares.get(node)
            if share and slots and node not in self._reservations.by_node:
                dispatch.send_ahead(self._turn, plan, share, slots)
        self._moving.clear()


def _could_use(line: Line, node: Node, room: Room) -> bool:
    demand = line.shape.demand
    if not line.where.admits(node) or (demand and not demand.admits(node)):
        return False
    return carve(demand.part if demand else Part(), room, node) is not None
