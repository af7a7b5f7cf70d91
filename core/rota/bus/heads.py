"""The heads that keep an archive, and how one gets a file of it from another.

A head is on the broker's list from its first start until an admin takes it off, so one that is
down is never overlooked when records are about to leave the broker.
"""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Struct

from rota.bus import streams, subjects
from rota.bus.archive import Archive, Segment
from rota.bus.chain import missing
from rota.bus.connection import Bus
from rota.bus.jetstream import ANSWER_S, Patience, Refused, store
from rota.model.errors import NotFound, RotaError, Unreachable
from rota.model.records import Mark
from rota.model.requests import Reply, Request, result_type

R = TypeVar("R")

_ANSWER_S = 10.0


class Head(Struct, frozen=True):
    id: str
    host: str
    folder: str

    def __str__(self) -> str:
        return f"{self.id} ({self.host}:{self.folder})"


class Chunk(Struct, frozen=True):
    name: str
    size: int  # of the whole file
    data: bytes


class ReadArchive(Request[Chunk], frozen=True):
    """Part of the file that holds a position."""

    position: int
    offset: int


class HoldArchive(Request[bool], frozen=True):
    """Has a head archive the log up to a mark. Asked again, it tells whether that is done."""

    run: str
    through: Mark


class Ping(Request[bool], frozen=True):
    """Only asks for an answer."""


async def enlist(bus: Bus, head: Head) -> None:
    subject, data = subjects.of(subjects.HEADS, head.id), msgspec.json.encode(head)
    patience = Patience("put this head on the broker's list")
    while await streams.fetch(bus, streams.HEADS, subject) != data:
        try:
            await store(bus, subject, data, ANSWER_S)
        except (Unreachable, Refused) as problem:
            await patience.pause(problem)


async def forget(bus: Bus, head: Head) -> None:
    await streams.discard(bus, streams.HEADS, subjects.of(subjects.HEADS, head.id))


async def all_heads(bus: Bus) -> list[Head]:
    listed = await streams.subjects_in(bus, streams.HEADS, subjects.every(subjects.HEADS))
    stored = [await streams.fetch(bus, streams.HEADS, each) for each in listed]
    return [msgspec.json.decode(data, type=Head) for data in stored if data]


async def ask(bus: Bus, head: Head, request: Request[R]) -> R:
    subject = subjects.of(subjects.ARCHIVE, head.id)
    answer = await bus.request(subject, msgspec.json.encode(request), _ANSWER_S)
    kind = cast(Any, Reply)[result_type(type(request))]
    reply: Reply[R] = msgspec.json.decode(answer, type=kind)
    reply.raise_error()
    return cast(R, reply.result)


async def archived(bus: Bus, position: int) -> list[bytes]:
    """The records from a position to the end of its file, which is fetched if it is not here."""
    if not bus.access.archive:
        raise missing(position)
    archive = Archive(Path(bus.access.archive))
    segment = archive.find(position) or await _copy(bus, archive, position)
    return (await asyncio.to_thread(archive.load, segment))[position - segment.first :]


async def _copy(bus: Bus, archive: Archive, position: int) -> Segment:
    for head in await all_heads(bus):
        with suppress(RotaError):
            segment, compressed = await _download(bus, head, position)
            await asyncio.to_thread(archive.keep, segment, compressed)
            return segment
    raise missing(position, archive.folder)


async def _download(bus: Bus, head: Head, position: int) -> tuple[Segment, bytes]:
    chunk = await ask(bus, head, ReadArchive(position, 0))
    data = chunk.data
    while chunk.data and len(data) < chunk.size:
        chunk = await ask(bus, head, ReadArchive(position, len(data)))
        data += chunk.data
    if segment := Segment.named(chunk.name):
        return segment, data
    raise NotFound(f"head {head} offers no file of an archive")
