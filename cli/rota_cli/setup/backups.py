"""A head in one file: its keys, its archives and its streams, taken while it serves."""

import asyncio
import gzip
import os
import shutil
import subprocess
import tarfile
import time
import zlib
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile, TemporaryDirectory

from msgspec.structs import replace

from rota.bus import streams
from rota.bus.archive import Archive
from rota.bus.connection import Bus
from rota.bus.copying import export_stream, import_stream
from rota.bus.credentials import Authority
from rota.bus.heads import archived
from rota.bus.log import Writer, head
from rota.model.errors import Conflict, CorruptLog, Invalid, NotFound, Unreachable
from rota.model.events import EpochStarted, Event, NodeHealthChanged
from rota.model.records import SCHEDULER, Change
from rota.model.states import NodeState
from rota.scheduler.replica import Replica
from rota.settings import HEAD_FILE, Access, Home, Party
from rota_cli.display.text import say
from rota_cli.local.broker_binary import ensure_server
from rota_cli.local.broker_config import BrokerConfig, free_port
from rota_cli.local.layout import Layout, head_layout
from rota_cli.local.lifeline import start_tied
from rota_cli.setup.heads import Head

_KEPT = (HEAD_FILE, "keys", "archive")
_NOT_KEPT = {streams.SNAPSHOTS, streams.HEADS}  # a cache, and a list of heads that will be gone
_STREAMS = "streams"
_PATIENCE_S = 30


def back_up(home: Home, target: Path) -> int:
    """Gives a position that the backup holds. The file appears whole or not at all."""
    if not home.has_head:
        raise NotFound(f"{home.path} holds no head; run this where `rota init` was run")
    layout = head_layout(home)
    access = layout.load_service_access()
    with TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as scratch:
        copies = Path(scratch, _STREAMS)
        copies.mkdir()
        position = asyncio.run(_export(access, copies))
        with NamedTemporaryFile(dir=scratch, delete=False) as draft:
            with tarfile.open(fileobj=draft, mode="w:gz", compresslevel=1) as tar:
                tar.add(copies, _STREAMS)
                for name in _KEPT:  # after the log, whose older records they may have taken
                    if (home.head / name).exists():
                        tar.add((home.head / name).resolve(), name)
            draft.flush()
            os.fsync(draft.fileno())
        os.replace(draft.name, target)
    return position


def restore_files(home: Home, source: Path) -> Head:
    """Leaves a head's folder that is whole, or none."""
    if home.is_remote or home.head.exists():
        raise Conflict(f"{home.path} is in use; restore into an empty ROTA_HOME")
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(dir=home.path) as scratch:
        layout = Layout(Home(Path(scratch, "head")))
        layout.create()
        folder = layout.home.path
        _unpack(source, folder)
        saved = Head.load(folder)
        if saved is None or not (folder / _STREAMS / f"{streams.LOG}.json").exists():
            raise Invalid(f"{source} is not a backup of a head")
        _load_streams(layout, folder / _STREAMS)
        shutil.rmtree(folder / _STREAMS)
        folder.rename(home.head)
    return saved


async def _export(access: Access, folder: Path) -> int:
    bus = await Bus.connect(access)
    try:
        try:
            async with asyncio.timeout(_PATIENCE_S):
                position, names = await head(bus), await streams.names(bus)
        except TimeoutError:
            raise Unreachable("the log does not answer; see `rota status`") from None
        # The log comes first, so that all that it refers to is in the others.
        for name in sorted(set(names) - _NOT_KEPT, key=streams.LOG.__ne__):
            await export_stream(bus, name, folder)
        await _complete_archive(bus)
        return position
    finally:
        await bus.close()


async def _complete_archive(bus: Bus) -> None:
    """A restore replays all of the log. So fetch what this head lacks, and read what it has."""
    position, end = 1, await _first_in_broker(bus)
    try:
        while position < end:
            position += len(await archived(bus, position))
    except CorruptLog as problem:
        raise CorruptLog(f"no backup was made, as none could be restored: {problem}") from None


async def _check_archive(bus: Bus, archive: Archive) -> None:
    """No other head is there to fetch from."""
    position, end = 1, await _first_in_broker(bus)
    while position < end:
        if not (segment := archive.find(position)):
            raise CorruptLog(f"the backup lacks the record at position {position}; use another")
        position = segment.last.position + 1


async def _first_in_broker(bus: Bus) -> int:
    return (await streams.describe(bus, streams.LOG)).state.first_seq


def _unpack(source: Path, folder: Path) -> None:
    """Plain files only, each private, and none outside the folder."""
    try:
        with tarfile.open(source, "r:gz") as tar:
            for member in tar:
                parts = PurePosixPath(member.name).parts
                if ".." in parts or parts[:1] not in [(name,) for name in (*_KEPT, _STREAMS)]:
                    raise Invalid(f"{source} is not a backup of a head")
                if member.isdir():
                    folder.joinpath(*parts).mkdir(mode=0o700, exist_ok=True)
                elif member.isfile() and (content := tar.extractfile(member)):
                    folder.joinpath(*parts).touch(mode=0o600)
                    with folder.joinpath(*parts).open("wb") as file:
                        shutil.copyfileobj(content, file)
            assert tar.fileobj
            while tar.fileobj.read(1 << 20):  # gzip checks its sum at the end
                pass
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Invalid(f"{source} is damaged, or is not a backup: {error}") from None


def _load_streams(layout: Layout, copies: Path) -> None:
    """With a broker of its own, on loopback, where no scheduler can start an empty log first."""
    authority, config = Authority(layout.keys), BrokerConfig(layout.broker, free_port())
    config.write(authority)
    command: list[str | Path] = [ensure_server(say), "--config", config.file]
    with start_tied(command, subprocess.DEVNULL, layout.broker) as broker:
        try:
            access = authority.access(Party.SERVICE, "head", [config.url])
            asyncio.run(_import(access, Archive(layout.archive), copies))
        finally:
            broker.terminate()


async def _import(access: Access, archive: Archive, copies: Path) -> None:
    access = replace(access, archive=str(archive.folder))
    try:
        bus = await asyncio.wait_for(Bus.connect(access, patient=True), _PATIENCE_S)
    except TimeoutError:
        raise Unreachable("the broker that was to load the backup did not start") from None
    try:
        for description in copies.glob("*.json"):
            await import_stream(bus, description.stem, copies)
        await _check_archive(bus, archive)
        await _mark_restoration(bus)
    finally:
        await bus.close()


async def _mark_restoration(bus: Bus) -> None:
    """Nodes have seen epochs and serials that this log has not.

    So the epoch leaps past any that they could know, and none gets work before it has been heard.
    """
    replica = Replica()
    await replica.advance(bus, follow=False)
    state = replica.state
    events: list[Event] = [EpochStarted("restored from a backup")]
    for node in state.nodes.values():
        if node.reachable and node.state is not NodeState.REMOVED:
            events.append(NodeHealthChanged(node.name, False, node.availability, node.trouble))
    epoch = max(state.epoch + 1, int(time.time()))
    await Writer(bus, replica.mark).append(
        epoch, state.time, state.clock, [Change(SCHEDULER, events)]
    )
