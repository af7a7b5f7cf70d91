"""The placer: follows what `apply` touched, and emits the events that give cores out and back."""

from math import inf

from rota.engine.accounts import why_declined
from rota.engine.alarms import Alarms
from rota.engine.placement import allocation, dispatch
from rota.engine.placement.backlog import Backlog
from rota.engine.placement.contest import Bid, Contest
from rota.engine.placement.fit import Placement, carve
from rota.engine.placement.holding import Holding
from rota.engine.placement.needs import cores_needed
from rota.engine.placement.node_index import NodeIndex
from rota.engine.placement.plan import Plan, gate_of
from rota.engine.placement.queue import Queue, Want
from rota.engine.placement.reservations import Reservations
from rota.engine.placement.shortage import never_fits
from rota.engine.placement.timeline import Release, attempts_of
from rota.engine.placement.wants import Wants, has_licences
from rota.engine.room import EMPTY, Room
from rota.engine.state import LiveJob, State
from rota.engine.stopping import grace_s, stop_attempts, stop_job
from rota.engine.turn import Turn
from rota.model.events import JobMoved, JobWaiting
from rota.model.parameters import Mode, Policy
from rota.model.specs import Unit
from rota.model.states import JobState, Phase, TaskState, Wait

_PLACED = (JobState.QUEUED, JobState.RUNNING, JobState.FINISHING, JobState.CANCELING)
_HOLD_CHECK_S = 10  # a hold is by the wall clock, which may jump


