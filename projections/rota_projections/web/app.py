"""The routes: one for each type of request, a few for signing in, and the dashboard's files."""

from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from msgspec import Struct
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from rota.client.channel import relay
from rota.model.errors import NotFound, RotaError, quoted, suggestion
from rota_projections.web import openapi
from rota_projections.web.callers import Callers
from rota_projections.web.guard import Guard
from rota_projections.web.reading import from_body, from_parameters
from rota_projections.web.refusals import JSON, MethodNotAllowed, Unauthorized, refuse
from rota_projections.web.tickets import Tickets
from rota_projections.web.tokens import SealKey
from rota_projections.web.watches import is_watch, open_stream

_Handler = Callable[[Request, Any], Awaitable[Response]]


class _SignIn(Struct, frozen=True):
    ticket: str


def make_app(callers: Callers, key: SealKey, tickets: Tickets) -> ASGIApp:
    files = StaticFiles(directory=Path(__file__).with_name("static"), html=True)
    api = Route("/api/{name:path}", _Api(callers, key, tickets))
    return Guard(Starlette(routes=[api, Mount("/", files)]))


class _Api:
    def __init__(self, callers: Callers, key: SealKey, tickets: Tickets) -> None:
        self._callers = callers
        self._key = key
        self._tickets = tickets
        self._routes: dict[str, tuple[str, _Handler, Any]] = {
            "openapi.json": ("GET", self._document, None),
            "session/key": ("GET", self._public_key, None),
            "session/ticket": ("POST", self._issue_ticket, None),
            "session/token": ("POST", self._redeem_ticket, _SignIn),
        }
        for name, kind in openapi.KINDS.items():
            if openapi.is_posted(kind):
                self._routes[name] = "POST", self._command, kind
            else:
                self._routes[name] = "GET", self._query, kind
            if is_watch(kind):
                self._routes[f"{name}/stream"] = "GET", self._stream, kind

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._respond(Request(scope, receive))
        except RotaError as error:
            response = refuse(error)
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name not in self._routes:
            raise NotFound(f"there is no request {quoted(name)}{suggestion(name, self._routes)}")
        method, handler, kind = self._routes[name]
        if request.method == method:
            return await handler(request, kind)
        response = refuse(MethodNotAllowed(f"{name} takes {method}"))
        response.headers["allow"] = method
        return response

    async def _query(self, request: Request, kind: Any) -> Response:
        login = self._key.open(_token(request))
        query = from_parameters(kind, request.query_params.multi_items())
        async with self._callers.channel(login) as channel:
            return Response(await relay(channel, query), media_type=JSON)

    async def _command(self, request: Request, kind: Any) -> Response:
        # The broker vouches for the caller before any room is spent on the body.
        async with self._callers.channel(self._key.open(_token(request))) as channel:
            return Response(await relay(channel, await from_body(kind, request)), media_type=JSON)

    async def _stream(self, request: Request, kind: Any) -> Response:
        login = self._key.open(_token(request))
        resumed = dict(parse_qsl(request.headers.get("last-event-id", "")))
        given = [pair for pair in request.query_params.multi_items() if pair[0] not in resumed]
        query = from_parameters(kind, [*given, *resumed.items()])
        events = await open_stream(self._callers, login, query)
        return StreamingResponse(events, media_type="text/event-stream")

    async def _document(self, request: Request, _: None) -> Response:
        return Response(_encoded_document(), media_type=JSON)

    async def _public_key(self, request: Request, _: None) -> Response:
        return _result(self._key.public)

    async def _issue_ticket(self, request: Request, _: None) -> Response:
        token = _token(request)
        async with self._callers.channel(self._key.open(token)) as channel:
            return _result(self._tickets.issue(channel.user, token))

    async def _redeem_ticket(self, request: Request, kind: type[_SignIn]) -> Response:
        return _result(self._tickets.redeem((await from_body(kind, request, 1000)).ticket))


def _token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthorized("send Authorization: Bearer TOKEN; `rota web --token` prints one")
    return token.strip()


def _result(text: str) -> Response:
    return Response(msgspec.json.encode({"result": text}), media_type=JSON)


@cache
def _encoded_document() -> bytes:
    return msgspec.json.encode(openapi.document())
