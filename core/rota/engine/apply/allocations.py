"""What jobs hold and reserve."""

from rota.engine.room import EMPTY, Room, mask_of
from rota.engine.sizes import licences_held, units_in
from rota.engine.state import LiveJob, Reservation, Share, State
from rota.model.events import AllocationChanged, Reserved
from rota.model.specs import TaskKind
from rota.model.states import NodeState


def on_allocation_changed(state: State, event: AllocationChanged) -> None:
    job, node, touched = state.jobs[event.job], state.nodes[event.node], state.touched
    share = job.shares.get(node.name) or Share(job.id, node.name)
    old = share.room
    new = Room(
        mask_of(tuple(event.cores)),
        mask_of(tuple(event.gpus)),
        event.memory,
        event.resources or EMPTY.resources,
    )
    _count_licences(state, job, -1)
    share.room, share.phase = new, event.phase
    free = node.free + old - new
    # A node that restarted smaller does not get back the cores that it no longer has.
    node.free = free.with_units(free.cores & node.total.cores, free.gpus & node.total.gpus)
    if new.cores:
        job.shares[node.name] = node.shares[job.id] = share
    else:
        assert not share.slots and share.chore is None, event
        del job.shares[node.name], node.shares[job.id]
        if node.state is NodeState.DRAINING:
            touched.suspects[node.name] = None

    cores = new.cores.bit_count() - old.cores.bit_count()
    job.cores += cores
    units = units_in(new, node, job.size.unit) - units_in(old, node, job.size.unit)
    job.units += units
    held = state.holdings.get(job.owner, (0, 0))
    gpus = new.gpus.bit_count() - old.gpus.bit_count()
    state.holdings[job.owner] = (held[0] + cores, held[1] + gpus)
    _count_licences(state, job, 1)

    touched.job(job.id)
    touched.holders[job.owner] = None
    touched.nodes[node.name] = touched.nodes.get(node.name) or old.beyond(new) != EMPTY
    at_minimum = min(job.units, job.units - units) <= job.size.least
    if job.endless and (at_minimum or TaskKind.SERVICE in job.special):  # it may never leave
        touched.layout = True


def _count_licences(state: State, job: LiveJob, sign: int) -> None:
    if job.terms.licences:
        for name, count in licences_held(job).items():
            state.licences[name] = state.licences.get(name, 0) + sign * count


def on_reserved(state: State, event: Reserved) -> None:
    reservation = state.reservations.setdefault(event.job, Reservation(None, {}))
    reservation.start_time = event.start_time
    for node, cores in event.cores.items():
        if cores:
            reservation.cores[node] = tuple(cores)
        else:
            del reservation.cores[node]
    if not reservation.cores:
        del state.reservations[event.job]
