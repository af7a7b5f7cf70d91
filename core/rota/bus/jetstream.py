"""Calls to JetStream's API, in which an outage is something to wait out."""

import asyncio
import logging
from enum import IntEnum
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from rota.bus.connection import Bus
from rota.model.errors import RotaError, Unreachable

T = TypeVar("T")

ANSWER_S = 2.0
"""How long to wait before asking again. A server that has just died swallows requests."""

_log = logging.getLogger(__name__)


class Code(IntEnum):
    ACCOUNT_FULL = 10002
    NO_PEERS = 10005
    UNAVAILABLE = 10008
    NO_LEADER = 10009
    INSUFFICIENT_RESOURCES = 10023
    NO_MESSAGE = 10037
    NOT_ENABLED_FOR_ACCOUNT = 10039
    STORAGE_EXCEEDED = 10047
    NAME_IN_USE = 10058
    NO_STREAM = 10059
    WRONG_SEQUENCE = 10071
    NOT_ENABLED = 10076
    STORE_FAILED = 10077
    STREAM_OFFLINE = 10118
    ID_IN_FLIGHT = 10158
    WRONG_SEQUENCE_IN_FLIGHT = 10164
    QUEUE_FULL = 10167


PASSING = {
    Code.NO_PEERS,
    Code.UNAVAILABLE,
    Code.NO_LEADER,
    Code.NOT_ENABLED_FOR_ACCOUNT,
    Code.NOT_ENABLED,
    Code.NO_STREAM,
    Code.STREAM_OFFLINE,
    Code.ID_IN_FLIGHT,
    Code.WRONG_SEQUENCE_IN_FLIGHT,
    Code.QUEUE_FULL,
}
"""Answers of a broker that is starting, electing or busy, or that no scheduler has set up."""

_OVER_A_LIMIT = {Code.ACCOUNT_FULL, Code.INSUFFICIENT_RESOURCES, Code.STORAGE_EXCEEDED}
_NO_ROOM = ("no space left on device", "disk quota exceeded", "insufficient storage")


class Fault(Struct, frozen=True):
    err_code: int = 0
    description: str = ""

    @property
    def is_lack_of_room(self) -> bool:
        return self.err_code in _OVER_A_LIMIT or any(each in self.description for each in _NO_ROOM)


class Answer(Struct, frozen=True):
    error: Fault | None = None
    seq: int = 0  # of a message that was stored


decode_answer = msgspec.json.Decoder(Answer).decode


class Refused(RotaError):
    """JetStream said no, and would again."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(f"the broker refused: {fault.description}")
        self.fault = fault


class Patience:
    """The pauses between tries of one thing, with a line in the log if it takes long."""

    def __init__(self, doing: str) -> None:
        self._doing = doing
        self._tries = 0

    async def pause(self, problem: object) -> None:
        self._tries += 1
        if self._tries % 200 == 20:
            _log.warning("still trying to %s: %s", self._doing, problem)
        await asyncio.sleep(min(0.01 * self._tries, 0.25))


async def store(bus: Bus, subject: str, data: bytes, timeout_s: float) -> int:
    """One try at adding a message to its stream. Gives its sequence."""
    answer = decode_answer(await bus.request(subject, data, timeout_s))
    if answer.error:
        raise Refused(answer.error)
    return answer.seq


async def call(bus: Bus, endpoint: str, body: Any, answer_type: type[T]) -> T:
    """Asks until there is an answer, so the call must be safe to repeat."""
    data = b"" if body is None else msgspec.json.encode(body)
    patience = Patience(f"call {endpoint}")
    timeout_s = ANSWER_S / 2
    while True:
        try:
            reply = await bus.request(f"$JS.API.{endpoint}", data, timeout_s)
        except Unreachable as problem:
            timeout_s = min(timeout_s * 1.5, 2 * ANSWER_S)
            await patience.pause(problem)
            continue
        fault = decode_answer(reply).error
        if not fault:
            return msgspec.json.decode(reply, type=answer_type)
        if fault.err_code not in PASSING or fault.is_lack_of_room:
            raise Refused(fault)
        await patience.pause(fault.description)
