"""Nodes, what jobs hold and reserve on them, and the standing that this gives each core."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import groupby
from operator import add, sub

from rota.model.events import (
    AllocationChanged,
    NodeAdded,
    NodeDescribed,
    NodeGrouped,
    NodeHealthChanged,
    NodeMoved,
    Reserved,
)
from rota.model.node_views import CoreState
from rota.model.states import NodeState, Phase
from rota_projections.fold.ledger import Allocation, Floor, Ledger
from rota_projections.fold.meters import meter_of
from rota_projections.store.rows import Load, NodeRow, Standing
from rota_projections.store.tables import pack

_HELD = {
    Phase.NODE_PREP_PENDING: CoreState.JOB_SCHEDULED,
    Phase.NODE_PREP_RUNNING: CoreState.JOB_SCHEDULED,
    Phase.JOB_BODY: CoreState.READY_FOR_TASK,
    Phase.NODE_RELEASE_RUNNING: CoreState.CLOSE_JOB,
}
_NOTHING = Allocation((), Load(), Phase.JOB_BODY)


def on_node_added(ledger: Ledger, event: NodeAdded) -> None:
    if event.node not in ledger.nodes:
        ledger.add_node(Floor(NodeRow(event.id, event.node, 0, state=NodeState.REMOVED)))
    with _changing(ledger, event.node) as floor:
        floor.row = NodeRow(event.id, event.node, ledger.time, hardware=floor.row.hardware)


def on_node_described(ledger: Ledger, event: NodeDescribed) -> None:
    with _changing(ledger, event.node) as floor:
        floor.row.hardware = event.hardware


def on_node_moved(ledger: Ledger, event: NodeMoved) -> None:
    with _changing(ledger, event.node) as floor:
        row = floor.row
        row.previous_state, row.state = event.old, event.new
        drained = event.old is NodeState.DRAINING and event.new is NodeState.OFFLINE
        row.reason = event.reason or (row.reason if drained else "")
        row.forced = event.forced or (row.forced and drained)
        if event.new is NodeState.ONLINE:
            row.online_time = ledger.time
        elif event.new is NodeState.OFFLINE:
            row.offline_time = ledger.time


def on_node_health_changed(ledger: Ledger, event: NodeHealthChanged) -> None:
    with _changing(ledger, event.node) as floor:
        row = floor.row
        row.reachable, row.availability = event.reachable, event.availability
        row.trouble = event.trouble


def on_node_grouped(ledger: Ledger, event: NodeGrouped) -> None:
    with _changing(ledger, event.node) as floor:
        floor.row.groups = event.groups


def on_allocation_changed(ledger: Ledger, event: AllocationChanged) -> None:
    floor, job_id, now = _floor(ledger, event.node), event.job, ledger.position
    old = floor.allocations.pop(job_id, _NOTHING)
    new = Allocation(
        event.cores, Load(len(event.cores), len(event.gpus), event.memory), event.phase
    )
    if event.cores:
        floor.allocations[job_id] = new
    _count(ledger, floor, sub)
    load = floor.load
    load.cores += new.load.cores - old.load.cores
    load.gpus += new.load.gpus - old.load.gpus
    load.memory += new.load.memory - old.load.memory
    _count(ledger, floor, add)
    job = ledger.job(job_id).row
    job.cores += new.load.cores - old.load.cores
    meter_of(ledger, job).cores += new.load.cores - old.load.cores
    ledger.tables.loads.add((floor.row.id, now, pack(load)))
    ledger.tables.allocations.add((job_id, floor.row.id, now, new.load.cores))

    _restate(ledger, floor, set(old.cores).difference(new.cores), None)
    gained = set(new.cores).difference(old.cores) if new.phase is old.phase else new.cores
    if gained:
        _restate(ledger, floor, gained, job_id)


def on_reserved(ledger: Ledger, event: Reserved) -> None:
    ledger.job(event.job).row.reserve_time = event.start_time
    for name, cores in event.cores.items():
        floor = _floor(ledger, name)
        before = floor.reservations.pop(event.job, ())
        if cores:
            floor.reservations[event.job] = cores
        _restate_in_place(ledger, floor, set(before).symmetric_difference(cores))


def _floor(ledger: Ledger, name: str) -> Floor:
    ledger.unsaved_floors.add(name)
    return ledger.node(name).floor


@contextmanager
def _changing(ledger: Ledger, name: str) -> Iterator[Floor]:
    floor = _floor(ledger, name)
    _count(ledger, floor, sub)
    yield floor
    _count(ledger, floor, add)
    floor.row.changed = ledger.position
    ledger.tables.node_versions.write((floor.row.id,), ledger.position, floor.row)
    _restate_in_place(ledger, floor, range(floor.row.hardware.cores))


def _count(ledger: Ledger, floor: Floor, change: Callable[[int, int], int]) -> None:
    """Adds the node to the cluster's counters, or takes it out."""
    row = floor.row
    if row.state is not NodeState.REMOVED:
        shares = _shares(row.state, row.reachable, row.hardware.cores, floor.load.cores)
        ledger.totals.nodes = list(map(change, ledger.totals.nodes, shares))


@lru_cache(maxsize=4096)
def _shares(state: NodeState, reachable: bool, cores: int, held: int) -> tuple[int, ...]:
    """What a node counts for, in the order of the fields of `ClusterCounters`."""
    busy = min(held, cores)
    pending = state is NodeState.PENDING
    silent = not (reachable or pending)
    present = not (pending or silent)
    ready = present and state is NodeState.ONLINE
    paused = present and state is NodeState.PAUSED
    return (
        *(1, ready, ready and not busy, paused, present and not (ready or paused), pending, silent),
        *(cores, busy * present, (cores - busy) * ready, (cores - busy) * (present and not ready)),
        *(cores * pending, cores * silent),
    )


def _restate_in_place(ledger: Ledger, floor: Floor, cores: Iterable[int]) -> None:
    def holder(core: int) -> int | None:
        standing = floor.standings.get(core)
        return standing.job if standing else None

    for job, held in groupby(cores, holder):
        _restate(ledger, floor, held, job)


def _restate(ledger: Ledger, floor: Floor, cores: Iterable[int], job: int | None) -> None:
    """Gives these cores their standing, now that `job` holds them or nobody does."""
    now, time = ledger.position, ledger.time
    phase = None if job is None else floor.allocations[job].phase
    takes_work = floor.row.takes_work
    for core in cores:
        reserver = None
        if floor.reservations:
            reserver = next((each for each, at in floor.reservations.items() if core in at), None)
        if phase:
            state = _HELD[phase]
        elif not takes_work:
            state = CoreState.OFFLINE
        else:
            state = CoreState.SCHEDULED_RESERVE if reserver else CoreState.IDLE
        old = floor.standings.get(core)
        new = Standing(now, state, None, now, time, job, phase, now, job and time, reserver)
        if old:
            if old.state is state:
                if (old.job, old.phase, old.reserver) == (job, phase, reserver):
                    continue
                new.previous, new.since, new.time = old.previous, old.since, old.time
            else:
                new.previous = old.state
            if old.job == job:
                new.job_since, new.job_time = old.job_since, old.job_time
        floor.standings[core] = new
        ledger.tables.standings.put((floor.row.id, core, now), pack(new))