class Placer:
    def __init__(self, turn: Turn) -> None:
        state = self.state = turn.state
        self._turn = turn
        self.plans: dict[int, Plan] = {}
        self.alarms = Alarms[int]()
        self.filtered: dict[int, None] = {}  # jobs that wait for a filter program
        self.queue, self.index = Queue(state), NodeIndex(state)
        self.reservations = Reservations(state, self.index)
        self.wants = Wants(state, self.queue, self.reservations)
        self.contest = Contest(
            state, self.queue, self.index, self.reservations, self._grant, self._preempt
        )
        self._holding = Holding(turn, self.queue, self.reservations)
        self._wall_time = 0.0
        self._freed: dict[str, None] = {}
        _touch_all(state)

    def place(self, wall_time: float) -> None:
        touched = self.state.touched
        self._wall_time = wall_time
        looked_at: dict[int, None] = {}
        while touched.layout or touched.jobs or touched.nodes or self._pass_is_due():
            self._sync_nodes()
            if touched.layout:
                touched.layout = False
                self.wants.review_layout()
            jobs, touched.jobs = touched.jobs, {}
            looked_at.update(dict.fromkeys(jobs))
            # Jobs that hold nothing first, so that the others see whom they must yield to.
            plans = [plan for job, tasks in jobs.items() if (plan := self._plan(job, tasks))]
            holders = [plan for plan in plans if plan.job.shares]
            for plan in plans:
                if not plan.job.shares:
                    self._refresh(plan)
            for plan in holders:
                self._holding.tend(plan)
                self._refresh(plan)
            self._sync_nodes()
            self._run_contest()
        self._holding.send_ahead()
        self.queue.notice_holdings()
        for job in looked_at:
            if plan := self.plans.get(job):
                self._show_wait(plan)
        self._turn.emit_all(self.reservations.news())

    def _pass_is_due(self) -> bool:
        return bool(self.queue.changed or self._freed or self.reservations.released)

    def _run_contest(self) -> None:
        queue = self.queue
        freed = {**self._freed, **self.reservations.released}
        pools, queue.changed = queue.changed, {}
        self._freed.clear()
        self.reservations.released.clear()
        if freed:
            pools.update(queue.unpinned)
            # Under a cap on a user's cores, any node may matter to any pool.
            capped = self.state.parameters.max_cores_per_user
            pools.update(dict.fromkeys(queue.pinned_to(self.state.nodes if capped else freed)))
        if pools:
            self.contest.run(pools)

    def _sync_nodes(self) -> None:
        touched = self.state.touched
        nodes, touched.nodes = touched.nodes, {}
        for name, freed in nodes.items():
            node = self.state.nodes[name]
            self.index.update(node, freed)
            self.reservations.notice(node, freed)
            if freed:
                self._freed[name] = None
                self._holding.notice_room(node)

    def _plan(self, number: int, tasks: dict[int, None]) -> Plan | None:
        state = self.state
        job, plan = state.jobs.get(number), self.plans.get(number)
        if job and job.state in (JobState.SUBMITTED, JobState.VALIDATING):
            self.filtered[number] = None
        else:
            self.filtered.pop(number, None)
        if job is None or job.admin or job.state not in _PLACED:
            if plan:
                self.wants.withdraw(self.plans.pop(number))
            state.touched.shares.pop(number, None)
            self.alarms.set(number, inf)
            return None
        if plan is None:
            plan = self.plans[number] = Plan(job, Backlog(job))
        plan.backlog.add(tasks)
        if plan.preparing:  # a lost node takes its shares with it
            plan.preparing = {node: None for node in plan.preparing if node in job.shares}
        plan.gate = gate_of(state, job, self._wall_time)
        return plan

    def _refresh(self, plan: Plan) -> None:
        state, job = self.state, plan.job
        if not job.shares:
            state.touched.shares.pop(job.id, None)
            plan.idle, plan.preparing, plan.evicted = {}, {}, frozenset()
        alarm = self.wants.refresh(plan)
        if job.state is JobState.RUNNING:
            alarm = min(alarm, job.deadline)
        if plan.gate is Wait.HELD and job.terms.hold_until:
            left = job.terms.hold_until.timestamp() - self._wall_time
            alarm = min(alarm, state.clock + min(left + 0.001, _HOLD_CHECK_S))
        if plan.resumes > state.clock:
            alarm = min(alarm, plan.resumes)
        self.alarms.set(job.id, alarm)

    def _grant(self, bid: Bid, placement: Placement | None) -> None:
        want, turn = bid.want, self._turn
        plan, demand, shape = self.plans[want.job.id], want.demand, want.line.shape
        simple = shape.local and not (shape.least or shape.require or shape.licences)
        plan.where, quota = want.line.where, 1
        if demand and simple and shape.grain is Unit.CORE and not shape.single_node:
            limit_s = inf if bid.head and not self.reservations.by_node else want.limit_s
            quota = max(self.wants.lacking(plan, demand, self._quota(want), limit_s), 1)
        granted: list[str] = []
        while placement:
            rooms, parts = placement.rooms, list(placement.parts.values())
            if quota > 1:
                (name,) = rooms
                parts = self._carve_many(bid, name, quota)
                rooms = {name: sum(parts, EMPTY)}
            if allocation.grow(turn, plan, rooms) and demand:
                if demand.local:
                    dispatch.start(turn, plan, demand, next(iter(placement.parts)), parts)
                else:
                    dispatch.start_across(turn, plan, demand, placement.parts)
            granted += rooms
            quota -= len(parts)
            placement = bid.place() if quota > 0 and demand and simple else None
        self.contest.displace(bid, granted)
        self.queue.serve(plan.job.owner)
        self._holding.welcome(plan, granted)
        self._refresh(plan)
        self._sync_nodes()

    def _quota(self, want: Want) -> int:
        """How many tasks a want may start before the ranks are compared again."""
        queue, job, free = self.queue, want.job, self.index.free_cores
        alone = len(queue.queued) == 1
        limited = want.line.shape.most != inf or queue.allowance(job.owner) != inf
        if limited or self._is_gated(job):
            return 1
        if alone and queue.queued[job.owner] == 1:
            return free
        if not want.key.growth and self.state.parameters.policy is Policy.FAIR:
            return 1
        if alone and self.state.parameters.scheduling_mode is Mode.QUEUED:
            return free
        if want.demand and (want.demand.part.gpus or want.demand.part.resources):
            return 1
        return max(free // (16 * cores_needed(want.line.shape)), 1)

    def _is_gated(self, job: LiveJob) -> bool:
        return job.state is JobState.QUEUED and bool(self.state.parameters.activation_filter)

    def _carve_many(self, bid: Bid, name: str, most: int) -> list[Room]:
        node, demand = self.state.nodes[name], bid.want.demand
        assert demand is not None
        room, prefer, parts = bid.offer(node), bid.prefer(node), list[Room]()
        while len(parts) < most and (part := carve(demand.part, room, node, prefer)):
            parts.append(part)
            room -= part
        return parts

    def _preempt(self, want: Want, victims: list[Release]) -> None:
        reason = f"preempted by job {want.job.id}, of higher priority"
        for victim in victims:
            plan = self.plans[victim.share.job]
            job, attempts = plan.job, attempts_of(victim)
            if victim.slot is None:
                nodes = job.shares if job.size.least else [victim.share.node]
                plan.evicted |= frozenset(nodes)
                for node in nodes:
                    self.state.touched.share(job.id, node)
                    slots = job.shares[node].slots.values()
                    attempts += (each for slot in slots for each in slot.attempts.values())
            stops = stop_attempts(attempts, TaskState.QUEUED, reason, grace_s(self.state))
            self._turn.emit_all(list(stops))

    def _show_wait(self, plan: Plan) -> None:
        state, job, turn = self.state, plan.job, self._turn
        if job.state is JobState.RUNNING and not job.shares and (job.open or job.endless):
            turn.emit(JobMoved(job.id, job.state, JobState.QUEUED))
        if job.state is not JobState.QUEUED:
            return
        wait, wants = plan.gate, plan.wants.values()
        if any(job.shares[node].phase is Phase.NODE_PREP_PENDING for node in plan.preparing):
            wait = Wait.ACTIVATION_FILTER
            self.filtered[job.id] = None
        elif job.terms.licences and wants and not self._has_licences(next(iter(wants))):
            wait = Wait.LICENCES
        elif wants and all(want.parked for want in wants):
            wait = Wait.NO_NODE
            if job.unprepared:
                reason = f"its prepare task failed on {', '.join(job.unprepared[:5])}"
                turn.emit_all(stop_job(state, job, JobState.FAILED, reason))
                return
            if job.declined and any(never_fits(state, w.line.where, w.line.shape) for w in wants):
                turn.emit_all(stop_job(state, job, JobState.FAILED, why_declined(job)))
                return
        if wait != job.wait:
            turn.emit(JobWaiting(job.id, wait))

    def _has_licences(self, want: Want) -> bool:
        shape = want.line.shape
        return has_licences(self.state, shape, max(shape.least, 1), self.state.licences)


def _touch_all(state: State) -> None:
    touched = state.touched
    touched.layout = True
    touched.nodes = dict.fromkeys(state.nodes, True)
    for job in state.jobs.values():
        if not job.state.ended:
            touched.job(job.id).update(dict.fromkeys(job.tasks))
            for node in job.shares:
                touched.share(job.id, node)
