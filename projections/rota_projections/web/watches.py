"""Long polls as server-sent events.

Each event is one reply, and its id is the parameters that ask for what follows it. So a stream
resumes from `Last-Event-ID` without gap or repeat, on any web service, after any restart.
"""

from collections.abc import AsyncIterator, Callable
from typing import Any, cast, get_origin
from urllib.parse import urlencode

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from rota.client.channel import relay
from rota.client.polling import Watch
from rota.model.errors import RotaError
from rota.model.requests import Query, Reply, refusal, result_type
from rota.model.states import JobState
from rota.model.views import EventPage, Feed, JobView
from rota_projections.web.callers import Callers
from rota_projections.web.tokens import Login


class _Step(Struct, frozen=True):
    """What a stream must know of a reply."""

    following: dict[str, Any]
    rows: int
    done: bool


class _Result(Struct):
    """The fields of any watch's result that say how to go on."""

    rows: list[Raw] = []
    cursor: str = ""
    done: bool = False
    position: int = 0
    skip: int = 0
    state: JobState = JobState.QUEUED


_STEPS: dict[Any, Callable[[int, _Result], _Step]] = {
    Feed: lambda _, feed: _Step({"cursor": feed.cursor}, len(feed.rows), feed.done),
    EventPage: lambda _, page: _Step(
        {"after": page.position, "skip": page.skip}, len(page.rows), False
    ),
    JobView: lambda position, job: _Step({"after": position}, 1, job.state.ended),
}
_DECODER = msgspec.json.Decoder(cast(Any, Reply)[_Result])


def is_watch(kind: Any) -> bool:
    return "wait_s" in kind.__struct_fields__ and _result_kind(kind) in _STEPS


def _result_kind(kind: type) -> Any:
    return get_origin(result_type(kind)) or result_type(kind)


async def open_stream(callers: Callers, login: Login, query: Query[Any]) -> AsyncIterator[bytes]:
    """The first poll does not wait, so that a refusal can still be an HTTP status."""
    async with callers.channel(login) as channel:
        first = await relay(channel, replace(query, wait_s=0))
    return _events(callers, login, query, first)


async def _events(
    callers: Callers, login: Login, query: Query[Any], answer: bytes
) -> AsyncIterator[bytes]:
    step_of, watch = _STEPS[_result_kind(type(query))], Watch("the stream")
    while True:
        reply = _DECODER.decode(answer)
        step = step_of(reply.position, reply.result)
        yield b"id: %s\ndata: %s\n\n" % (urlencode(step.following).encode(), answer)
        if step.done:
            yield b"event: done\ndata: {}\n\n"
            return
        await watch.rest(step.rows)
        query = replace(
            query, wait_s=watch.next_wait_s(), min_position=reply.position, **step.following
        )
        try:
            async with callers.channel(login) as channel:
                answer = await relay(channel, query)
        except RotaError as error:
            yield b"event: refusal\ndata: %s\n\n" % msgspec.json.encode(refusal(error))
            return
