"""The web service: a listening socket, which is on loopback unless it has TLS, and its server."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from msgspec import Struct
from starlette.types import Receive, Scope, Send

from rota.model.errors import Conflict, Invalid
from rota_projections.web.app import make_app
from rota_projections.web.callers import Broker, Callers
from rota_projections.web.guard import is_loopback
from rota_projections.web.protocol import HEAD_S, BoundedProtocol
from rota_projections.web.tickets import Tickets
from rota_projections.web.tokens import SealKey

_log = logging.getLogger(__name__)


class Tls(Struct, frozen=True):
    certificate: Path
    key: Path


class Listener:
    """It takes connections from the moment that it is made, and they wait for `serve`."""

    def __init__(self, host: str, port: int, tls: Tls | None = None) -> None:
        self.tls = tls
        if tls:
            _check(tls)
        try:
            family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            if not (tls or is_loopback(str(address[0]))):
                raise Invalid(f"{host} is not loopback, so it needs --tls-cert and --tls-key")
            self.socket = socket.create_server(address, family=family)
        except OSError as error:
            raise Conflict(f"cannot listen on {host} port {port}: {error.strerror}") from None
        shown = f"[{host}]" if ":" in host else host
        self.url = f"{'https' if tls else 'http'}://{shown}:{self.socket.getsockname()[1]}"


def _check(tls: Tls) -> None:
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(tls.certificate, tls.key, password="")
    except OSError as error:
        problem = f"{tls.certificate} and {tls.key} are not a certificate and its key"
        raise Invalid(f"{problem}: {error.strerror}") from None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Like every service, it ends by being cancelled."""
        yield


async def serve(
    broker: Broker, key: SealKey, listener: Listener, tickets: Tickets | None = None
) -> None:
    """Runs until cancelled."""
    callers, tls = Callers(broker), listener.tls
    app = make_app(callers, key, tickets or Tickets())

    async def answer_until_stopped(scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(asyncio.CancelledError):  # uvicorn would log it as a failure
            await app(scope, receive, send)

    config = uvicorn.Config(
        answer_until_stopped,
        http=BoundedProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        timeout_keep_alive=HEAD_S,
        proxy_headers=False,
        server_header=False,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    server = _Server(config)
    _log.info("listening on %s", listener.url)
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(callers.run())
            tasks.create_task(server.serve([listener.socket]))
    finally:
        for listening in server.servers if server.started else ():
            listening.close()
        # Streams never end by themselves, and their clients resume.
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)  # under TLS, uvicorn hears of an abort one turn later
        for task in server.server_state.tasks:
            task.cancel()
