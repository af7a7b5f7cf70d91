"""The engine's state as of a place in the log, and the snapshots that shorten the way there.

A snapshot is a cache. One that is damaged, or from other code or another log, costs only time.
"""

import hashlib
import io
import logging
import pickle
import time
from contextlib import aclosing
from dataclasses import dataclass, field
from enum import Enum, EnumType
from functools import cache
from pathlib import Path
from typing import Any

import rota.engine
import rota.model
from rota.bus.connection import Bus
from rota.bus.log import load_snapshot, read
from rota.engine.apply import replay
from rota.engine.state import State
from rota.model.records import Mark

_log = logging.getLogger(__name__)


def steady_clock() -> float:
    """Unlike `time.monotonic`, it goes on while the machine is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@dataclass
class Replica:
    state: State = field(default_factory=State)
    mark: Mark = field(default_factory=Mark)
    read_at: float = field(default_factory=steady_clock)  # when the record at the mark came
    unsaved_s: float = 0  # the work that this state holds, and no snapshot is known to

    async def advance(self, bus: Bus, *, follow: bool) -> None:
        async with aclosing(read(bus, self.mark, follow=follow)) as batches:
            async for entries in batches:
                self.read_at = steady_clock()
                for entry in entries:
                    replay(self.state, entry.record)
                    self.mark = entry.mark
                self.unsaved_s += steady_clock() - self.read_at

    def snapshot(self) -> bytes:
        return _code_hash() + pickle.dumps((self.mark, self.state), pickle.HIGHEST_PROTOCOL)

    @classmethod
    def of_snapshot(cls, data: bytes) -> "Replica":
        if not data.startswith(_code_hash()):
            raise pickle.UnpicklingError("another version of Rota made it")
        mark, state = _StateUnpickler(io.BytesIO(data[len(_code_hash()) :])).load()
        return cls(state, mark)


async def restore(bus: Bus) -> Replica:
    """The state at the head of the log."""
    if data := await load_snapshot(bus):
        try:
            replica = Replica.of_snapshot(data)
            await replica.advance(bus, follow=False)
        except Exception as error:  # if the fault is the log's, it comes again
            _log.warning("the snapshot is of no use, so the whole log is replayed: %s", error)
        else:
            return replica
    replica = Replica()
    await replica.advance(bus, follow=False)
    return replica


class _StateUnpickler(pickle.Unpickler):
    """Makes Rota's own data and nothing else, whoever wrote the bytes."""

    _OTHERS = frozenset({"deque", "datetime", "timezone", "timedelta"})

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("builtins", "getattr"):
            return _member
        own = module.startswith(("rota.engine.", "rota.model.")) and name.isidentifier()
        if own or (module in ("collections", "datetime") and name in self._OTHERS):
            found = super().find_class(module, name)
            if isinstance(found, type):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not part of the state")


def _member(kind: type[Enum], name: str) -> Enum:
    """Stands in for `getattr`, by which some Pythons, such as Debian 12's, pickle enums."""
    if not isinstance(kind, EnumType):
        raise pickle.UnpicklingError(f"the attribute {name} is not part of the state")
    return kind[name]


@cache
def _code_hash() -> bytes:
    digest = hashlib.sha256()
    for package in (rota.engine, rota.model):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()
