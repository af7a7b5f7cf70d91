"""Finds the nodes worth trying without looking at all of them."""

from collections.abc import Iterable, Iterator

from sortedcontainers import SortedList

from rota.engine.placement.recency import Recency
from rota.engine.state import Node, State


class NodeIndex:
    def __init__(self, state: State) -> None:
        self._nodes = state.nodes
        self._roomy: SortedList[tuple[int, int, str]] = SortedList()  # usable, by free cores
        self._entries: dict[str, tuple[int, int, str]] = {}
        self.freed = Recency()  # the roomy, by their latest gain
        self.free_cores = 0

    def update(self, node: Node, freed: bool) -> None:
        """`freed` says that something may fit there now that did not before."""
        count = node.free.cores.bit_count() if node.usable else 0
        old = self._entries.get(node.name)
        if old is None or old[0] != count:
            if old:
                self._roomy.remove(self._entries.pop(node.name))
                self.free_cores -= old[0]
            if count:
                entry = self._entries[node.name] = (count, node.id, node.name)
                self._roomy.add(entry)
                self.free_cores += count
        if not count:
            self.freed.forget(node.name)
        elif freed or old is None:
            self.freed.note(node.name)

    def tightest(self, cores: int) -> Iterator[Node]:
        """Those with at least this many free cores, fullest first: that keeps whole nodes free."""
        return (self._nodes[name] for _, _, name in self._roomy.irange((cores, 0, "")))

    def roomiest(self) -> Iterator[Node]:
        return (self._nodes[name] for _, _, name in reversed(self._roomy))

    def freed_since(self, tick: int) -> list[Node]:
        return [self._nodes[name] for name in self.freed.since(tick)]

    def in_order(self, nodes: Iterable[Node]) -> list[Node]:
        roomy = {self._entries.get(node.name) for node in nodes}
        return [self._nodes[name] for _, _, name in sorted(filter(None, roomy))]
