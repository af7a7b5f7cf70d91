"""Where a local cluster keeps what, and the plan that it was last started with."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rota.model.errors import Invalid
from rota.model.units import plural
from rota.settings import Access, Home, write_private


class Plan(Struct, frozen=True):
    admin: str
    port: int
    nodes: int
    cores: int  # of each node

    @property
    def node_names(self) -> list[str]:
        return [f"n{number}" for number in range(1, self.nodes + 1)]

    def __str__(self) -> str:
        return f"{plural(self.nodes, 'node')} of {plural(self.cores, 'core')}"


class NodeFolder(Struct, frozen=True):
    path: Path

    @property
    def access(self) -> Path:
        return self.path / "access.json"

    @property
    def config(self) -> Path:
        return self.path / "node.toml"

    @property
    def spool(self) -> Path:
        return self.path / "spool"


class Layout:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.lock = home.path / "lock"
        self.keys = home.path / "keys"
        self.service_access = self.keys / "service.json"
        self.broker = home.path / "broker"
        self.database = home.path / "projections" / "rota.db"
        self.archive = home.path / "archive"
        self.logs = home.path / "logs"
        self._nodes = home.path / "nodes"
        self._plan = home.path / "plan.json"

    def create(self) -> None:
        """A folder that holds other things keeps its mode. All that Rota adds is private anyway."""
        self.home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.listdir(self.home.path):
            self.home.path.chmod(0o700)
        for folder in (self.keys, self.broker, self.database.parent, self.logs, self._nodes):
            folder.mkdir(mode=0o700, exist_ok=True)

    def log(self, service: str) -> Path:
        return self.logs / f"{service}.log"

    def node(self, name: str) -> NodeFolder:
        return NodeFolder(self._nodes / name)

    def nodes(self) -> list[NodeFolder]:
        """With those that are left from a larger plan."""
        return [NodeFolder(path) for path in sorted(self._nodes.glob("n*"))]

    def load_service_access(self) -> Access:
        return replace(Access.load(self.service_access), archive=str(self.archive))

    def load_plan(self) -> Plan | None:
        try:
            return msgspec.json.decode(self._plan.read_bytes(), type=Plan)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Invalid(f"{self._plan} is damaged ({error}); delete it") from None

    def save_plan(self, plan: Plan) -> None:
        write_private(self._plan, msgspec.json.encode(plan))


def head_layout(home: Home) -> Layout:
    """A head has a folder to itself, so that a local cluster's data beside it is left alone."""
    return Layout(Home(home.head))
