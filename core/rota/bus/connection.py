"""A party's connection to the broker, which mends itself for ever.

Nothing waits in the client: a message goes to the socket at once or is dropped, so nothing stale
is sent after an outage, and handlers run straight from the read loop. A party that falls too far
behind is cut off by the broker, which is logged like any other lost connection.
"""

import asyncio
import logging
import os
import random
import re
from collections.abc import Callable, Mapping
from itertools import count

from nats.aio.msg import Msg

from rota.bus import subjects
from rota.bus.link import Link
from rota.model import limits
from rota.model.errors import Forbidden, Invalid, RotaError, TooLarge, Unreachable, quoted
from rota.settings import Access

__all__ = ["Bus", "Msg", "NoResponders", "Subscription"]

PING_S = 2.0
"""A link that has been silent this long is pinged, and given up after three more such spells."""

_FIRST_RETRY_S = 0.01
_LONGEST_RETRY_S = 1.0
_WORD = re.compile(r"[!-~]{1,1024}")

_log = logging.getLogger(__name__)
_log.addHandler(logging.NullHandler())  # a client's user sees exceptions, and no more


class NoResponders(Unreachable):
    """Nobody listens on the subject, so the request was not delivered."""


class Subscription:
    def __init__(
        self, bus: "Bus", sid: int, subject: str, queue: str, handler: Callable[[Msg], None]
    ) -> None:
        self._bus = bus
        self._sid = sid
        self.subject = subject
        self.handler = handler
        self.on_outage: Callable[[], None] | None = None  # from then, messages may be missing
        self.denied = False
        self.command = f"SUB {_word(subject)} {queue and _word(queue)} {sid}\r\n".encode()

    async def unsubscribe(self) -> None:
        if self._bus._subscriptions.pop(self._sid, None):
            self._bus._write(b"UNSUB %d\r\n" % self._sid)


class Bus:
    """Make one with `connect`, and use it from that event loop alone."""

    _keeper: asyncio.Task[None]

    def __init__(self, access: Access, creds_text: str | None) -> None:
        self.name = access.name
        self.access = access
        self._creds_text = creds_text
        self._loop = asyncio.get_running_loop()
        self._link: Link | None = None
        self._linked = asyncio.Event()
        self._is_closing = False
        self._numbers = count(1)
        self._subscriptions: dict[int, Subscription] = {}
        self._requests: dict[str, tuple[str, asyncio.Future[bytes]]] = {}  # by reply subject
        self._inbox = f"{subjects.inbox(access.party, access.name)}.{os.urandom(12).hex()}"
        self._replies = self._register(f"{self._inbox}.*", "", self._on_reply)

    @classmethod
    async def connect(
        cls,
        access: Access,
        *,
        patient: bool = False,
        on_reconnect: Callable[[], object] | None = None,
        creds_text: str | None = None,
    ) -> "Bus":
        """Raises `Unreachable` if no server takes the connection, or if `patient` keeps trying.

        `on_reconnect` is called after each outage, once the subscriptions are back. With
        `creds_text` no file is read, and `access.creds` only names the credentials in errors.
        """
        bus = cls(access, creds_text)
        link = await (bus._dial_patiently() if patient else bus._dial())
        bus._keeper = asyncio.create_task(bus._keep(link, on_reconnect))
        if bus._replies.denied:
            await bus.close()
            raise Forbidden(f"{access.creds} is not for the {access.party} {access.name}")
        return bus

    @property
    def is_connected(self) -> bool:
        return self._link is not None

    def publish(
        self, subject: str, data: bytes, reply: str = "", headers: Mapping[str, str] | None = None
    ) -> None:
        """Sends now, or never if disconnected."""
        self._write(_frame(_word(subject), reply and _word(reply), data, headers))

    def reply(self, message: Msg, data: bytes) -> None:
        if message.reply:
            self._write(_frame(message.reply, "", data, None))

    async def request(
        self, subject: str, data: bytes, timeout_s: float, headers: Mapping[str, str] | None = None
    ) -> bytes:
        """Raises `NoResponders` or `Forbidden` if nothing was delivered, else `Unreachable`."""
        if self._link is None:
            await self._await_link(min(timeout_s, _LONGEST_RETRY_S))
        reply = f"{self._inbox}.{next(self._numbers)}"
        self._write(_frame(_word(subject), reply, data, headers))
        answer: asyncio.Future[bytes] = self._loop.create_future()
        self._requests[reply] = subject, answer
        timer = self._loop.call_later(timeout_s, _expire, answer, subject, timeout_s)
        try:
            return await answer
        finally:
            timer.cancel()
            del self._requests[reply]

    async def subscribe(
        self, subject: str, handler: Callable[[Msg], None], queue: str = ""
    ) -> Subscription:
        """Returns once the server knows, if connected. The handler is called in order."""
        subscription = self._register(subject, queue, handler)
        await self.flush()
        if subscription.denied:
            await subscription.unsubscribe()
            raise Forbidden(f"{self.name} may not subscribe to {subject}")
        return subscription

    def new_inbox(self) -> str:
        """A subject that only this party can subscribe to, for a stream of replies."""
        return f"{self._inbox}.stream.{next(self._numbers)}"

    async def flush(self) -> None:
        """Waits until the server has all that was sent so far, or the link is lost."""
        if self._link:
            await _round_trip(self._link)

    async def close(self) -> None:
        """Handlers get nothing more, since what they work on is usually closed already."""
        self._is_closing = True
        try:
            if self._link:
                await _round_trip(self._link, PING_S)
        finally:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])
            await self._drop_link("the connection was closed")

    def _write(self, data: bytes) -> None:
        if self._link:
            self._link.write(data)

    def _register(self, subject: str, queue: str, handler: Callable[[Msg], None]) -> Subscription:
        sid = next(self._numbers)
        subscription = self._subscriptions[sid] = Subscription(self, sid, subject, queue, handler)
        self._write(subscription.command)
        return subscription

    def _on_message(self, sid: int, message: Msg) -> None:
        subscription = self._subscriptions.get(sid)
        if subscription and (subscription is self._replies or not self._is_closing):
            try:
                subscription.handler(message)
            except Exception:
                _log.exception("a message on %s could not be handled", quoted(message.subject))

    def _on_reply(self, message: Msg) -> None:
        if request := self._requests.get(message.subject):
            subject, answer = request
            if message.headers and message.headers["Status"] == "503":
                _fail(answer, NoResponders(f"nothing is serving {subject}"))
            elif not answer.done():
                answer.set_result(message.data)

    def _on_denial(self, denial: str) -> None:
        _log.warning("the broker refused %s: %s", self.name, denial)
        for subject, answer in self._requests.values():
            if f'publish to "{subject.lower()}"' in denial:
                _fail(answer, Forbidden(f"{self.name} may not publish to {subject}"))
        for subscription in self._subscriptions.values():
            if f'subscription to "{subscription.subject.lower()}"' in denial:
                subscription.denied = True

    async def _await_link(self, timeout_s: float) -> None:
        try:
            async with asyncio.timeout(timeout_s):
                await self._linked.wait()
        except TimeoutError:
            raise Unreachable(f"not connected to {', '.join(self.access.servers)}") from None

    async def _dial(self) -> Link:
        problems = []
        for server in random.sample(self.access.servers, len(self.access.servers)):
            link = Link(self._on_message, self._on_denial)
            try:
                await link.open(server, self.access, self._creds_text)
            except Unreachable as problem:
                problems.append(str(problem))
                continue
            link.write(b"".join(each.command for each in self._subscriptions.values()))
            self._link = link
            self._linked.set()
            try:
                await _round_trip(link, PING_S)
            except asyncio.CancelledError:
                await self._drop_link("the connection was closed")
                raise
            return link
        raise Unreachable("; ".join(sorted(problems)) or "no server is set up")

    async def _dial_patiently(self) -> Link:
        pause_s = _FIRST_RETRY_S
        logged = ""
        while True:
            try:
                return await self._dial()
            except Unreachable as problem:
                if pause_s == _LONGEST_RETRY_S and str(problem) != logged:
                    logged = str(problem)
                    _log.warning("%s; still trying", problem)
            # Jitter keeps thousands of nodes from coming back at the same instant.
            await asyncio.sleep(pause_s * random.uniform(0.5, 1))
            pause_s = min(pause_s * 1.3, _LONGEST_RETRY_S)

    async def _keep(self, link: Link, on_reconnect: Callable[[], object] | None) -> None:
        while True:
            reason = await _watch(link)
            _log.warning("lost the broker, and whatever it had not delivered: %s", reason)
            await self._drop_link(reason)
            await asyncio.sleep(_FIRST_RETRY_S)
            link = await self._dial_patiently()
            _log.info("reconnected to the broker")
            if on_reconnect:
                self._loop.call_soon(on_reconnect)

    async def _drop_link(self, reason: str) -> None:
        link, self._link = self._link, None
        self._linked.clear()
        for subject, answer in self._requests.values():
            _fail(answer, Unreachable(f"no answer on {subject}: {reason}"))
        for subscription in self._subscriptions.values():
            if subscription.on_outage:
                subscription.on_outage()
        if link:
            await link.shut(reason)


