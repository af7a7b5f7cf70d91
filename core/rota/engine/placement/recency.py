"""Names by their latest change, so that a reader pays only for those since its last look."""

from collections import OrderedDict
from itertools import takewhile


class Recency:
    def __init__(self) -> None:
        self.tick = 0  # of the latest change
        self._ticks: OrderedDict[str, int] = OrderedDict()

    def note(self, name: str) -> None:
        self.tick += 1
        self._ticks[name] = self.tick
        self._ticks.move_to_end(name)

    def forget(self, name: str) -> None:
        self._ticks.pop(name, None)

    def since(self, tick: int) -> list[str]:
        """The latest first."""
        latest = takewhile(lambda entry: entry[1] > tick, reversed(self._ticks.items()))
        return [name for name, _ in latest]
