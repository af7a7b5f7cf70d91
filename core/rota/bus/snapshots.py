"""Keeps the scheduler's latest snapshot: its parts, then an index that makes them count."""

from hashlib import sha256

import msgspec
from msgspec import Struct

from rota.bus import streams, subjects
from rota.bus.connection import Bus
from rota.bus.jetstream import Refused, store
from rota.model import limits
from rota.model.errors import StorageFull
from rota.model.units import format_size

_STORE_S = 30


class _Index(Struct):
    parts: list[int]  # their sequences
    hash: str


async def save_snapshot(bus: Bus, data: bytes) -> None:
    """Raises a `RotaError` if it was not saved. A snapshot is a cache, so nothing is retried."""
    room = (await streams.describe(bus, streams.SNAPSHOTS)).config.max_bytes
    if len(data) > 0.99 * room:  # it would push out its own beginning
        size = format_size(len(data))
        raise StorageFull(f"a snapshot of {size} is over the {format_size(room)} set aside for it")
    parts = [
        await _store(bus, subjects.SNAPSHOT_PART, data[start : start + limits.PART_BYTES])
        for start in range(0, len(data), limits.PART_BYTES)
    ]
    index = msgspec.json.encode(_Index(parts, sha256(data).hexdigest()))
    end = await _store(bus, subjects.SNAPSHOT_INDEX, index)
    await streams.discard_before(bus, streams.SNAPSHOTS, min(parts, default=end))


async def load_snapshot(bus: Bus) -> bytes | None:
    """None if there is none, or it is damaged."""
    try:
        stored = await streams.fetch(bus, streams.SNAPSHOTS, subjects.SNAPSHOT_INDEX)
        index = msgspec.json.decode(stored or b"", type=_Index)
        parts = [await streams.fetch(bus, streams.SNAPSHOTS, part) for part in index.parts]
    except (Refused, msgspec.DecodeError, UnicodeDecodeError):
        return None
    data = b"".join(part or b"" for part in parts)
    return data if sha256(data).hexdigest() == index.hash else None


async def _store(bus: Bus, subject: str, data: bytes) -> int:
    try:
        return await store(bus, subject, data, _STORE_S)
    except Refused as refusal:
        if refusal.fault.is_lack_of_room:
            raise StorageFull("the broker has no room for a snapshot") from None
        raise
