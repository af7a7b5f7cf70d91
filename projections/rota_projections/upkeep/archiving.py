"""Archiving. No record leaves the broker before every head has synced it and read it back."""

import asyncio
import logging
import os
import socket
from contextlib import aclosing
from functools import partial
from pathlib import Path

import msgspec

from rota.bus import heads, streams, subjects
from rota.bus.archive import Archive
from rota.bus.chain import decode_record, mark_of
from rota.bus.connection import Bus, Msg
from rota.bus.heads import Chunk, Head, HoldArchive, Ping, ReadArchive
from rota.bus.reader import record_at, stored
from rota.model import limits
from rota.model.errors import Conflict, CorruptLog, NotFound, RotaError, Unreachable
from rota.model.records import Mark
from rota.model.requests import Reply, refusal
from rota.model.upkeep import ArchiveLog
from rota.settings import create_private
from rota_projections.upkeep.runs import Run, Runs

SEGMENT_BYTES = 16 * limits.MIB  # before compression

_POLL_S = 0.05
_DECODER = msgspec.json.Decoder(ReadArchive | HoldArchive | Ping)

_log = logging.getLogger(__name__)


class Archivist:
    """Keeps this head's archive, and offers it to the other heads."""

    def __init__(self, bus: Bus, folder: Path) -> None:
        self._bus = bus
        self._archive = Archive(folder)
        self.head = Head(_identity(folder), socket.gethostname(), str(folder))
        self._runs = Runs(str(self.head))

    async def run(self) -> None:
        subject = subjects.of(subjects.ARCHIVE, self.head.id)
        await self._bus.subscribe(subject, self._on_request, "archivists")
        try:
            await heads.enlist(self._bus, self.head)
            await asyncio.Future()
        finally:
            await self._runs.cancel()

    async def archive(self, query: ArchiveLog, run: Run) -> None:
        bus = self._bus
        await heads.enlist(bus, self.head)
        before = (await streams.describe(bus, streams.LOG)).state.bytes
        if query.through:
            mark = mark_of(query.through, await record_at(bus, query.through))
            run.note(end=mark.position)
            held: set[Head] = set()
            # The list is read again each time, since a head may join meanwhile.
            while waiting := set(await heads.all_heads(bus)) - held:
                held.update([head for head in waiting if await self._holds(head, query, mark)])
                if segments := self._archive.segments():
                    run.note(position=min(segments[-1].last.position, mark.position))
                await asyncio.sleep(_POLL_S)
            before = max(before, (await streams.describe(bus, streams.LOG)).state.bytes)
            # The record at the mark stays too: the writer checks that its last one is there.
            await streams.discard_before(bus, streams.LOG, mark.position)
            run.note(position=mark.position, hash=mark.hash)
        freed = before - (await streams.describe(bus, streams.LOG)).state.bytes
        run.note(freed=max(freed, 0), archive_size=self._archive.size())

    async def _holds(self, head: Head, query: ArchiveLog, mark: Mark) -> bool:
        """A head that answers is never forgotten."""
        try:
            return await heads.ask(self._bus, head, HoldArchive(query.run, mark))
        except Unreachable:
            if head.id == query.forget:
                await heads.forget(self._bus, head)
                return True
            raise Conflict(
                f"head {head} does not answer, so nothing has left the broker; start its "
                f"projections or, if it is gone for good, archive with `--forget {head.id}`"
            ) from None

    def _on_request(self, message: Msg) -> None:
        request = _DECODER.decode(message.data)
        try:
            if isinstance(request, Ping):
                result: object = True
            elif isinstance(request, ReadArchive):
                result = self._chunk(request)
            else:
                result = self._runs.progress(request, partial(self._hold, request.through)).done
            reply = Reply(result=result)
        except RotaError as error:
            reply = refusal(error)
        self._bus.reply(message, msgspec.json.encode(reply))

    def _chunk(self, request: ReadArchive) -> Chunk:
        segment = self._archive.find(request.position)
        if segment is None:
            raise NotFound(f"head {self.head} has not archived position {request.position}")
        if not request.offset:
            self._archive.load(segment)  # so that damage does not spread
        with (self._archive.folder / segment.name).open("rb") as file:
            data = os.pread(file.fileno(), limits.PART_BYTES, request.offset)
            return Chunk(segment.name, os.fstat(file.fileno()).st_size, data)

    async def _hold(self, through: Mark, _: Run) -> None:
        """Fills every gap up to the mark, and checks all that the broker is about to drop."""
        kept = (await streams.describe(self._bus, streams.LOG)).state.first_seq
        position = 1
        for segment in self._archive.segments():
            if segment.first <= position:
                position = max(position, segment.last.position + 1)
        while position <= through.position:
            if segment_here := self._archive.find(position):
                position = segment_here.last.position + 1
            elif position < kept:
                await heads.archived(self._bus, position)
            else:
                await self._write(position, through.position)
        await self._read_back(kept, through)
        _log.info("the archive holds the log up to position %d", through.position)

    async def _write(self, first: int, last: int) -> None:
        records: list[bytes] = []
        size = 0
        async with aclosing(stored(self._bus, first, last)) as found:
            async for data in found:
                records.append(data)
                size += len(data)
                if size >= SEGMENT_BYTES:
                    break
        await asyncio.to_thread(self._archive.add, first, records)

    async def _read_back(self, first: int, through: Mark) -> None:
        """A chain that ends in the broker's own record is the broker's log."""
        last: Mark | None = None
        position = first
        while position <= through.position:
            records = (await heads.archived(self._bus, position))[: through.position - position + 1]
            if last and decode_record(position, records[0]).previous != last.hash:
                raise self._foreign(position)
            position += len(records)
            last = mark_of(position - 1, records[-1])
        if last not in (None, through):
            raise self._foreign(through.position)

    def _foreign(self, position: int) -> CorruptLog:
        return CorruptLog(
            f"the archive of head {self.head} and the broker disagree at position {position}, "
            "so nothing has left the broker; if that folder is of another cluster, move it aside"
        )


def _identity(folder: Path) -> str:
    """Kept beside the archive, so that a copy of the folder does not pass for the original."""
    fresh = f"{os.urandom(4).hex()}\n".encode()
    return create_private(folder.with_suffix(".id"), fresh).decode().strip()
