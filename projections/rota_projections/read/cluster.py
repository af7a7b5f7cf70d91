"""The cluster as a whole: its counters and settings."""

from rota.model.errors import NotFound, suggestion
from rota.model.node_views import ClusterCounters, Identity, Status, UserView
from rota.model.parameters import Parameters
from rota.model.queries import GetIdentity, GetParameters, GetStatus, GetUsers, GetVariables
from rota_projections.fold.ledger import unpack_totals
from rota_projections.read.moment import Moment
from rota_projections.store.rows import CODES, Totals

_GROUPS = (  # in the order of ClusterCounters
    ("configuring",),
    ("submitted", "validating", "queued"),
    ("dispatching", "running", "finishing", "canceling"),
    ("finished",),
    ("failed",),
    ("canceled",),
)


def get_status(moment: Moment, query: GetStatus) -> Status:
    totals = moment.ledger.totals
    if moment.is_past:
        row = moment.tables.records.first("totals", "id = ?", moment.position)
        totals = unpack_totals(row[0]) if row else Totals()
    return Status(get_parameters(moment).cluster_name, moment.position, cluster_counters(totals))


def cluster_counters(totals: Totals) -> ClusterCounters:
    return ClusterCounters(*_grouped(totals.jobs), *_grouped(totals.tasks), *totals.nodes)


def _grouped(counts: list[int]) -> list[int]:
    return [sum(counts), *(sum(counts[CODES[state]] for state in group) for group in _GROUPS)]


def get_identity(moment: Moment, query: GetIdentity) -> Identity:
    return Identity(moment.caller, moment.role)


def get_users(moment: Moment, query: GetUsers) -> list[UserView]:
    table = moment.tables.roles
    rows = table.select("name, data, max(since)", "since <= ? GROUP BY name", moment.position)
    return [UserView(name, role) for name, data, _ in rows if (role := table.unpack(data))]


def check_user(moment: Moment, name: str) -> None:
    """Refuses a name that is no user's and never did anything, as a slip of the keys."""
    users = moment.ledger.settings.roles
    if name not in users and not moment.tables.mentions.first("1", "topic = ?", name):
        raise NotFound(f"there is no user {name}{suggestion(name, users)}")


def get_parameters(moment: Moment, query: GetParameters | None = None) -> Parameters:
    if moment.is_past:
        return moment.tables.parameters.at((0,), moment.position) or Parameters()
    return moment.ledger.settings.parameters


def get_variables(moment: Moment, query: GetVariables) -> dict[str, str]:
    table = moment.tables.variables
    rows = table.select("name, data, max(since)", "since <= ? GROUP BY name", moment.position)
    return {name: value for name, data, _ in rows if (value := table.unpack(data)) is not None}
