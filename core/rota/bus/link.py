"""One connection to one server, from its handshake until it is lost.

nats-py does the handshake, TLS and parsing. This is the only module that overrides its internals,
so that a message passes no queue or task on its way in or out, and nothing a sender chooses can
raise in the read loop.
"""

import asyncio
import ssl
from collections.abc import Callable
from pathlib import Path

import nkeys
from nats.aio.client import Client, RawCredentials
from nats.aio.msg import Msg
from nats.aio.transport import TcpTransport
from nats.errors import Error as NatsError

from rota.model.errors import Unreachable
from rota.settings import Access

_HANDSHAKE_S = 5
_NEVER_S = 10**9


class Link(Client):
    """Never reconnects. `lost` gets the reason once it is of no more use."""

    _socket: asyncio.WriteTransport

    def __init__(
        self, on_message: Callable[[int, Msg], None], on_denial: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._on_message = on_message
        self._on_denial = on_denial
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.heard = False  # set by whatever gets through the read loop

    async def open(self, server: str, access: Access, creds_text: str | None) -> None:
        task = asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        try:
            await self.connect(
                server,
                name=f"{access.party} {access.name}",
                user_credentials=RawCredentials(creds_text or _read_credentials(access.creds)),
                tls=ssl.create_default_context(cafile=access.ca) if access.ca else None,
                connect_timeout=_HANDSHAKE_S,
                allow_reconnect=False,
                ping_interval=_NEVER_S,  # the bus has its own watchdog
                error_cb=self._ignore,
            )
            if task.cancelling() > cancellations:
                raise asyncio.CancelledError
        except BaseException as error:
            await self.shut("the handshake failed")
            if task.cancelling() > cancellations:  # Python 3.11's wait_for can swallow one
                raise asyncio.CancelledError from None
            if not isinstance(error, OSError | NatsError | ValueError | nkeys.NkeysError):
                raise
            raise Unreachable(f"cannot connect to {server}: {_explain(error, access)}") from None
        assert isinstance(self._transport, TcpTransport) and self._transport._io_writer
        self._socket = self._transport._io_writer.transport
        assert self._reading_task
        self._reading_task.add_done_callback(lambda _: self._lose("the connection was closed"))

    def write(self, data: bytes) -> None:
        if not self._socket.is_closing():
            self._socket.write(data)

    def round_trip(self) -> asyncio.Future[bool]:
        """Done when the server has dealt with all that was written before."""
        pong: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._pongs.append(pong)
        self.write(b"PING\r\n")
        return pong

    async def shut(self, reason: str) -> None:
        self._lose(reason)
        if isinstance(self._transport, TcpTransport) and self._transport._io_writer:
            # A graceful close would wait for ever on a server that has stopped reading.
            self._transport._io_writer.transport.abort()
        self._pending_data_size = 0
        await self.close()

    def _lose(self, reason: str) -> None:
        if not self.lost.done():
            self.lost.set_result(reason)

    async def _ignore(self, error: Exception) -> None:
        """Each error also ends the handshake or the read loop, and is reported there."""

    async def _select_next_server(self) -> None:
        self._current_server = self._server_pool[0]
        await self._connect_to_server(self._current_server)

    def _connect_command(self) -> bytes:
        """The first call after nats-py starts TLS unknown to asyncio, which would warn at EOF."""
        if self._transport_encrypted:
            self._transport._io_writer._protocol._over_ssl = True  # type: ignore[union-attr]
        return super()._connect_command()

    async def _process_msg(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes
    ) -> None:
        self.heard = True
        # Any bytes are Latin-1. Of the headers only the status is kept, from "NATS/1.0 503".
        message = Msg(self, subject.decode("latin-1"), reply.decode("latin-1"), data)
        if headers and headers[8:9] == b" ":
            message.headers = {"Status": headers[9:12].decode("latin-1")}
        self._on_message(sid, message)

    async def _process_ping(self) -> None:
        self.write(b"PONG\r\n")

    async def _process_pong(self) -> None:
        self.heard = True
        await super()._process_pong()

    async def _process_err(self, err_msg: str) -> None:
        if "permissions violation" in err_msg:
            self._on_denial(err_msg.strip("'"))
        else:
            self._lose(f"the broker said {err_msg}")

    async def _process_op_err(self, e: Exception) -> None:
        self._lose(str(e).removeprefix("nats: ") or type(e).__name__)


def _read_credentials(path: str) -> str:
    # nats-py spins for ever on a file without a JWT, and takes a CR as part of a key.
    text = Path(path).read_text(encoding="utf-8-sig")
    if "BEGIN NATS USER JWT" not in text or "BEGIN USER NKEY SEED" not in text:
        raise ValueError(f"{path} is not a .creds file")
    return text


def _explain(error: Exception, access: Access) -> str:
    if isinstance(error, ConnectionRefusedError):
        return "nothing is listening there"
    if isinstance(error, TimeoutError):
        return f"no answer in {_HANDSHAKE_S}s"
    if isinstance(error, nkeys.NkeysError | UnicodeError):
        return f"{access.creds} is damaged"
    if "authorization violation" in str(error).lower():
        return f"the broker refused the credentials in {access.creds}"
    return str(error).removeprefix("nats: ")
