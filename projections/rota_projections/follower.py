"""One opening of the file, following the log and the output stream until anything goes wrong.

It is ready once it has reached the end of the log, so whatever it shows was true at some moment
after it began.
"""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from time import perf_counter

import msgspec

from rota.bus import log
from rota.bus.connection import Bus
from rota.bus.reader import check_around
from rota.model.errors import Conflict, Invalid
from rota.model.records import Mark
from rota.model.reports import Output, Shipment
from rota.model.requests import decode
from rota_projections.fold import fold
from rota_projections.fold.ledger import Ledger
from rota_projections.news import ANY_OUTPUT, ANY_RECORD, News, output_of
from rota_projections.outputs import Outputs
from rota_projections.store.file import Damaged, DatabaseFile
from rota_projections.store.schema import Schema

_FLUSH_S = 0.25
_COMMIT_SHARE = 0.03  # of the time at most, since each commit saves all live attempts anew
_UNCOMMITTED_S = 10.0  # at most, whatever the share: a crash costs that much folding
_SLICE_S = 0.005  # of work, between turns of the event loop
_SHIPMENT = msgspec.json.Decoder(Shipment)


class Follower:
    def __init__(self, bus: Bus, file: DatabaseFile, news: News) -> None:
        self.file = file
        self.ledger = Ledger(Schema(file.connection))
        self.outputs = Outputs(self.ledger)
        self.end: int | None = None  # of the log, once the file is known to be of that log
        self.failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._bus = bus
        self._news = news
        self._copying = False
        self._saved = (self.ledger.position, self.outputs.sequence)

    @property
    def has_caught_up(self) -> bool:
        return self.end is not None and self.ledger.position >= self.end

    def fail(self, cause: Exception) -> None:
        if not self.failure.done():
            self.failure.set_result(cause)

    async def run(self) -> Exception:
        """Gives the first thing that goes wrong."""
        duties = (self._follow_log, self._follow_outputs, self._commit_often)
        tasks = [asyncio.create_task(self._guarded(duty)) for duty in duties]
        try:
            return await asyncio.shield(self.failure)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def commit(self) -> None:
        reached = (self.ledger.position, self.outputs.sequence)
        if reached != self._saved and not self._copying:
            self.ledger.save()
            self.file.commit()
            self._saved = reached

    async def copy_to(self, path: Path) -> Mark:
        """Only a commit writes to the file, so the fold goes on while a thread copies it."""
        self.commit()
        mark, self._copying = self.ledger.mark, True
        try:
            await asyncio.to_thread(shutil.copyfile, self.file.path, path)
        finally:
            self._copying = False
        if self.failure.done():
            raise Conflict("the projections started again meanwhile; try once more")
        return mark

    async def _guarded(self, duty: Callable[[], Awaitable[None]]) -> None:
        try:
            await duty()
        except Exception as cause:
            self.fail(cause)

    async def _follow_log(self) -> None:
        await check_around(self._bus, self.ledger.mark)
        self.end = await log.head(self._bus)
        self._news.tell_all()
        async with aclosing(log.read(self._bus, self.ledger.mark, follow=True)) as batches:
            async for batch in batches:
                began = perf_counter()
                for entry in batch:
                    topics = fold(self.ledger, entry)
                    topics.add(ANY_RECORD)
                    self._news.tell(topics)
                    began = await pace(began)

    async def _follow_outputs(self) -> None:
        await self._reach_head()
        async with aclosing(log.read_outputs(self._bus, self.outputs.sequence)) as batches:
            async for batch in batches:
                began, at_head = perf_counter(), False
                for sequence, node, data in batch:
                    if sequence <= self.outputs.sequence:
                        raise Damaged("the output stream is not the one that was there")
                    outputs = _outputs_in(data)
                    for number, output in enumerate(outputs):
                        # Its dispatch was logged before it was shipped, if it ever was.
                        if not (self.outputs.keep(sequence, number, node, output) or at_head):
                            await self._reach_head()
                            self.outputs.keep(sequence, number, node, output)
                            at_head = True
                    self.outputs.reach(sequence)
                    self._news.tell({ANY_OUTPUT, *(output_of(each.job) for each in outputs)})
                    began = await pace(began)

    async def _reach_head(self) -> None:
        end = await log.head(self._bus)
        while not (self.has_caught_up and self.ledger.position >= end):
            await self._news.wait([ANY_RECORD], asyncio.get_running_loop().time() + 60)

    async def _commit_often(self) -> None:
        due = 0.0
        while True:
            await asyncio.sleep(_FLUSH_S)
            if self.failure.done():
                return
            self.file.check()
            self.ledger.tables.flush()
            if (began := perf_counter()) >= due:
                self.commit()
                due = began + min((perf_counter() - began) / _COMMIT_SHARE, _UNCOMMITTED_S)


def _outputs_in(data: bytes) -> list[Output]:
    try:
        return decode(_SHIPMENT, data).outputs
    except Invalid:
        return []


async def pace(began: float) -> float:
    """Lets queries in once a slice of time is used up. Gives the start of the current slice."""
    if perf_counter() - began < _SLICE_S:
        return began
    await asyncio.sleep(0)
    return perf_counter()
