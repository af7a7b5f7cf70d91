"""The next clock reading at which each job, or each user, needs another look."""

from math import inf
from typing import Generic, TypeVar

from sortedcontainers import SortedList

Subject = TypeVar("Subject", int, str)


class Alarms(Generic[Subject]):
    def __init__(self) -> None:
        self._order: SortedList[tuple[float, Subject]] = SortedList()
        self._times: dict[Subject, float] = {}

    def set(self, subject: Subject, clock: float) -> None:
        old = self._times.get(subject, inf)
        if old == clock:
            return
        if old != inf:
            self._order.remove((self._times.pop(subject), subject))
        if clock != inf:
            self._times[subject] = clock
            self._order.add((clock, subject))

    @property
    def next(self) -> float:
        return self._order[0][0] if self._times else inf

    def due(self, clock: float) -> list[Subject]:
        subjects = []
        while self.next <= clock:
            subjects.append(self._order.pop(0)[1])
            del self._times[subjects[-1]]
        return subjects
