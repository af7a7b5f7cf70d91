"""One pass over the queue: heads start or reserve, in rank order, and the rest backfill."""

from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import count
from math import inf

from rota.engine.placement.fit import Placement, fit
from rota.engine.placement.needs import ONE_CORE, cores_needed
from rota.engine.placement.node_index import NodeIndex
from rota.engine.placement.queue import Line, Pool, Queue, Want
from rota.engine.placement.reservations import Claim, Reservations
from rota.engine.placement.timeline import Release
from rota.engine.placement.wants import has_licences, nodes_of
from rota.engine.room import EMPTY, Room
from rota.engine.state import Node, State
from rota.model.order_by import JobOrderBy
from rota.model.parameters import Policy, Preemption
from rota.model.specs import Unit


class Bid:
    """A want's view of the cluster: what it may take, and where to look."""

    def __init__(self, contest: "Contest", want: Want, head: bool) -> None:
        self.want, self.head = want, head
        self._contest = contest
        self._claims = contest.reservations.by_node
        self._nodes: Iterator[Node] | None = None
        self.capped = False  # it would fit, but take its user past the cap on cores

    def binds(self, claim: Claim) -> bool:
        want, holder = self.want, claim.want
        if holder is want or want.key.tier != holder.key.tier:
            return want.key.tier > holder.key.tier
        if not self.head or self._contest.reservations.is_firm(claim):
            return True
        return self._contest.queue.rank(holder) < self._contest.queue.rank(want)

    def admits(self, node: Node) -> bool:
        return node.usable and self.want.line.where.admits(node)

    def offer(self, node: Node) -> Room:
        if not self.admits(node):
            return EMPTY
        claim = self._claims.get(node.name)
        if claim and self.binds(claim):
            return node.free - self._contest.reservations.withheld(claim, node, self.want.limit_s)
        return node.free

    def prefer(self, node: Node) -> Room:
        """What is short enough uses promised cores first, leaving the others for what is not."""
        claim = self._claims.get(node.name)
        return claim.rooms[node.name] if claim else EMPTY

    def licences_left(self, units: int) -> bool:
        shape, contest = self.want.line.shape, self._contest
        if not shape.licences:
            return True
        in_use = dict(contest.state.licences)
        for claim in contest.reservations.by_pool.values():
            for name, claimed in claim.licences.items() if self._defers_to(claim.want) else ():
                in_use[name] = in_use.get(name, 0) + claimed
        return has_licences(contest.state, shape, units, in_use)

    def _defers_to(self, holder: Want) -> bool:
        """Claims on a licence may add up to more than there is, so they have a strict order."""
        want = self.want
        behind = holder.line.pool is want.line.pool and not self.head
        return holder is not want and (behind or holder.key < want.key)

    def place(self) -> Placement | None:
        """Asked again after a grant, it goes on through the nodes from where it stopped."""
        line = self.want.line
        if not self.licences_left(max(line.shape.least, 1)):
            return None
        first = self._nodes is None
        if self._nodes is None:
            self._nodes = iter(self._candidates())
        found = fit(line.shape, self._nodes, self.offer, self._contest.state.nodes, self.prefer)
        if found is None and first and (not line.failed or self.want.limit_s <= line.failed[1]):
            line.failed = (self._contest.index.freed.tick, self.want.limit_s)
        if found is None or not self.licences_left(found.units):
            return None
        self.capped = found.cores > self._contest.queue.allowance(self.want.job.owner)
        return None if self.capped else found

    def _candidates(self) -> Iterable[Node]:
        line, contest = self.want.line, self._contest
        shape, index = line.shape, contest.index
        if cores_needed(shape) > index.free_cores:
            return ()
        nodes: Iterable[Node] | None = None
        few = 0 < len(line.where.on) <= len(contest.reservations.by_pool)  # quicker to try them all
        if line.failed and self.want.limit_s >= line.failed[1] and not few:
            news = index.freed_since(line.failed[0])
            for claim in contest.reservations.by_pool.values():
                if not self.binds(claim):
                    news += (contest.state.nodes[name] for name in claim.rooms)
            if shape.local or not any(self.offer(node).cores for node in news):
                nodes = index.in_order(news if shape.local else ())
        if nodes is None:
            if line.where.on:
                nodes = index.in_order(nodes_of(contest.state, line.where))
            elif shape.least or (shape.demand and shape.demand.spread):
                nodes = index.roomiest()
            else:
                nodes = index.tightest(shape.demand.part.cores if shape.demand else 1)
        if line.where.order_by:
            key = JobOrderBy.parse(line.where.order_by).sort_key
            return sorted(nodes, key=lambda n: key(n.total.cores.bit_count(), n.total.memory))
        return nodes


