"""History from an archive's folder, with no cluster. Whoever can read its files may see it all."""

from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec.structs import replace

from rota.model.queries import Events
from rota.model.states import Role
from rota.model.views import EventPage, EventView
from rota_projections.fold.ledger import Ledger
from rota_projections.read.cluster import check_user
from rota_projections.read.events import list_events
from rota_projections.read.moment import Moment, position_at
from rota_projections.read.nodes import find_node
from rota_projections.read.pages import encode


def history(ledger: Ledger, query: Events, at: int | datetime | None) -> Iterator[list[EventView]]:
    position = position_at(ledger, at) if isinstance(at, datetime) else at
    moment = Moment(ledger, "")
    moment.role = Role.AUDITOR
    if query.job_id:  # a slip of the keys must not pass for an empty history
        moment.job(query.job_id)
    if query.node:
        find_node(moment, query.node)
    if query.user:
        check_user(moment, query.user)
    while True:
        page = msgspec.json.decode(encode(list_events(moment, query)), type=EventPage)
        yield [row for row in page.rows if position is None or row.position <= position]
        if not page.more or (position is not None and page.position >= position):
            return
        query = replace(query, after=page.position, skip=page.skip)
