"""Packs and unpacks the files that travel with jobs, as gzipped tars.

An archive holds plain files and folders alone. Unpacking trusts neither the archive nor what is
already in the folder: it follows no link, so it writes nothing outside, and its work is bounded.
"""

import gzip
import io
import os
import stat
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from rota.model import limits
from rota.model.errors import Invalid, TooLarge, quoted
from rota.model.transfers import Piece
from rota.model.units import format_size

_BLOCK_BYTES = 256 * 1024
_HEADER_BYTES = 64 * 1024  # tarfile would read a header of any size into memory
_PATH_CHARS = 4096
_DEPTH = 100
_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_DAMAGE = (
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    ValueError,
    OverflowError,
    RecursionError,
)


class Entry(NamedTuple):
    name: str  # in the archive
    path: str
    status: os.stat_result


def walk(
    path: str,
    name: str,
    without: os.stat_result | None = None,
    above: tuple[tuple[int, int], ...] = (),
) -> Iterator[Entry]:
    """A file, or a folder and all in it. Links are followed; broken ones and devices left out.

    So is the folder `without`, wherever it is found inside.
    """
    status = os.stat(path)
    identity = (status.st_dev, status.st_ino)
    if above and without and os.path.samestat(status, without):
        return
    if stat.S_ISREG(status.st_mode):
        yield Entry(name, path, status)
    elif stat.S_ISDIR(status.st_mode) and identity not in above:
        if len(above) >= _DEPTH:
            raise TooLarge(f"{quoted(name)} is more than {_DEPTH} folders deep")
        yield Entry(name, path, status)
        for child in sorted(os.listdir(path)):
            if os.path.exists(inner := os.path.join(path, child)):
                with suppress(FileNotFoundError):
                    yield from walk(inner, os.path.join(name, child), without, (*above, identity))


def pack(entries: Iterable[Entry], out: IO[bytes], tick: Callable[[], object] = bool) -> None:
    """`tick` is called now and then."""
    tally = _Tally()
    with (
        gzip.GzipFile("", "wb", 1, _Capped(out, tick)) as packed,
        tarfile.open(fileobj=packed, mode="w|", bufsize=_BLOCK_BYTES) as archive,
    ):
        for name, path, status in entries:
            member = tarfile.TarInfo(name)
            member.mode, member.mtime = status.st_mode & 0o777, status.st_mtime
            if stat.S_ISDIR(status.st_mode):
                member.type = tarfile.DIRTYPE
                archive.addfile(tally.counted(member))
                continue
            # Without O_NONBLOCK, a FIFO that has just taken the file's place would block.
            with suppress(FileNotFoundError), open(os.open(path, os.O_NONBLOCK), "rb") as file:
                member.size = os.fstat(file.fileno()).st_size
                archive.addfile(tally.counted(member), file)


def pieces_of(file: IO[bytes]) -> Iterator[Piece]:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    for number, start in enumerate(range(0, size, limits.PIECE_BYTES)):
        yield Piece(number, start + limits.PIECE_BYTES >= size, file.read(limits.PIECE_BYTES))


def unpack(source: io.BufferedIOBase | IO[bytes], folder: str, written: dict[str, float]) -> None:
    """Notes each file's time in `written`, and keeps one that is noted there as newer."""
    tally = _Tally()
    root = os.open(folder, _FOLDER)
    try:
        rationed = _Rationed(gzip.GzipFile(fileobj=source, mode="rb"))
        with tarfile.open(fileobj=rationed, mode="r|") as archive:
            while member := archive.next():
                parts = _parts(tally.counted(member))
                rationed.allowance = member.size + _HEADER_BYTES
                if member.isdir():
                    with _entered(root, parts, member.mode & 0o777 | 0o700):
                        pass
                elif member.mtime >= written.get(name := "/".join(parts), member.mtime):
                    with _entered(root, parts[:-1]) as parent:
                        _write(parent, parts[-1], member, archive)
                    written[name] = member.mtime
                    rationed.allowance = _HEADER_BYTES
                if len(archive.pax_headers) > 100:  # these add up from member to member
                    raise tarfile.ReadError("it has too many headers")
                archive.members.clear()  # type: ignore[attr-defined]
    except Invalid:  # which is a ValueError too
        raise
    except _DAMAGE as error:
        raise Invalid(f"the archive is damaged: {error}") from None
    finally:
        os.close(root)


class _Tally:
    def __init__(self) -> None:
        self._files = self._bytes = 0

    def counted(self, member: tarfile.TarInfo) -> tarfile.TarInfo:
        self._files += 1
        self._bytes += abs(member.size)
        if self._files > limits.ARCHIVE_FILES:
            raise TooLarge(f"there are more than {limits.ARCHIVE_FILES:,} files")
        if self._bytes > limits.UNPACKED_BYTES:
            raise TooLarge(f"the files come to more than {format_size(limits.UNPACKED_BYTES)}")
        return member


class _Capped(io.BytesIO):
    def __init__(self, out: IO[bytes], tick: Callable[[], object]) -> None:
        self._out, self._tick = out, tick

    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        self._tick()
        if self._out.tell() + len(data) > limits.ARCHIVE_BYTES:
            most = format_size(limits.ARCHIVE_BYTES)
            raise TooLarge(f"the files come to more than {most}, even when compressed")
        return self._out.write(data)


class _Rationed(io.BytesIO):
    """Gives no more than its reader has been allowed."""

    def __init__(self, source: gzip.GzipFile) -> None:
        self._source = source
        self.allowance = _HEADER_BYTES

    def read(self, size: int | None = -1, /) -> bytes:
        if self.allowance <= 0:
            raise tarfile.ReadError("a header is too large")
        data = self._source.read(size or 0)
        self.allowance -= len(data)
        return data


def _parts(member: tarfile.TarInfo) -> list[str]:
    name = member.name
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise Invalid(f"{quoted(name)} would be outside the folder")
    if not (member.isdir() or (member.isreg() and parts and not member.issparse())):
        raise Invalid(f"{quoted(name)} is neither a plain file nor a folder")
    if len(name) > _PATH_CHARS or len(parts) > _DEPTH + 1:
        raise TooLarge(f"the path {quoted(name)} is too long")
    return parts


@contextmanager
def _entered(root: int, parts: list[str], mode: int = 0o777) -> Iterator[int]:
    """A folder beneath the root, made with this mode if it is missing."""
    folder = os.dup(root)
    try:
        for depth, part in enumerate(parts, 1):
            with suppress(FileExistsError):
                os.mkdir(part, mode if depth == len(parts) else 0o777, dir_fd=folder)
            try:
                inner = os.open(part, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)
            except NotADirectoryError:
                path = quoted("/".join(parts[:depth]))
                raise Invalid(f"{path} is a link or a file, where a folder must be") from None
            os.close(folder)
            folder = inner
        yield folder
    finally:
        os.close(folder)


def _write(parent: int, name: str, member: tarfile.TarInfo, archive: tarfile.TarFile) -> None:
    """The file takes its name only when whole. That replaces a link, and never follows one."""
    content, draft = archive.extractfile(member), f".rota-{os.urandom(8).hex()}"
    assert content is not None
    mode = member.mode & 0o777 | 0o600
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent), "wb") as f:
        try:
            while block := content.read(_BLOCK_BYTES):
                f.write(block)
            f.flush()
            os.utime(f.fileno(), (member.mtime, member.mtime))
            os.rename(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
        except BaseException as error:
            os.unlink(draft, dir_fd=parent)
            if isinstance(error, IsADirectoryError):
                raise Invalid(f"{quoted(member.name)} is a folder, where a file must be") from None
            raise
