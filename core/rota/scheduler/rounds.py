"""One round of the leader: messages in, and a record with the replies that wait for it out."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rota.bus import subjects
from rota.bus.connection import Bus, Msg
from rota.engine.leader import Leader, Undecided
from rota.engine.state import Answer, State
from rota.engine.supplies import Permit
from rota.model.accounts import Erasing, Sealing
from rota.model.calls import Call
from rota.model.commands import AnyCommand
from rota.model.enrolment import Enrol
from rota.model.errors import Invalid, RotaError, TooLarge
from rota.model.reports import Heartbeat, Report
from rota.model.requests import Part, Reply, decode, refusal
from rota.model.transfers import TransferCommand
from rota.scheduler.headroom import NewWork, require_headroom
from rota.scheduler.inbox import Staging, decode_command
from rota.scheduler.observer import Observer

_HEARTBEATS = msgspec.json.Decoder(Heartbeat)
_REPORTS = msgspec.json.Decoder(Report)
_ENROLMENTS = msgspec.json.Decoder(Enrol)
_FOR_THE_DEPOT = Sealing | Erasing | TransferCommand
_CALLS = msgspec.json.Decoder(Call)

_COMMANDS_S = 0.05  # of a round; the rest wait for the next, so that results are never far behind

_log = logging.getLogger(__name__)


class Errand(NamedTuple):
    """Stands among a round's replies for an answer that the depot has yet to give."""

    request: Any
    verdict: Any


def _errand_or(request: object, verdict: Any) -> Any:
    needs_depot = isinstance(request, _FOR_THE_DEPOT) or isinstance(verdict, Permit)
    return Errand(request, verdict) if needs_depot else verdict


@dataclass
class Replies:
    waiting: list[tuple[Msg, Any]] = field(default_factory=list)  # with a result or a RotaError

    def send(self, bus: Bus, position: int) -> None:
        for message, outcome in self.waiting:
            reply = refusal(outcome) if isinstance(outcome, RotaError) else Reply(position, outcome)
            try:
                bus.reply(message, msgspec.json.encode(reply))
            except TooLarge:
                problem = TooLarge("the command took effect, but its answer fits in no message")
                bus.reply(message, msgspec.json.encode(refusal(problem)))

    def refuse(self, error: RotaError, state: State) -> None:
        """The round came to nothing. A retry of what an earlier one did still gets its answer."""
        self.waiting = [(each, _logged_answer(state, each, error)) for each, _ in self.waiting]


def _logged_answer(state: State, message: Msg, otherwise: RotaError) -> Any:
    if message.subject.startswith(subjects.COMMAND):
        with suppress(Invalid):
            command = decode_command(message.data)
            answer = state.answers.get((subjects.caller(message.subject), command.request_id or ""))
            if answer and answer.clock < state.clock:
                return _repeated(answer, command)
    return otherwise


def _repeated(answer: Answer, command: AnyCommand) -> Any:
    if isinstance(command, Part) and command.number + 1 < command.total:
        return command.number
    return answer.result


class Rounds:
    def __init__(self, leader: Leader, observer: Observer, storage: Path) -> None:
        self._leader, self._observer, self._storage = leader, observer, storage
        self._staging = Staging()
        self._complained: set[str] = set()

    def take_node_messages(self, messages: dict[str, list[Msg]], replies: Replies) -> None:
        leader = self._leader
        for node, each in messages.items():
            for message in each:
                try:
                    if message.subject.startswith(subjects.REPORT):
                        leader.report(node, decode(_REPORTS, message.data))
                    elif message.subject.startswith(subjects.HEARTBEAT):
                        leader.heartbeat(node, decode(_HEARTBEATS, message.data))
                    elif message.subject.startswith(subjects.ENROL):
                        badge = leader.enrol(node, decode(_ENROLMENTS, message.data))
                        replies.waiting.append((message, badge))
                    else:
                        call = decode(_CALLS, message.data)
                        replies.waiting.append((message, _errand_or(call, leader.call(node, call))))
                except RotaError as error:
                    if message.reply:
                        replies.waiting.append((message, error))
                    elif node not in self._complained:
                        self._complained.add(node)
                        _log.warning("dropped a message of node %s: %s", node, error)

    def take_commands(
        self, commands: Iterable[tuple[str, Msg]], replies: Replies
    ) -> tuple[str, Msg, bytes] | None:
        """Stops at a command that came in parts, and gives it back: it may take seconds."""
        deadline = time.monotonic() + _COMMANDS_S
        for user, message in commands:
            if (whole := self.take_command(user, message, message.data, replies)) is not None:
                return user, message, whole
            if time.monotonic() > deadline:
                break
        return None

    def take_command(self, user: str, message: Msg, data: bytes, replies: Replies) -> bytes | None:
        replies.waiting.append((message, None))
        try:
            command = decode_command(data)
            answer = self._leader.state.answers.get((user, command.request_id or ""))
            if isinstance(command, NewWork) and not answer:
                require_headroom(self._storage)
            if not isinstance(command, Part):
                outcome = self._leader.command(user, self._observer.admit(user, command))
                outcome = _errand_or(command, outcome)
            elif data is not message.data:
                raise Invalid("a part cannot hold another part")
            elif answer:
                outcome = _repeated(answer, command)
            elif (whole := self._staging.add(user, command)) is not None:
                replies.waiting.pop()
                return whole
            else:
                outcome = command.number
        except RotaError as error:
            if isinstance(error, Undecided):
                _log.exception("a command of %s failed", user)
            outcome = error
        replies.waiting[-1] = (message, outcome)
        return None
