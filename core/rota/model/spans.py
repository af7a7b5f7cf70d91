"""Sets of ordinals, stored as runs: their cost follows the number of runs, not of members."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from msgspec import Struct

Span = tuple[int, int]
"""The first and the last ordinal of a run, both included."""


class Spans(Struct, array_like=True, gc=False):
    edges: list[int] = []  # ascending: a run's first, one past its last, and so on

    @classmethod
    def of(cls, runs: Iterable[Span]) -> "Spans":
        spans = cls()
        for first, last in runs:
            spans.add(first, last)
        return spans

    def __bool__(self) -> bool:
        return bool(self.edges)

    def __contains__(self, ordinal: int) -> bool:
        return bisect_right(self.edges, ordinal) % 2 == 1

    def __iter__(self) -> Iterator[Span]:
        edges = self.edges
        return ((edges[at], edges[at + 1] - 1) for at in range(0, len(edges), 2))

    def add(self, first: int, last: int) -> None:
        self._paint(first, last + 1, outside=0)

    def remove(self, first: int, last: int) -> None:
        self._paint(first, last + 1, outside=1)

    def _paint(self, start: int, stop: int, outside: int) -> None:
        if stop <= start:
            return
        low, high = bisect_left(self.edges, start), bisect_right(self.edges, stop)
        new = [start] if low % 2 == outside else []
        if high % 2 == outside:
            new.append(stop)
        self.edges[low:high] = new

    def within(self, runs: Iterable[Span]) -> list[Span]:
        """The members that lie in `runs`."""
        edges = self.edges
        found = []
        for first, last in runs:
            at = bisect_right(edges, first) // 2 * 2
            while first <= last and at < len(edges) and edges[at] <= last:
                found.append((max(first, edges[at]), min(last, edges[at + 1] - 1)))
                at += 2
        return found


def size(runs: Iterable[Span]) -> int:
    return sum(last - first + 1 for first, last in runs)


def runs_of(ordinals: Iterable[int]) -> list[Span]:
    runs: list[Span] = []
    for ordinal in sorted(ordinals):
        follows = runs and runs[-1][1] + 1 >= ordinal
        runs.append((runs.pop()[0] if follows else ordinal, ordinal))
    return runs
