"""Nodes. A core's state is that of the earliest attempt on it, else its standing."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from uuid import NAMESPACE_OID, uuid5

from msgspec import Raw

from rota.model.errors import NotFound, suggestion
from rota.model.node_views import CoreState, NodeView
from rota.model.queries import GetNode, ListNodes
from rota.model.states import NodeState, TaskState
from rota.model.views import Page
from rota_projections.fold.ledger import LiveNode
from rota_projections.read.attempts import last_on_core, live_on_node
from rota_projections.read.moment import Moment, when
from rota_projections.read.pages import Place, page
from rota_projections.store.rows import Attempt, Load, NodeRow, Standing
from rota_projections.store.schema import PART_BITS

_CORES_PER_PAGE = 20_000  # bounds how long a page keeps others waiting
_TASK_STATES = {
    TaskState.DISPATCHING: CoreState.TASK_DISPATCHED,
    TaskState.RUNNING: CoreState.TASK_RUNNING,
    TaskState.FINISHING: CoreState.CLOSE_TASK,
    TaskState.CANCELING: CoreState.CLOSE_TASK_DISPATCHED,
}


def node_row(moment: Moment, node: LiveNode) -> NodeRow | None:
    row = node.floor.row
    if row.changed <= moment.position:
        return row
    return moment.tables.node_versions.at((node.id,), moment.position)


def find_node(moment: Moment, name: str) -> NodeRow:
    nodes = moment.ledger.nodes
    if name not in nodes:
        raise NotFound(f"there is no node {name}{suggestion(name, nodes)}")
    if row := node_row(moment, nodes[name]):
        return row
    raise moment.missing(f"node {name}")


def node_rows(moment: Moment, first_id: int) -> Iterator[NodeRow]:
    nodes = (node for node in moment.ledger.nodes.values() if node.id >= first_id)
    return filter(None, (node_row(moment, node) for node in nodes))


def standings(moment: Moment, row: NodeRow) -> list[Standing]:
    """Of each core."""
    present, position = moment.ledger.nodes[row.name].floor.standings, moment.position
    found = [present[core] for core in range(row.hardware.cores)]
    for core, standing in enumerate(found if moment.is_past else ()):
        if standing.changed > position:
            found[core] = moment.tables.standings.at((row.id, core), position) or standing
    return found


def occupants(moment: Moment, row: NodeRow) -> dict[int, Attempt]:
    """The attempt on each core that has one. Others may wait behind it."""
    found: dict[int, Attempt] = {}
    for attempt in reversed(live_on_node(moment, moment.ledger.nodes[row.name])):
        cores = attempt.cores if attempt.node == row.name else attempt.cores_by_node()[row.name]
        for core in cores:
            found[core] = attempt
    return found


def core_phases(
    moment: Moment, row: NodeRow, core: int, standing: Standing, attempt: Attempt
) -> list[tuple[int, CoreState]]:
    """The states that an attempt has given a core so far, in order, each with its position."""
    phases = [(at, _TASK_STATES[state]) for at, state in attempt.phases(moment.position)]
    if attempt.node != row.name:
        earlier = Moment(moment.ledger, moment.caller, attempt.dispatched)
        used = last_on_core(earlier, moment.ledger.nodes[row.name], core, standing.job_since)
        phases[0] = phases[0][0], CoreState.TASK_SCHEDULED if used else CoreState.JOB_TASK_SCHEDULED
    elif 0 < attempt.exited <= moment.position:
        phases = [phase for phase in phases if phase[0] <= attempt.exited]
        phases.append((attempt.exited, CoreState.TASK_CLOSED))
    return phases


def core_states(moment: Moment, row: NodeRow) -> Iterator[tuple[CoreState, Standing]]:
    busy = occupants(moment, row)
    for core, standing in enumerate(standings(moment, row)):
        if core in busy:
            yield core_phases(moment, row, core, standing, busy[core])[-1][1], standing
        else:
            yield standing.state, standing


def last_ping(moment: Moment, row: NodeRow) -> datetime | None:
    return when(moment.ledger.pings.get(row.name)) if moment.live else None


def get_node(moment: Moment, query: GetNode) -> NodeView:
    return _view(moment, find_node(moment, query.node))


def list_nodes(
    moment: Moment,
    query: ListNodes,
    start: Place,
    view: Callable[[Moment, NodeRow], object] | None = None,
) -> Page[Raw]:
    states = query.states or [state for state in NodeState if state is not NodeState.REMOVED]
    rows: list[NodeRow] = []
    limit, cores = query.limit, 0
    for row in node_rows(moment, start[0]):
        grouped = query.group is None or query.group in _groups(row)
        if row.state in states and grouped and _has_changed(moment, row, query.since):
            rows.append(row)
            if cores >= _CORES_PER_PAGE or len(rows) > limit:
                limit = len(rows) - 1
                break
            cores += row.hardware.cores
    return page(moment, (((row.id, 0, 0), (view or _view)(moment, row)) for row in rows), limit)


def _has_changed(moment: Moment, row: NodeRow, since: int | None) -> bool:
    if not since:
        return True
    topic = moment.ledger.nodes[row.name].topic
    period = ((min(since, moment.position) + 1) << PART_BITS, (moment.position + 1) << PART_BITS)
    condition = "topic = ? AND history >= ? AND history < ?"
    return moment.tables.mentions.first("1", condition, topic, *period) is not None


def _groups(row: NodeRow) -> list[str]:
    return sorted({*row.groups, *row.hardware.groups})


def _view(moment: Moment, row: NodeRow) -> NodeView:
    hardware = row.hardware
    load = moment.ledger.nodes[row.name].floor.load
    if moment.is_past:
        load = moment.tables.loads.at((row.id,), moment.position) or Load()
    counts = Counter(state for state, _ in core_states(moment, row))
    return NodeView(
        id=row.id,
        name=row.name,
        guid=str(uuid5(NAMESPACE_OID, f"{row.name} {row.added_time}")),
        sid=hardware.machine_id,
        state=row.state,
        previous_state=row.previous_state,
        reason=row.reason or row.trouble,
        reachable=row.reachable,
        availability=row.availability,
        move_to_offline=row.state is NodeState.DRAINING,
        is_forced_offline=row.forced and row.state in (NodeState.DRAINING, NodeState.OFFLINE),
        online_time=when(row.online_time),
        offline_time=when(row.offline_time),
        last_ping_time=last_ping(moment, row),
        num_cores=hardware.cores,
        num_sockets=len(hardware.sockets),
        num_gpus=len(hardware.gpus),
        gpu_info=hardware.gpus,
        cpu_speed=hardware.cpu_speed_mhz,
        memory_size=hardware.memory,
        resources=hardware.resources,
        affinity=hardware.pins_tasks,
        node_groups=_groups(row),
        job_type=hardware.job_types,
        os_distrib=hardware.os,
        dns_suffix=hardware.dns_suffix,
        networks_info=hardware.networks,
        location=hardware.location,
        cloud=hardware.cloud,
        allocated_cores=load.cores,
        allocated_gpus=load.gpus,
        allocated_memory=load.memory,
        **{f"{state}_resource_count": counts[state] for state in CoreState},
    )
