"""Every core's state and job, in a few bytes for each node."""

from itertools import groupby

from msgspec import Raw

from rota.model.chart_views import CoreRun, NodeMap
from rota.model.queries import ListNodes, MapCores
from rota.model.states import NodeState
from rota.model.views import Page
from rota_projections.read.moment import Moment
from rota_projections.read.nodes import core_states, list_nodes
from rota_projections.read.pages import Place
from rota_projections.store.rows import NodeRow


def map_cores(moment: Moment, query: MapCores, start: Place) -> Page[Raw]:
    states = tuple(NodeState) if query.since else ()
    return list_nodes(moment, ListNodes(states, limit=query.limit, since=query.since), start, _map)


def _map(moment: Moment, row: NodeRow) -> NodeMap:
    cores = ((state, each.job or each.reserver) for state, each in core_states(moment, row))
    runs = [CoreRun(len(list(same)), *use) for use, same in groupby(cores)]
    return NodeMap(row.id, row.name, row.state, row.reachable, row.reason or row.trouble, runs)
