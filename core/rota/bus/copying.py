"""Copies whole streams to files and back, with JetStream's snapshots, which keep sequences."""

import asyncio
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from rota.bus.connection import Bus, Msg
from rota.bus.jetstream import Refused, call, decode_answer
from rota.model.errors import Unreachable

_CHUNK_BYTES = 128 * 1024
_CHUNK_S = 60
_UNPACK_S = 3600


class _Description(Struct):
    config: dict[str, Any]
    state: dict[str, Any]


class _Intake(Struct):
    deliver_subject: str


async def export_stream(bus: Bus, name: str, folder: Path) -> None:
    """Writes NAME.json and NAME.s2."""
    chunks: asyncio.Queue[Msg] = asyncio.Queue()  # bounded by the server, which awaits each ack
    subscription = await bus.subscribe(bus.new_inbox(), chunks.put_nowait)
    try:
        request = {"deliver_subject": subscription.subject, "no_consumers": True}
        endpoint = f"$JS.API.STREAM.SNAPSHOT.{name}"
        answer = await _ask(bus, endpoint, msgspec.json.encode(request), _CHUNK_S)
        with (folder / f"{name}.s2").open("wb") as file:
            while (chunk := await asyncio.wait_for(chunks.get(), _CHUNK_S)).data:
                file.write(chunk.data)
                bus.reply(chunk, b"")
    except TimeoutError:
        raise Unreachable(f"the broker stopped sending {name}") from None
    finally:
        await subscription.unsubscribe()
    if chunk.headers and chunk.headers["Status"] != "204":
        raise Unreachable(f"the broker gave up on {name}, with status {chunk.headers['Status']}")
    (folder / f"{name}.json").write_bytes(answer)


async def import_stream(bus: Bus, name: str, folder: Path) -> None:
    """Into a lone broker that has no such stream."""
    description = msgspec.json.decode((folder / f"{name}.json").read_bytes(), type=_Description)
    description.config["num_replicas"] = 1
    subject = (await call(bus, f"STREAM.RESTORE.{name}", description, _Intake)).deliver_subject
    with (folder / f"{name}.s2").open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            await _ask(bus, subject, chunk, _CHUNK_S)
    await _ask(bus, subject, b"", _UNPACK_S)


async def _ask(bus: Bus, subject: str, data: bytes, timeout_s: float) -> bytes:
    """Once only: a repeat would garble the copy."""
    answer = await bus.request(subject, data, timeout_s)
    if answer.startswith(b"-ERR"):
        raise Unreachable(f"the broker said {answer.decode(errors='replace')}")
    if answer and (fault := decode_answer(answer).error):
        raise Refused(fault)
    return answer
