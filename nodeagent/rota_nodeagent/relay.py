"""The socket at which tasks reach their agent, which relays their calls to the scheduler.

A caller never says who it is. The kernel gives its pid, and the shepherd among its ancestors gives
its attempt, so one task cannot speak for another.
"""

import asyncio
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec

from rota.bus import subjects
from rota.bus.connection import Bus
from rota.model.calls import Call, SetOwnProgress, StartGuest
from rota.model.errors import Forbidden, RotaError
from rota.model.requests import decode, refusal
from rota_nodeagent import layout
from rota_nodeagent.linux import sockets

_REQUEST_BYTES = 256 * 1024
_PATIENCE_S = 5.0
_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid

_decoder = msgspec.json.Decoder[SetOwnProgress | StartGuest](SetOwnProgress | StartGuest)


class Relay:
    def __init__(self, bus: Bus, incarnation: str, serial_of: Callable[[int], int | None]) -> None:
        self._bus = bus
        self._incarnation = incarnation
        self._serial_of = serial_of
        self._listeners: asyncio.Queue[socket.socket] = asyncio.Queue()

    def listen_in(self, folder: Path) -> None:
        """The folder alone decides who can connect."""
        self._listeners.put_nowait(sockets.listen(folder / layout.TASK_SOCKET))
        (folder / layout.TASK_SOCKET).chmod(0o666)

    async def run(self) -> None:
        with ExitStack() as servers:
            while listener := await self._listeners.get():
                # From Python 3.13 `start_unix_server` looks up the socket's name, which is stale.
                start = asyncio.start_server(self._serve, sock=listener, limit=_REQUEST_BYTES)
                servers.callback((await start).close)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """One line of JSON in, and one `Reply[CallResult]` out."""
        with closing(writer), suppress(ConnectionError, TimeoutError, ValueError):
            peer = writer.get_extra_info("socket")
            credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            serial = self._serial_of(_CREDENTIALS.unpack(credentials)[0])
            async with asyncio.timeout(_PATIENCE_S):
                request = await reader.readline()
            try:
                writer.write(await self._relay(serial, request))
            except RotaError as error:
                writer.write(msgspec.json.encode(refusal(error)))

    async def _relay(self, serial: int | None, request: bytes) -> bytes:
        if serial is None:
            raise Forbidden("this process is not part of a task that is running on this node")
        call = Call(self._incarnation, serial, decode(_decoder, request))
        subject = subjects.of(subjects.CALL, self._bus.name)
        return await self._bus.request(subject, msgspec.json.encode(call), _PATIENCE_S)
