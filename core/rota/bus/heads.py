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
from rota.bus.archive import Archive, Segment, absent
from rota.bus.connection import Bus
from rota.bus.jetstream import ANSWER_S, Answer, Patience, Refused, call, decode_answer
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


class _Subjects(Struct):
    subjects: dict[str, int] = {}


class _Listed(Struct):
    state: _Subjects


async def enlist(bus: Bus, head: Head) -> None:
    subject, data = subjects.of(subjects.HEADS, head.id), msgspec.json.encode(head)
    patience = Patience("put this head on the broker's list")
    while await streams.fetch(bus, streams.HEADS, subject) != data:
        try:
            if fault := decode_answer(await bus.request(subject, data, ANSWER_S)).error:
                raise Refused(fault)
        except (Unreachable, Refused) as problem:
            await patience.pause(problem)


async def forget(bus: Bus, head: Head) -> None:
    wanted = {"filter": subjects.of(subjects.HEADS, head.id)}
    await call(bus, f"STREAM.PURGE.{streams.HEADS}", wanted, Answer)


async def all_heads(bus: Bus) -> list[Head]:
    wanted = {"subjects_filter": subjects.every(subjects.HEADS)}
    listed = await call(bus, f"STREAM.INFO.{streams.HEADS}", wanted, _Listed)
    stored = [await streams.fetch(bus, streams.HEADS, each) for each in listed.state.subjects]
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
        raise absent(position, None)
    archive = Archive(Path(bus.access.archive))
    segment = archive.find(position) or await _copy(bus, archive, position)
    return (await asyncio.to_thread(archive.load, segment))[position - segment.first :]


async def _copy(bus: Bus, archive: Archive, position: int) -> Segment:
    for head in await all_heads(bus):
        with suppress(RotaError):
            segment, compressed = await _download(bus, head, position)
            await asyncio.to_thread(archive.keep, segment, compressed)
            return segment
    raise absent(position, archive.folder)


async def _download(bus: Bus, head: Head, position: int) -> tuple[Segment, bytes]:
    chunk = await ask(bus, head, ReadArchive(position, 0))
    data = chunk.data
    while chunk.data and len(data) < chunk.size:
        chunk = await ask(bus, head, ReadArchive(position, len(data)))
        data += chunk.data
    if segment := Segment.named(chunk.name):
        return segment, data
    raise NotFound(f"head {head} offers no file of an archive")
