"""Where Rota keeps its files, and how each party connects. Nothing here loads NATS."""

import os
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

import msgspec
from msgspec import Struct

from rota.model.errors import Forbidden, Invalid

HEAD_FILE = "head.json"


class Party(StrEnum):
    USER = "user"
    NODE = "node"
    SERVICE = "service"
    TOKEN = "token"  # can only enrol


class Access(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How one party connects."""

    servers: list[str]
    name: str  # the last token of its subjects
    creds: str  # the path of its .creds file
    ca: str | None = None  # the path of the certificate that the broker's must be signed by
    party: Party = Party.USER
    archive: str | None = None  # a service's folder for the records that have left the broker

    @classmethod
    def load(cls, path: Path) -> "Access":
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Invalid(f"{path} does not say how to connect: {error}") from None

    def save(self, path: Path) -> None:
        write_private(path, msgspec.json.encode(self))


class Home(Struct, frozen=True):
    """The folder with a user's connection settings and the local cluster's data."""

    path: Path

    @classmethod
    def find(cls) -> "Home":
        if chosen := os.environ.get("ROTA_HOME"):
            return cls(Path(chosen).expanduser().absolute())
        from platformdirs import user_data_path

        return cls(user_data_path("rota"))

    @property
    def remote_access_file(self) -> Path:
        return self.path / "remote.json"

    @property
    def local_access_file(self) -> Path:
        """Written once the local cluster serves."""
        return self.path / "local.json"

    @property
    def control_pipe(self) -> Path:
        """A FIFO that the local cluster's supervisor reads for as long as it lives."""
        return self.path / "control"

    @property
    def head(self) -> Path:
        """Where `rota init` keeps a head."""
        return self.path / "head"

    @property
    def joined(self) -> Path:
        """Where `rota join` keeps a folder for each node."""
        return self.path / "joined"

    @property
    def joined_nodes(self) -> list[str]:
        return sorted(path.parent.name for path in self.joined.glob("*/access.json"))

    @property
    def has_head(self) -> bool:
        """A `rota init` that failed may have left the folder, with keys but no head in it."""
        return (self.head / HEAD_FILE).exists()

    @property
    def has_stations(self) -> bool:
        """This machine runs a part of a shared cluster."""
        return self.has_head or bool(self.joined_nodes)

    @property
    def is_remote(self) -> bool:
        """A remote cluster is set up here, so a local one is never started."""
        return os.path.lexists(self.remote_access_file) or bool(self.joined_nodes)

    @property
    def is_supervised(self) -> bool:
        """The local cluster is starting, running or stopping."""
        try:
            # This fails for a FIFO that nobody reads. Unlike a pid, that cannot go stale.
            os.close(os.open(self.control_pipe, os.O_WRONLY | os.O_NONBLOCK))
        except OSError:
            return False
        return True

    def user_access(self) -> Access | None:
        """None if nothing is set up, or the local cluster is not running."""
        if os.path.lexists(self.remote_access_file):
            return Access.load(self.remote_access_file)
        if self.is_remote:
            raise Forbidden(f"{self.path} holds a node, but no user; `rota login` adds one")
        try:
            return Access.load(self.local_access_file) if self.is_supervised else None
        except FileNotFoundError:
            return None


def create_private(path: Path, data: bytes) -> bytes:
    """Gives what the file holds, which is `data` only for the first of all who come to make it."""
    if not path.exists():
        draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
        write_private(draft, data)
        with suppress(FileExistsError):
            path.hardlink_to(draft)  # unlike a rename, it replaces nothing
        draft.unlink()
    return path.read_bytes()


def write_private(path: Path, data: bytes) -> None:
    """Replaces a file, whole or not at all, with one that only its owner could ever read."""
    from tempfile import NamedTemporaryFile

    if path.is_file() and path.read_bytes() == data:
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
        try:
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
            os.replace(draft.name, path)
        except OSError:
            os.unlink(draft.name)
            raise
