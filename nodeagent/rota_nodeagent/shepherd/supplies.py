"""What an attempt needs from the head before it starts, and the files that it sends back.

All of this runs as the job's account. Secrets stay in the shepherd's memory.
"""

import fcntl
import glob
import io
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import blake2b
from itertools import count
from pathlib import Path

from rota import archives
from rota.model.calls import CallResult, FetchSecrets, FetchUpload, StoreDownload, Supply
from rota.model.errors import RotaError
from rota.model.orders import Launch
from rota.model.placeholders import fill
from rota_nodeagent.protocol import Answer
from rota_nodeagent.shepherd.launcher import NotLaunched
from rota_nodeagent.shepherd.order import Order

_LOCK_AGAIN_S = 0.01
_MARK_BYTES = 16


class Supplies:
    def __init__(
        self, ask: Callable[[Supply | None], Answer], pause: Callable[[float], None]
    ) -> None:
        """Both let the shepherd attend to other things, and raise if the attempt must end."""
        self._ask, self._pause = ask, pause
        self._folder = ""
        self._secrets_of: Launch | None = None
        self._secrets: dict[str, str] = {}
        self._scratch: _Scratch | None = None

    def secrets(self, order: Order) -> dict[str, str]:
        """Attempts that came in one order share one fetch."""
        if order.launch is not self._secrets_of:
            try:
                self._secrets = self._call(FetchSecrets()).secrets
            except RotaError as error:
                raise NotLaunched(f"cannot get its secrets: {error}") from None
            self._secrets_of = order.launch
        return self._secrets

    def forget(self) -> None:
        self._secrets_of, self._secrets, self._scratch, self._folder = None, {}, None, ""

    def workplace(self, order: Order) -> str:
        """The job's scratch. The first shepherd of the node to come fills it, and others wait."""
        job = order.job
        try:
            self._folder = self._folder or self._ask(None).folder
            path = Path(self._folder, str(job.job))
            if not self._scratch or self._scratch.path != path:
                self._scratch = _Scratch(path)
            if not self._scratch.is_filled(job.upload_id):
                self._fill(self._scratch, job.upload_id)
        except (RotaError, OSError) as error:
            raise NotLaunched(f"cannot get the job's files: {error}") from None
        return str(self._scratch.work)

    def send_back(self, order: Order) -> None:
        """Stores the matching files that are new or changed. Raises a `RotaError` or OSError."""
        scratch = self._scratch
        assert scratch is not None
        entries = {}
        for entry in scratch.unsent(_matches(order, str(scratch.work))):
            entries[entry.name] = entry
            self._pause(0)
        if entries:
            name = os.urandom(16).hex()
            with tempfile.TemporaryFile(dir=scratch.path) as file:
                archives.pack(entries.values(), file, lambda: self._pause(0))
                for piece in archives.pieces_of(file):
                    self._call(StoreDownload(name, piece))
            scratch.note_sent(iter(entries.values()))

    def _fill(self, scratch: "_Scratch", upload_id: str) -> None:
        scratch.path.mkdir(mode=0o700, exist_ok=True)
        with open(scratch.path / "lock", "wb") as lock:
            while not _try_lock(lock.fileno()):
                self._pause(_LOCK_AGAIN_S)
            if scratch.is_filled(upload_id):
                return
            shutil.rmtree(scratch.work, ignore_errors=True)  # of a try that was cut short
            scratch.work.mkdir(exist_ok=True)
            if upload_id:
                archives.unpack(io.BufferedReader(_Joined(self._upload())), str(scratch.work), {})
                scratch.note_sent(archives.walk(str(scratch.work), ""))
            scratch.declare_filled(upload_id)

    def _upload(self) -> Iterator[bytes]:
        for number in count():
            piece = self._call(FetchUpload(number)).piece
            assert piece is not None
            yield piece.data
            if piece.is_last:
                return

    def _call(self, request: Supply) -> CallResult:
        return self._ask(request).reply.result or CallResult()


class _Scratch:
    """A job's folder on this node, which the shepherds of its account share."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / "work"
        self._marks = path / "sent"  # one for each version of a file that the owner has
        self._sent: set[bytes] = set()
        self._read_bytes = 0

    def is_filled(self, upload_id: str) -> bool:
        return (self.path / f"filled-{upload_id}").exists()

    def declare_filled(self, upload_id: str) -> None:
        for earlier in self.path.glob("filled-*"):
            earlier.unlink()
        (self.path / f"filled-{upload_id}").touch()

    def unsent(self, entries: Iterator[archives.Entry]) -> Iterator[archives.Entry]:
        with suppress(FileNotFoundError), open(self._marks, "rb") as marks:
            marks.seek(self._read_bytes)
            while len(mark := marks.read(_MARK_BYTES)) == _MARK_BYTES:
                self._sent.add(mark)
                self._read_bytes += _MARK_BYTES
        return (e for e in entries if _mark(e) not in self._sent and not _is_being_written(e))

    def note_sent(self, entries: Iterator[archives.Entry]) -> None:
        with open(self._marks, "ab", buffering=0) as marks:
            marks.write(b"".join(map(_mark, entries)))


class _Joined(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._rest = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if not (size := self._rest.readinto(buffer)):
            self._rest = io.BytesIO(next(self._blocks, b""))
            size = self._rest.readinto(buffer)
        return size


def _matches(order: Order, work: str) -> Iterator[archives.Entry]:
    batch, step = order.batch, order.serial - order.batch.serial
    for pattern in order.job.download:
        if batch.indexes:
            item = glob.escape(batch.items[step]) if batch.items else None
            pattern = fill(pattern, batch.indexes[step], item)
        for found in glob.iglob(pattern, root_dir=work, recursive=True):
            name = os.path.normpath(found)
            is_inside = not os.path.isabs(name) and name.partition("/")[0] != ".."
            if is_inside and os.path.exists(path := f"{work}/{found}"):
                with suppress(FileNotFoundError):
                    yield from archives.walk(path, "" if name == "." else name)


def _mark(entry: archives.Entry) -> bytes:
    status = entry.status
    is_file = stat.S_ISREG(status.st_mode)
    version = (entry.name, is_file and (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return blake2b(ascii(version).encode(), digest_size=_MARK_BYTES).digest()


def _is_being_written(entry: archives.Entry) -> bool:
    """By another task, which will send it. Linux refuses a lease on a file that has a writer."""
    if not stat.S_ISREG(entry.status.st_mode):
        return False
    try:
        with open(os.open(entry.path, os.O_NONBLOCK), "rb", buffering=0) as file:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
