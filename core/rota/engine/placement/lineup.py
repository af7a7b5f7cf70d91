"""A pool's users in the order of their first wants, so that no pass has to rank them all."""

from math import inf
from typing import Generic, TypeVar

from sortedcontainers import SortedList

from rota.engine.alarms import Alarms
from rota.engine.placement.ranking import Rank

Entrant = TypeVar("Entrant")


class Lineup(Generic[Entrant]):
    def __init__(self, basis: object) -> None:
        self.basis = basis  # what all of its ranks depend on
        self.tick = 0  # it has each change to a user up to this one
        self.order: SortedList[tuple[Rank, Entrant]] = SortedList()
        self.lapses = Alarms[str]()  # by user, when time alone may change the rank
        self._entries: dict[str, tuple[Rank, Entrant]] = {}

    def enter(self, user: str, rank: Rank, entrant: Entrant, lapse: float) -> None:
        old = self._entries.get(user)
        if old != (entry := (rank, entrant)):
            if old:
                self.order.remove(old)
            self._entries[user] = entry
            self.order.add(entry)
        self.lapses.set(user, lapse)

    def withdraw(self, user: str) -> None:
        if old := self._entries.pop(user, None):
            self.order.remove(old)
            self.lapses.set(user, inf)
