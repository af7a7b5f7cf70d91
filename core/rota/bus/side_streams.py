"""Streams beside the log, which are made on first use and read by subject."""

from typing import Any

from msgspec.structs import replace

from rota.bus import streams
from rota.bus.connection import Bus
from rota.bus.jetstream import Answer, Code, Refused, call, store
from rota.bus.streams import Stored
from rota.model.errors import Busy, StorageFull

_STORE_S = 10


class SideStream:
    def __init__(self, bus: Bus, name: str, prefix: str, **config: Any) -> None:
        self._bus, self._name, self._prefix, self._config = bus, name, prefix, config
        self._is_made = False

    async def exists(self) -> bool:
        self._is_made = self._is_made or self._name in await streams.names(self._bus)
        return self._is_made

    async def add(self, key: str, data: bytes) -> None:
        """Raises `StorageFull` if there is no room."""
        try:
            if not await self.exists():
                await self._create()
            await store(self._bus, self._subject(key), data, _STORE_S)
        except Refused as refusal:
            fault = refusal.fault
            if fault.is_lack_of_room or "maximum bytes" in fault.description:
                raise StorageFull(f"the head has no room in {self._name}") from None
            raise Busy(str(refusal)) from None

    async def next(self, pattern: str, after: int = 0) -> Stored | None:
        """The first message after a sequence whose key matches, with the key for its subject."""
        if not await self.exists():
            return None
        found = await streams.fetch_next(self._bus, self._name, self._subject(pattern), after)
        return found and replace(found, subject=self._key(found.subject))

    async def keys(self, pattern: str) -> list[str]:
        if not await self.exists():
            return []
        found = await streams.subjects_in(self._bus, self._name, self._subject(pattern))
        return list(map(self._key, found))

    async def purge(self, pattern: str) -> None:
        if await self.exists():
            await streams.discard(self._bus, self._name, self._subject(pattern))

    async def erase(self, key: str) -> None:
        """Unlike a purge, this has the broker overwrite the bytes in its files."""
        while stored := await self.next(key):
            try:
                await call(
                    self._bus, f"STREAM.MSG.DELETE.{self._name}", {"seq": stored.seq}, Answer
                )
            except Refused:
                if await self.next(key) == stored:  # else an earlier try had done it
                    raise

    def _subject(self, key: str) -> str:
        return f"{self._prefix}.{key}"

    def _key(self, subject: str) -> str:
        return subject.removeprefix(f"{self._prefix}.")

    async def _create(self) -> None:
        replicas = (await streams.describe(self._bus, streams.LOG)).config.num_replicas
        config: dict[str, Any] = {
            "name": self._name,
            "subjects": [self._subject(">")],
            "storage": "file",
        }
        config |= {"num_replicas": replicas, "discard": "new", **self._config}
        try:
            await streams.create_capped(self._bus, self._name, config, self._config["max_bytes"])
        except Refused as refusal:
            if refusal.fault.err_code != Code.NAME_IN_USE:
                raise
