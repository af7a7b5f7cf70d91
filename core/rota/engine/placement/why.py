"""Why a job waits, worded from the placer's own view, and when it may start."""

from datetime import UTC, datetime
from itertools import islice
from math import inf

from rota.engine.placement.contest import Bid
from rota.engine.placement.fit import fit
from rota.engine.placement.forecast import capped_ahead, estimate
from rota.engine.placement.place import Placer
from rota.engine.placement.plan import Plan
from rota.engine.placement.queue import Want
from rota.engine.placement.shortage import licences_short, never_fits, shortage
from rota.engine.placement.timeline import capacity
from rota.engine.placement.wants import nodes_of
from rota.engine.room import EMPTY, Room
from rota.engine.state import LiveJob, Node, State
from rota.model.commands import Why
from rota.model.states import RUNNABLE, JobState, NodeState, Wait
from rota.model.units import plural


def explain(placer: Placer, job: LiveJob) -> Why:
    state, plan = placer.state, placer.plans.get(job.id)
    if job.state is JobState.CONFIGURING:
        return Why(f"is a draft; `rota job submit {job.id}` queues it")
    if job.state in (JobState.SUBMITTED, JobState.VALIDATING):
        return Why("waits for the submission filter")
    if plan is None or job.state not in RUNNABLE:
        return Why(f"is {job.state}" if not job.reason else f"is {job.state}: {job.reason}")
    if plan.gate is Wait.HELD and (until := job.terms.hold_until):
        return Why(f"is held until {until.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC", until)
    if plan.gate is Wait.PARENT:
        parents = [str(each) for each in job.terms.after_jobs if each in state.jobs]
        return Why(f"waits for job {', '.join(parents[:10])} to finish")
    if job.wait is Wait.ACTIVATION_FILTER:
        return Why("has its cores, and waits for the activation filter")
    if not plan.wants:
        return Why(_without_wants(plan))
    want = min(plan.wants.values(), key=lambda each: (each.parked, each.key))
    if job.state is JobState.RUNNING:
        cores = plural(job.cores, "core")
        return Why(f"is running on {cores}; its next task {_blocked(placer, want)}")
    start = min(
        estimate(placer, each) for each in plan.wants.values() if each.demand == want.demand
    )
    if start == inf:
        return Why(_blocked(placer, want))
    when = datetime.fromtimestamp(round(state.time + start - state.clock), UTC)
    return Why(_blocked(placer, want), when)


def _without_wants(plan: Plan) -> str:
    job = plan.job
    if plan.preparing:
        return "is running its prepare task"
    if job.open > job.active:
        limited = plan.backlog.demands()
        rest = f"for room within its max_{job.size.unit}s" if limited else "for their prerequisites"
        return f"is running, and its other tasks wait {rest}"
    return "is running"


def _blocked(placer: Placer, want: Want) -> str:
    state, where, shape = placer.state, want.line.where, want.line.shape
    bid = Bid(placer.contest, want, head=False)
    if not state.nodes:
        return "needs a node, and none has joined the cluster"
    if want.parked:
        return never_fits(state, where, shape) or _out_of_service(state, want)
    owner = want.job.owner
    cap = f"{owner} past max_cores_per_user, which is {state.parameters.max_cores_per_user}"
    if capped := capped_ahead(placer, want):
        behind = "" if capped.job is want.job else f"is behind job {capped.job.id}, which "
        return f"{behind}would take {cap}"
    if not bid.licences_left(max(shape.least, 1)):
        return licences_short(state, shape, state.licences) + _after(placer, want)

    def free(node: Node) -> Room:
        return node.free if bid.admits(node) else EMPTY

    found = fit(shape, nodes_of(state, where), free, state.nodes)
    if found is None:
        lack = shortage(state, where, shape, free, " free") + _after(placer, want)
        avoided = shape.demand and shape.demand.avoid
        return f"failed on {avoided}, so waits for another node: it {lack}" if avoided else lack
    if found.cores > placer.queue.allowance(owner):
        return f"would take {cap}"
    for name in found.rooms:
        if (claim := placer.reservations.by_node.get(name)) and bid.binds(claim):
            unlimited = claim.start < inf == want.limit_s
            hint = "; a time limit on the job could let it go first" if unlimited else ""
            return f"would fit on {name}, but that is reserved for job {claim.want.job.id}{hint}"
    return f"would fit{_after(placer, want)}"


def _after(placer: Placer, want: Want) -> str:
    claim = placer.reservations.by_pool.get(want.line.pool)
    head = claim.want if claim else placer.queue.head(want.line.pool)
    return f", and job {head.job.id} is ahead of it" if head and head.job is not want.job else ""


def _out_of_service(state: State, want: Want) -> str:
    where, shape = want.line.where, want.line.shape
    absent = [
        f"{node.name} is {_condition(node)}"
        for node in nodes_of(state, where)
        if not node.usable and node.state is not NodeState.REMOVED and where.admits(node)
    ]

    def in_service(node: Node) -> Room:
        return node.total if node.usable and where.admits(node) else EMPTY

    if fit(shape, nodes_of(state, where), in_service, state.nodes):
        nodes = (n for n in nodes_of(state, where) if capacity(state, n, want.key.tier) != n.total)
        jobs = {str(job): None for node in nodes for job in node.shares if state.jobs[job].endless}
        return f"needs cores that job {', '.join(islice(jobs, 5))} holds until it is canceled"
    more = f", and {len(absent) - 3} more" if len(absent) > 3 else ""
    return f"needs a node that takes no work now: {', '.join(absent[:3])}{more}"


def _condition(node: Node) -> str:
    if node.state is not NodeState.ONLINE:
        return node.state
    if not node.reachable:
        return "unreachable"
    return f"in trouble ({node.trouble})" if node.trouble else node.availability
