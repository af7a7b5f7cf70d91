"""The leader's use of the signing keys: it signs badges, and tells the brokers who may connect.

Both follow the round's commit and come before its replies. So new credentials work, and revoked
ones are cut off, by the time that anyone hears of it.
"""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from rota.bus.accounts import admit_only
from rota.bus.connection import Bus
from rota.bus.credentials import Authority
from rota.engine.roster import admitted_keys
from rota.engine.state import State
from rota.model.enrolment import Badge
from rota.model.errors import Busy, RotaError
from rota.scheduler.rounds import Replies
from rota.settings import Access

_RECHECK_S = 10  # a broker may have lost its disk, or a deposed leader have had the last word
_RETRY_S = 1

_log = logging.getLogger(__name__)


class Registrar:
    _system: Bus

    def __init__(self, authority: Authority) -> None:
        self.authority = authority
        self._tried = (0, 0)  # the epoch, and the roster's revision
        self._due = 0.0
        self._trouble = ""

    @classmethod
    @asynccontextmanager
    async def opened(cls, authority: Authority, service: Access) -> AsyncIterator["Registrar"]:
        registrar = cls(authority)
        access = replace(authority.system_access(service.servers), ca=service.ca)
        registrar._system = await Bus.connect(access, patient=True, on_reconnect=registrar._doubt)
        try:
            yield registrar
        finally:
            await registrar._system.close()

    async def settle(self, state: State, replies: Replies) -> None:
        current = (state.epoch, state.roster.revision)
        if current != self._tried or time.monotonic() >= self._due:
            self._tried = current
            await self._tell_brokers(state)
        for place, (message, outcome) in enumerate(replies.waiting):
            if isinstance(outcome, Badge):
                signed = Busy(self._trouble) if self._trouble else self.authority.sign(outcome)
                replies.waiting[place] = (message, signed)

    async def _tell_brokers(self, state: State) -> None:
        try:
            await admit_only(self._system, self.authority, admitted_keys(state))
            self._trouble = ""
        except RotaError as error:
            self._trouble = f"the brokers have not been told who may connect: {error}"
            _log.warning("%s", self._trouble)
        self._due = time.monotonic() + (_RETRY_S if self._trouble else _RECHECK_S)

    def _doubt(self) -> None:
        self._due = 0
