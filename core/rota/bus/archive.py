"""A folder of records that have left the broker: gzipped JSON lines, each as the log stored it.

A file's name gives its first and last position and the last record's hash, so it can be checked
alone. It appears whole or not at all, never changes, and is checked whenever it is read.
"""

import gzip
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from rota.bus.chain import Chain, mark_of, missing
from rota.model.errors import CorruptLog
from rota.model.records import Entry, Mark
from rota.settings import write_private

_NAME = re.compile(r"(\d{12,16})-(\d{12,16})-([0-9a-f]{64})\.jsonl\.gz", re.ASCII)


class Segment(Struct, frozen=True):
    """One file of an archive."""

    first: int
    last: Mark

    @classmethod
    def named(cls, name: str) -> "Segment | None":
        match = _NAME.fullmatch(name)
        return cls(int(match[1]), Mark(int(match[2]), match[3])) if match else None

    @property
    def name(self) -> str:
        return f"{self.first:012}-{self.last.position:012}-{self.last.hash}.jsonl.gz"


class _Link(Struct):
    previous: str


_decode_link = msgspec.json.Decoder(_Link).decode


class Archive:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def segments(self) -> list[Segment]:
        """In order. Those fetched from other heads may overlap."""
        names = sorted(os.listdir(self.folder)) if self.folder.exists() else ()
        return list(filter(None, map(Segment.named, names)))

    def find(self, position: int) -> Segment | None:
        holding = (each for each in self.segments() if each.first <= position <= each.last.position)
        return next(holding, None)

    def size(self) -> int:
        return sum((self.folder / segment.name).stat().st_size for segment in self.segments())

    def add(self, first: int, records: Sequence[bytes]) -> Segment:
        segment = Segment(first, mark_of(first + len(records) - 1, records[-1]))
        if position := _first_bad(segment, records):
            raise CorruptLog(f"the record at position {position} is damaged in the broker")
        self.keep(segment, gzip.compress(b"\n".join([*records, b""]), compresslevel=6, mtime=0))
        return segment

    def keep(self, segment: Segment, compressed: bytes) -> None:
        """Returns once the file would outlast a power cut."""
        write_private(self.folder / segment.name, compressed)
        sync(self.folder)
        sync(self.folder.parent)

    def load(self, segment: Segment) -> list[bytes]:
        """All of its records, or an error that names the first bad one."""
        path = self.folder / segment.name
        records: list[bytes] = []
        trouble = None
        try:
            with gzip.open(path) as lines:
                records.extend(line.removesuffix(b"\n") for line in lines)
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            trouble = error
        position = _first_bad(segment, records)
        if position or trouble:
            raise CorruptLog(
                f"the record at position {position or segment.last.position} is damaged in {path}; "
                "restore that file from a backup, or delete it if another head has a copy"
            )
        return records

    def entries(self) -> Iterator[Entry]:
        """All of the archive from the log's first record, for reading with no cluster."""
        chain = Chain(Mark())
        for segment in self.segments():
            if segment.first > chain.last.position + 1:
                raise missing(chain.last.position + 1, self.folder)
            for position, data in enumerate(self.load(segment), segment.first):
                if position > chain.last.position:
                    yield chain.add(position, data)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _first_bad(segment: Segment, records: Sequence[bytes]) -> int | None:
    """A record is sound if the next one, or for the last the file's name, gives its hash."""
    count = segment.last.position - segment.first + 1
    links = [_link(data) for data in records[:count]]
    links.append(segment.last.hash if len(links) == count else None)
    vouched = [
        mark_of(0, data).hash == link for data, link in zip(records, links[1:], strict=False)
    ]
    if all(vouched):
        return None if len(records) == count else segment.first + min(len(records), count - 1)
    place = vouched.index(False)
    # The fault may be in the next record's link, and then nothing vouches for that one either.
    if links[place] is not None and place + 1 < count and not any(vouched[place + 1 : place + 2]):
        place += 1
    return segment.first + place


def _link(data: bytes) -> str | None:
    try:
        return _decode_link(data).previous
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
