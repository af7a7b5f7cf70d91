"""The audit: history in order, filtered through the index of what each row of it mentions."""

from collections.abc import Iterator
from functools import lru_cache
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import get_args

import msgspec
from msgspec import Raw

from rota.model import events, limits
from rota.model.errors import Invalid, quoted, suggestion
from rota.model.events import Event
from rota.model.ids import TaskId
from rota.model.queries import Events
from rota.model.records import node_actor
from rota.model.states import Role
from rota.model.views import EventPage
from rota_projections.fold.history import stored_topic
from rota_projections.fold.ledger import Topic
from rota_projections.read.moment import Moment, position_at, record_at, when
from rota_projections.read.pages import encode
from rota_projections.read.specs import Specs, bounds
from rota_projections.read.stories import event_view
from rota_projections.store.rows import Happening, Instance
from rota_projections.store.schema import EVENTS_PER_ROW, PART_BITS

_TYPES = {kind.__struct_config__.tag: kind for kind in get_args(Event)}
# A page takes no further record once it has passed either, so that it keeps nobody waiting.
_ENOUGH_SIFTED = 3000
_ENOUGH_BYTES = 256 * 1024
_ENOUGH_AT_FIRST = 16 * 1024  # a screenful or two, so a history of any length opens at once

_PERSONAL = (
    *(events.SecretSet, events.SecretsDeleted, events.AccountGranted, events.AccountRevoked),
    *(events.TokenAdded, events.KeyAdded, events.KeysRevoked, events.CommandRefused),
)
"""For the user whom they concern, admins and auditors."""

# One by one: a row can hold thousands of dispatches, and a page may want only the first few.
_split = msgspec.msgpack.Decoder(list[Raw]).decode
_unpack = msgspec.msgpack.Decoder(Happening).decode


def topics(query: Events) -> list[Topic]:
    """Each record with a match mentions one of these. There are none if any record may have one."""
    job_id = query.job_id if query.task_id is None else TaskId.parse(query.task_id).job
    narrowest = job_id or (query.node and node_actor(query.node)) or query.user
    return [narrowest] if narrowest else list(_kinds(query))


def _kinds(query: Events) -> set[type]:
    for name in query.types:
        if name not in _TYPES:
            raise Invalid(f"there is no type of event {quoted(name)}{suggestion(name, _TYPES)}")
    return {_TYPES[name] for name in query.types}


def list_events(moment: Moment, query: Events) -> EventPage:
    ledger = moment.ledger
    after, last = min(query.after, moment.position), moment.position
    if query.since:
        after = max(after, position_at(ledger, query.since, inclusive=False))
    if query.until:
        last = position_at(ledger, query.until)
    skip = min(query.skip, EVENTS_PER_ROW << PART_BITS) if after == query.after else 0
    specs_of = lru_cache(16)(lambda job_id: Specs(moment, moment.job(job_id)))
    matches = _Filter(moment, query).matches

    rows: list[Raw] = []
    size = sifted = 0
    enough = _ENOUGH_BYTES if query.after else _ENOUGH_AT_FIRST

    def cut(position: int, skip: int = 0) -> EventPage:
        return EventPage(rows, position - 1, True, skip)  # type: ignore[arg-type]

    history = _history(moment, topics(query), after, skip, last)
    for position, happenings in groupby(history, itemgetter(0)):
        if len(rows) >= query.limit or sifted >= _ENOUGH_SIFTED or size >= enough:
            return cut(position)
        whole, time = len(rows), when(record_at(ledger, position)[1])
        for _, number, happening in happenings:
            sifted += 1
            if matches(happening):
                row = encode(event_view(position, time, happening, specs_of))
                size += len(row)
                if rows and (size > 2 * enough or len(rows) == limits.PAGE_ROWS):
                    del rows[whole or len(rows) :]
                    return cut(position, 0 if whole else number)
                rows.append(Raw(row))
    return EventPage(rows, moment.position, False)  # type: ignore[arg-type]


def _history(
    moment: Moment, topics: list[Topic], after: int, skip: int, last: int
) -> Iterator[tuple[int, int, Happening]]:
    """Events with their positions, and their numbers within their records."""
    tables = moment.tables
    extent = (((after + 1) << PART_BITS) + skip // EVENTS_PER_ROW, (last + 1) << PART_BITS)
    mentioned = "topic = ? AND history >= ? AND history < ? ORDER BY history"
    ids = [tables.mentions.select("history", mentioned, stored_topic(t), *extent) for t in topics]
    ids = ids or [tables.history.select("id", "id >= ? AND id < ? ORDER BY id", *extent)]
    for (row,), _ in groupby(merge(*ids)):
        position, part = divmod(row, 1 << PART_BITS)
        (data,) = tables.history.first("data", "id = ?", row)
        for number, packed in enumerate(_split(data), part * EVENTS_PER_ROW):
            if position > after + 1 or number >= skip:
                yield position, number, _unpack(packed)


class _Filter:
    def __init__(self, moment: Moment, query: Events) -> None:
        self._query = query
        self._stranger = moment.caller if moment.role is Role.USER else None
        self._kinds = _kinds(query)
        self._job_id = query.job_id
        self._instances = None
        if query.task_id is not None:
            self._job_id = query.job_id or TaskId.parse(query.task_id).job
            self._instances = bounds(Specs(moment, moment.job(self._job_id)), query.task_id)

    def matches(self, happening: Happening) -> bool:
        event, query = happening.event, self._query
        return (
            (self._job_id is None or _names_job(event, self._job_id))
            and (not self._kinds or type(event) in self._kinds)
            and query.user in (None, happening.actor)
            and (query.node is None or _names_node(event, query.node))
            and (self._instances is None or _covers(happening, *self._instances))
            and not (self._stranger and _is_hidden(happening, self._stranger))
        )


def _is_hidden(happening: Happening, user: str) -> bool:
    event = happening.event
    return isinstance(event, _PERSONAL) and user != getattr(event, "user", happening.actor)


def _names_job(event: Event, job_id: int) -> bool:
    return getattr(event, "job", None) == job_id or job_id in getattr(event, "jobs", ())


def _names_node(event: Event, name: str) -> bool:
    if isinstance(event, events.Reserved):
        return name in event.cores
    named = (getattr(event, "node", None), getattr(event, "host_node", None))
    return name in named or any(seat.node == name for seat in getattr(event, "others", ()))


def _covers(happening: Happening, low: Instance, high: Instance) -> bool:
    """An event that names a task and none of its instances is about them all."""
    task, first, last = low[0], low[1], high[1]
    match event := happening.event:
        case events.TasksAdded() if happening.sizes:
            return event.first <= task < event.first + happening.sizes[0]
        case events.TasksModified():
            return task in event.tasks
        case events.TasksMoved():
            spans = event.tasks.get(task, ())
        case _ if getattr(event, "task", None) != task:
            return False
        case events.AttemptsDispatched():
            spans = [(each.ordinal, each.ordinal + each.count - 1) for each in event.attempts]
        case _:
            spans = [(ordinal, ordinal) for ordinal in getattr(event, "ordinals", [first])]
    return any(start <= last and first <= end for start, end in spans)
