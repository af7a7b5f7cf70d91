"""The streams: the log, the heads that archive it, and two capped caches that give way to it."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from rota.bus import subjects
from rota.bus.connection import Bus
from rota.bus.jetstream import Answer, Code, Patience, Refused, call

LOG = "ROTA_LOG"
HEADS = "ROTA_HEADS"
OUTPUT = "ROTA_OUTPUT"
SNAPSHOTS = "ROTA_SNAPSHOTS"

_LASTING: dict[str, dict[str, Any]] = {
    LOG: {"discard": "new", "deny_delete": True},
    HEADS: {"max_msgs_per_subject": 1},
}
_CACHE_BYTES = 10**9
_FRESH_NS = 3 * 10**9  # replicas answer their leader every second


class State(Struct, frozen=True):
    messages: int
    first_seq: int
    last_seq: int
    bytes: int = 0


class _Replica(Struct):
    name: str = ""
    active: int = 0  # nanoseconds since the leader heard from it; 0 if it never has


class _Group(Struct):
    leader: str = ""
    replicas: tuple[_Replica, ...] = ()  # besides the leader

    @property
    def absent(self) -> list[str]:
        return [each.name for each in self.replicas if not 0 < each.active < _FRESH_NS]

    @property
    def is_led(self) -> bool:
        following = len(self.replicas) - len(self.absent)
        return not self.replicas or (bool(self.leader) and 2 * following >= len(self.replicas))


class _Config(Struct):
    max_bytes: int
    num_replicas: int


class Info(Struct):
    config: _Config
    state: State
    cluster: _Group | None = None


class Stored(Struct, frozen=True):
    subject: str
    seq: int
    data: bytes = b""


class _Fetched(Struct):
    message: Stored


class _Subjects(Struct):
    subjects: dict[str, int] = {}


class _Listed(Struct):
    state: _Subjects


class _Names(Struct):
    streams: list[str] | None = None


async def ensure_streams(bus: Bus, replicas: int = 1) -> None:
    """Makes those that are missing, and changes none that exists."""
    wanted = {
        LOG: [subjects.LOG],
        HEADS: [subjects.every(subjects.HEADS)],
        OUTPUT: [subjects.every(subjects.OUTPUT)],
        SNAPSHOTS: [subjects.SNAPSHOT_PART, subjects.SNAPSHOT_INDEX],
    }
    existing = await names(bus)
    for name, stored in wanted.items():
        if name in existing:
            continue
        config = {"name": name, "subjects": stored, "storage": "file", "num_replicas": replicas}
        try:
            if name in _LASTING:
                config |= _LASTING[name]
                await call(bus, f"STREAM.CREATE.{name}", config, Answer)
            else:
                await create_capped(bus, name, config, _CACHE_BYTES)
        except Refused as refusal:
            if refusal.fault.err_code != Code.NAME_IN_USE:  # by another service, just now
                raise


async def names(bus: Bus) -> list[str]:
    return (await call(bus, "STREAM.NAMES", None, _Names)).streams or []


async def create_capped(bus: Bus, name: str, config: dict[str, Any], size: int) -> None:
    """A server with little storage refuses to set the full size aside."""
    while True:
        try:
            await call(bus, f"STREAM.CREATE.{name}", config | {"max_bytes": size}, Answer)
            return
        except Refused as refusal:
            size //= 8
            if not refusal.fault.is_lack_of_room or not size:
                raise


async def describe(bus: Bus, stream: str) -> Info:
    """As told by a leader that a majority still follows: a cut-off one answers for a while too."""
    patience = Patience(f"reach the leader of {stream}")
    while True:
        info = await call(bus, f"STREAM.INFO.{stream}", None, Info)
        if info.cluster is None or info.cluster.is_led:
            return info
        await patience.pause("it has lost its majority")


async def fetch(bus: Bus, stream: str, which: int | str) -> bytes | None:
    """The message at a sequence, or the last on a subject, from the stream's leader."""
    stored = await _get(bus, stream, {"seq" if isinstance(which, int) else "last_by_subj": which})
    return stored.data if stored else None


async def fetch_next(bus: Bus, stream: str, pattern: str, after: int) -> Stored | None:
    """The first message after a sequence whose subject matches."""
    return await _get(bus, stream, {"seq": after + 1, "next_by_subj": pattern})


async def _get(bus: Bus, stream: str, request: dict[str, int | str]) -> Stored | None:
    try:
        return (await call(bus, f"STREAM.MSG.GET.{stream}", request, _Fetched)).message
    except Refused as refusal:
        if refusal.fault.err_code == Code.NO_MESSAGE:
            return None
        raise


async def subjects_in(bus: Bus, stream: str, pattern: str) -> list[str]:
    found: list[str] = []
    while True:
        request = {"subjects_filter": pattern, "offset": len(found)}
        page = (await call(bus, f"STREAM.INFO.{stream}", request, _Listed)).state.subjects
        if not page:
            return found
        found += page


async def discard(bus: Bus, stream: str, pattern: str) -> None:
    await call(bus, f"STREAM.PURGE.{stream}", {"filter": pattern}, Answer)


async def discard_before(bus: Bus, stream: str, sequence: int) -> None:
    if sequence > 1:  # 2.10 takes 1 to mean everything
        await call(bus, f"STREAM.PURGE.{stream}", {"seq": sequence}, Answer)


async def shed_caches(bus: Bus) -> bool:
    """Drops the older half of the output, or else the snapshots. False if nothing went."""
    output = (await describe(bus, OUTPUT)).state
    with suppress(Refused):  # on a full disk, even this can fail
        if output.messages > 1:  # the last stays, so that readers can reach the stream's head
            await discard_before(bus, OUTPUT, output.last_seq + 1 - output.messages // 2)
            return True
        if (snapshots := (await describe(bus, SNAPSHOTS)).state).messages:
            await discard_before(bus, SNAPSHOTS, snapshots.last_seq + 1)
            return True
    return False
