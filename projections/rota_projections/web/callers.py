"""One bus connection for each caller, made with that caller's credentials and kept while in use.

A lost connection is made anew, not mended. So when the broker cuts off a removed user, the next
try learns that the credentials are refused.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, cast

from msgspec import Struct

from rota.bus.connection import Bus
from rota.bus.credentials import creds_text
from rota.client.channel import Channel
from rota.model.errors import Busy, Forbidden, Unreachable
from rota.settings import Access
from rota_projections.web.refusals import Unauthorized
from rota_projections.web.tokens import Credentials, Login

MOST_CALLERS = 256
_IDLE_S = 60.0
_ANSWER_S = 10.0  # outlasts a failover
_TOKEN = "the caller's token"  # stands for a file's path: credentials never reach a disk


class Broker(Struct, frozen=True):
    """Where the cluster is. The service chooses this, never a token."""

    servers: list[str]
    ca: str | None = None


class _Line:
    """To a channel it is a bus, on which each try of a request may dial again."""

    def __init__(self, broker: Broker, credentials: Credentials) -> None:
        self.name = credentials.user
        self.requests = 0
        self.is_fresh = True  # it has been used since the last sweep
        self._broker = broker
        self._credentials = credentials
        self._dialing = asyncio.Lock()
        self._bus: Bus | None = None

    @property
    def is_connected(self) -> bool:
        return self._bus is not None and self._bus.is_connected

    async def request(self, *arguments: Any, **options: Any) -> bytes:
        return await (await self.bus()).request(*arguments, **options)

    async def bus(self) -> Bus:
        async with self._dialing:
            if not (self._bus and self._bus.is_connected):
                await self.close()
                self._bus = await self._dial()
            return self._bus

    async def close(self) -> None:
        bus, self._bus = self._bus, None
        if bus:
            await bus.close()

    async def _dial(self) -> Bus:
        credentials, broker = self._credentials, self._broker
        access = Access(broker.servers, credentials.user, _TOKEN, broker.ca)
        text = creds_text(credentials.jwt, credentials.seed)
        try:
            return await Bus.connect(access, creds_text=text)
        except (Forbidden, Unreachable) as error:
            if _TOKEN not in str(error):  # it is named whenever it is to blame
                raise
            raise Unauthorized(f"the cluster refuses {credentials.user}'s token") from None


class Callers:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._lines: dict[Credentials, _Line] = {}

    @asynccontextmanager
    async def channel(self, login: Login) -> AsyncIterator[Channel]:
        """A new one each time, so a query sees all that was done before it, by whatever route."""
        login.check()
        credentials = login.credentials
        if credentials not in self._lines and len(self._lines) >= MOST_CALLERS:
            await self._make_room()
        line = self._lines.get(credentials) or _Line(self._broker, credentials)
        self._lines[credentials] = line
        line.requests += 1
        try:
            await line.bus()
            yield Channel(cast(Bus, line), _ANSWER_S)
        finally:
            line.requests -= 1
            line.is_fresh = True
            if not (line.requests or line.is_connected):
                await self._drop(credentials)

    async def run(self) -> None:
        """Closes idle connections, and all when it is cancelled."""
        try:
            while True:
                await asyncio.sleep(_IDLE_S)
                for credentials, line in list(self._lines.items()):
                    if not (line.requests or line.is_fresh):
                        await self._drop(credentials)
                    line.is_fresh = False
        finally:
            for credentials in list(self._lines):
                await self._drop(credentials)

    async def _make_room(self) -> None:
        for credentials, line in self._lines.items():
            if not line.requests:
                return await self._drop(credentials)
        raise Busy(f"the web service takes {MOST_CALLERS} users at once")

    async def _drop(self, credentials: Credentials) -> None:
        if line := self._lines.pop(credentials, None):
            await line.close()
