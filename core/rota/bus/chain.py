"""Turns commits into hash-chained records, and records back into checked commits. No I/O."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rota.model import limits
from rota.model.errors import CorruptLog, RotaError
from rota.model.records import FORMAT, Change, Entry, Mark, Piece, Record

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

encode = msgspec.json.Encoder().encode
_decode_record = msgspec.json.Decoder(Record).decode
_decode_changes = msgspec.json.Decoder(list[Change]).decode


class NewerFormat(RotaError):
    """The log is sound, but a later version of Rota wrote it."""

    code = "newer_format"


class _AnyFormat(Struct):
    format: int


def mark_of(position: int, data: bytes) -> Mark:
    return Mark(position, sha256(data).hexdigest())


def split(changes: Sequence[Change]) -> list[Piece]:
    data = encode(changes)
    starts = range(0, len(data), limits.PART_BYTES)
    return [
        Piece(number, len(starts), data[start : start + limits.PART_BYTES])
        for number, start in enumerate(starts)
    ]


def decode_record(position: int, data: bytes) -> Record:
    try:
        record = _decode_record(data)
    except _UNREADABLE as error:
        try:
            _check_format(position, msgspec.json.decode(data, type=_AnyFormat).format)
        except _UNREADABLE:
            raise _damaged(position, error) from None
        raise _damaged(position, error) from None
    _check_format(position, record.format)
    return record


class Chain:
    """Takes a log's records one by one, and gives an entry for each."""

    def __init__(self, last: Mark) -> None:
        self.last = last
        self._staged: list[bytes] = []

    def add(self, position: int, data: bytes) -> Entry:
        if position != self.last.position + 1:
            raise missing(self.last.position + 1)
        record = decode_record(position, data)
        if record.previous != self.last.hash:
            raise CorruptLog(
                f"the log's hash chain breaks at position {position}: "
                f"that record, or the one at position {position - 1}, was changed"
            )
        if record.piece:
            record = replace(record, changes=self._stage(position, record.piece), piece=None)
        elif self._staged:
            self._staged = []  # their writer gave up, or died
        self.last = mark_of(position, data)
        return Entry(self.last, record)

    def _stage(self, position: int, piece: Piece) -> Sequence[Change]:
        if piece.number == 0:
            self._staged = []
        if piece.number != len(self._staged):
            raise _damaged(position, f"piece {piece.number} is out of order")
        self._staged.append(piece.data)
        if len(self._staged) < piece.total:
            return ()
        data, self._staged = b"".join(self._staged), []
        try:
            return _decode_changes(data)
        except _UNREADABLE as error:
            raise _damaged(position, error) from None


def missing(position: int, archive: Path | None = None) -> CorruptLog:
    place = f" and from its archive in {archive}" if archive else ""
    return CorruptLog(f"the record at position {position} is missing from the log{place}")


def _damaged(position: int, problem: object) -> CorruptLog:
    return CorruptLog(f"the record at position {position} is damaged: {problem}")


def _check_format(position: int, format: int) -> None:
    if format > FORMAT:
        raise NewerFormat(
            f"the record at position {position} is in format {format}, "
            f"and this version of Rota reads up to format {FORMAT}; upgrade Rota"
        )