class Contest:
    def __init__(
        self,
        state: State,
        queue: Queue,
        index: NodeIndex,
        reservations: Reservations,
        grant: Callable[[Bid, Placement], None],
        preempt: Callable[[Want, list[Release]], None],
    ) -> None:
        self.state, self.queue, self.index, self.reservations = state, queue, index, reservations
        self._grant, self._preempt = grant, preempt
        self._heap: list[tuple[tuple[object, ...], int, Pool | Line]] = []
        self._order = count()
        self._entered: set[Pool] = set()

    def run(self, pools: Iterable[Pool]) -> None:
        for pool in pools:
            self._enter_head(pool)
        while self._heap:
            rank, _, entry = heappop(self._heap)
            if isinstance(entry, Pool):
                self._entered.remove(entry)
                self._serve_head(entry)
            elif found := self._backfiller(entry):
                # After others' grants, the line's best may be one whose turn has not yet come.
                if self._backfill_rank(found[0].want) <= rank:
                    self._grant(*found)
                self._enter_backfill(entry)

    def _head(self, pool: Pool) -> Want | None:
        head, claim = self.queue.head(pool), self.reservations.by_pool.get(pool)
        if claim and claim.want is not head:
            firm = self.reservations.is_firm(claim) and self.queue.is_within_cap(claim.want)
            if head and firm and claim.want.key.tier <= head.key.tier:
                return claim.want
            self.reservations.drop(pool)
        return head

    def _enter_head(self, pool: Pool) -> None:
        if pool not in self._entered and (head := self._head(pool)):
            self._entered.add(pool)
            tier, *rest = self.queue.rank(head)
            heappush(self._heap, ((tier, 0, *rest), next(self._order), pool))

    def _serve_head(self, pool: Pool) -> None:
        head = self._head(pool)
        if head is None:
            return
        bid = Bid(self, head, head=True)
        if placement := bid.place():
            claim = self.reservations.by_pool.get(pool)
            self._grant(bid, placement)
            self.reservations.drop(pool)
            self._enter_head(pool)
            if claim:
                self._reopen(claim)
            return
        if bid.capped:
            self.reservations.drop(pool)
        else:
            self._reserve(bid)
        if self.index.free_cores and self.state.parameters.policy is not Policy.FCFS:
            for line in self.queue.in_view(pool):
                self._enter_backfill(line)

    def _reopen(self, claim: Claim) -> None:
        """Those that a claim kept from reserving compete with the next of its pool, by rank."""
        for pool in (*self.queue.unpinned, *self.queue.pinned_to(claim.rooms)):
            if pool not in self.reservations.by_pool:
                self._enter_head(pool)

    def _reserve(self, bid: Bid) -> None:
        want, reservations = bid.want, self.reservations
        shape, pool = want.line.shape, want.line.pool
        licences = {name: count or max(shape.least, 1) for name, count in shape.licences}
        if not bid.licences_left(max(shape.least, 1)):
            reservations.hold(Claim(want, inf, {}, licences, []))
            return
        old = reservations.by_pool.get(pool)
        if old and old.rooms and reservations.is_current(old):
            return
        if pool.unreserved == (want, reservations.drops) or self._cannot_be_overtaken(want):
            return

        def allowed(node: Node) -> bool:
            claim = reservations.by_node.get(node.name)
            return bid.admits(node) and not (claim and bid.binds(claim))

        claim = reservations.search(want, allowed)
        if claim is None:
            pool.unreserved = (want, reservations.drops)
            return
        claim.licences = licences
        self.displace(bid, claim.rooms)
        reservations.hold(claim)
        if claim.victims:
            self._preempt(want, claim.victims)

    def _cannot_be_overtaken(self, want: Want) -> bool:
        """Any core that comes free will do for it, so a reservation would only add events."""
        shape = want.line.shape
        plain = shape.demand == ONE_CORE and shape.least <= 1 and not shape.require
        gentle = self.state.parameters.preemption is not Preemption.IMMEDIATE
        return plain and gentle and shape.grain is Unit.CORE and not shape.licences

    def displace(self, bid: Bid, nodes: Iterable[str]) -> None:
        """Drops the claims of others that the bid has outranked on these nodes."""
        for name in nodes:
            claim = self.reservations.by_node.get(name)
            if claim and claim.want is not bid.want and not bid.binds(claim):
                self.reservations.drop(claim.want.line.pool)
                self._enter_head(claim.want.line.pool)

    def _enter_backfill(self, line: Line) -> None:
        if found := self._backfiller(line):
            heappush(self._heap, (self._backfill_rank(found[0].want), next(self._order), line))

    def _backfill_rank(self, want: Want) -> tuple[object, ...]:
        tier, share, turn, key = self.queue.rank(want)
        shortest_first = self.state.parameters.policy is Policy.FAIR and not key.growth
        return tier, 1, share, turn, key.growth, want.limit_s if shortest_first else 0, key

    def _backfiller(self, line: Line) -> tuple[Bid, Placement] | None:
        """The best want of a line that can start now and delay no reservation."""
        if not line.by_user or not self._has_news(line):
            return None
        if self.state.parameters.policy is Policy.FAIR:
            wants = [each[0][2] for each in line.by_user.values()]
        else:
            wants = [entry[2] for each in line.by_user.values() for entry in each]
        line.shortest_s = min(want.limit_s for want in wants)
        too_long = None
        for want in sorted(filter(self.queue.is_within_cap, wants), key=self._backfill_rank):
            if too_long is None or want.limit_s < too_long:
                bid = Bid(self, want, head=False)
                if placement := bid.place():
                    return bid, placement
                too_long = want.limit_s
        return None

    def _has_news(self, line: Line) -> bool:
        """A quick no, for most lines in most passes."""
        shape = line.shape
        if cores_needed(shape) > self.index.free_cores:
            return False
        if not line.failed or line.shortest_s < line.failed[1]:
            return True
        news = self.index.freed_since(line.failed[0])
        if shape.local and not fit(shape, news, lambda node: node.free, self.state.nodes):
            news = []
        if not news:
            line.failed = (self.index.freed.tick, line.failed[1])
        return bool(news)