async def _watch(link: Link) -> str:
    """Returns why the link is lost. Spells are counted, so a stall of this process costs one."""
    silent_spells = 0
    while silent_spells <= 3:
        link.heard = False
        await asyncio.wait([link.lost], timeout=PING_S)
        if link.lost.done():
            return link.lost.result()
        silent_spells = 0 if link.heard else silent_spells + 1
        if silent_spells:
            link.round_trip()
    return "it stopped answering pings"


async def _round_trip(link: Link, timeout_s: float | None = None) -> None:
    outcomes: list[asyncio.Future[bool] | asyncio.Future[str]] = [link.round_trip(), link.lost]
    await asyncio.wait(outcomes, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)


def _frame(subject: str, reply: str, data: bytes, headers: Mapping[str, str] | None) -> bytes:
    if headers:
        lines = "".join(f"{_word(key)}: {_word(value)}\r\n" for key, value in headers.items())
        head = f"NATS/1.0\r\n{lines}\r\n"
        size = len(head) + len(data)
        start = f"HPUB {subject} {reply} {len(head)} {size}\r\n{head}"
    else:
        size = len(data)
        start = f"PUB {subject} {reply} {size}\r\n"
    if size > limits.MESSAGE_BYTES:  # the server would close the connection
        raise TooLarge(f"a message of {size:,} bytes is over the limit of {limits.MESSAGE_BYTES:,}")
    return b"".join((start.encode("latin-1"), data, b"\r\n"))


def _word(text: str) -> str:
    """Refuses what could break out of its place in a protocol line."""
    if not _WORD.fullmatch(text):
        raise Invalid(f"{quoted(text)} cannot be a subject or a header")
    return text


def _fail(answer: asyncio.Future[bytes], error: RotaError) -> None:
    if not answer.done():
        answer.set_exception(error)


def _expire(answer: asyncio.Future[bytes], subject: str, timeout_s: float) -> None:
    _fail(answer, Unreachable(f"no answer on {subject} in {timeout_s:.3g}s"))
