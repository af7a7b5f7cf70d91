"""The one test of whether something fits: now, at a later time, or on an empty cluster."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain, tee
from math import inf

from msgspec import Struct

from rota.engine.placement.needs import Part, Shape
from rota.engine.room import EMPTY, Room, lowest
from rota.engine.sizes import units_in
from rota.engine.state import Node
from rota.model.specs import Unit

Offer = Callable[[Node], Room]
"""What may be taken of a node."""


class Placement(Struct, frozen=True, gc=False):
    parts: dict[str, Room]  # for the task, by node
    rooms: dict[str, Room]  # for the job: the parts, and more
    units: int

    @property
    def cores(self) -> int:
        return sum([room.cores.bit_count() for room in self.rooms.values()])


def carve(part: Part, room: Room, node: Node, prefer: Room = EMPTY) -> Room | None:
    """The piece of a room that a task would take."""
    if room.cores.bit_count() < part.cores or (part.memory and room.memory < part.memory):
        return None
    if part.gpus and room.gpus.bit_count() < part.gpus:
        return None
    for name, count in part.resources:
        if room.resources.get(name, 0) < count:
            return None
    if part.whole:
        cores = room.cores if room.cores == node.total.cores else 0
        if part.sockets > len(node.sockets):
            return None
    elif part.sockets:
        sockets = _whole_sockets(room.cores, node, prefer.cores)[: part.sockets]
        cores = sum(sockets) if len(sockets) == part.sockets else 0
    else:
        cores = _close_cores(room.cores, part.cores, node, prefer.cores)
    if not cores:
        return None
    gpus = lowest(room.gpus, part.gpus, prefer.gpus) if part.gpus else 0
    return Room(cores, gpus, part.memory, dict(part.resources) or EMPTY.resources)


def _whole_sockets(cores: int, node: Node, prefer: int) -> list[int]:
    free = (socket for socket in node.sockets if not socket & ~cores)
    return sorted(free, key=lambda socket: -(socket & prefer).bit_count())


def _close_cores(cores: int, count: int, node: Node, prefer: int) -> int:
    """From the fullest socket that has enough, or else from as few sockets as will do."""
    preferred = cores & prefer
    if preferred.bit_count() >= count:
        cores = preferred
    elif preferred:
        return lowest(cores, count, prefer)
    if count == 1:
        return cores & -cores
    sockets = sorted((socket & cores for socket in node.sockets), key=int.bit_count)
    chosen = 0
    while sockets[-1].bit_count() < count:
        count -= sockets[-1].bit_count()
        chosen |= sockets.pop()
    return chosen | lowest(next(each for each in sockets if each.bit_count() >= count), count)


def in_grains(cores: int, node: Node, grain: Unit) -> int:
    """The cores of all the nodes or sockets that these cores lie in."""
    if grain is Unit.CORE or not cores:
        return cores
    if grain is Unit.NODE:
        return node.total.cores | cores
    return sum(socket for socket in node.sockets if socket & cores) | cores


def fit(
    shape: Shape,
    nodes: Iterable[Node],
    offer: Offer,
    known: Mapping[str, Node],
    prefer: Offer = lambda node: EMPTY,
) -> Placement | None:
    """Takes from `nodes` in their order, and looks at no more of them than it must."""
    named = (*shape.require, *(shape.demand.require if shape.demand else ()))
    if any(name not in known for name in named) or (shape.single_node and len(set(named)) > 1):
        return None
    first = [known[name] for name in dict.fromkeys(named)]
    if first:
        rest = (node for node in nodes if node.name not in named)
        enough = shape.single_node or (shape.demand and shape.demand.require and not shape.least)
        nodes = first if enough else chain(first, rest)
    if not shape.local:
        return _fit_across(shape, nodes, offer, known, prefer)
    for node in nodes:
        if placement := _fit_across(shape, (node,), offer, known, prefer):
            return placement
    return None


def _fit_across(
    shape: Shape, nodes: Iterable[Node], offer: Offer, known: Mapping[str, Node], prefer: Offer
) -> Placement | None:
    def grains(node: Node) -> Room:
        room = offer(node)
        if shape.grain is Unit.CORE:
            return room
        taken = in_grains(node.total.cores & ~room.cores, node, shape.grain)
        return room.with_units(room.cores & ~taken, room.gpus)

    for_task, for_minimum = tee(nodes) if shape.least else (nodes, ())
    parts = _seat(shape, for_task, grains, prefer)
    if parts is None:
        return None
    rooms = {
        name: part.with_units(in_grains(part.cores, known[name], shape.grain), part.gpus)
        for name, part in parts.items()
    }
    for node in (known[name] for name in shape.require):
        if offer(node).cores != node.total.cores:
            return None
        room = rooms.get(node.name, EMPTY)
        rooms[node.name] = room.with_units(node.total.cores, room.gpus)
    units = sum(units_in(room, known[name], shape.unit) for name, room in rooms.items())
    if units < shape.least:
        seated = [known[name] for name in rooms]
        others = (node for node in for_minimum if node.name not in rooms)
        for node in chain(seated, others):
            had = rooms.get(node.name, EMPTY)
            room = _topped_up(had, grains(node), node, shape, shape.least - units, prefer(node))
            if room.cores:
                rooms[node.name] = room
                units += units_in(room, node, shape.unit) - units_in(had, node, shape.unit)
            if units >= shape.least:
                break
        else:
            return None
    return Placement(parts, rooms, units) if units <= shape.most else None


def _seat(
    shape: Shape, nodes: Iterable[Node], offer: Offer, prefer: Offer
) -> dict[str, Room] | None:
    demand, parts = shape.demand, dict[str, Room]()
    if demand is None:
        return parts
    if demand.spread and shape.most != inf:
        nodes = sorted(nodes, key=lambda node: -offer(node).cores.bit_count())
    missing = demand.spread or demand.nodes
    for node in nodes:
        if not demand.admits(node):
            continue
        room, part = offer(node), demand.part
        if demand.spread and not part.whole:
            part = Part(max(min(missing, room.cores.bit_count()), 1))
        piece = carve(part, room, node, prefer(node))
        if piece and (shape.most == inf or _units(piece, node, shape) * demand.nodes <= shape.most):
            parts[node.name] = piece
            missing -= piece.cores.bit_count() if demand.spread else 1
            if missing <= 0:
                return parts
    return None


def _units(piece: Room, node: Node, shape: Shape) -> int:
    whole = piece.with_units(in_grains(piece.cores, node, shape.grain), piece.gpus)
    return units_in(whole, node, shape.unit)


def _topped_up(had: Room, room: Room, node: Node, shape: Shape, count: int, prefer: Room) -> Room:
    """`had`, with up to `count` more of the job's units from the room."""
    cores, gpus = room.cores & ~had.cores, 0
    if shape.unit is Unit.CORE:
        cores = lowest(cores, count, prefer.cores)
    elif shape.unit is Unit.SOCKET:
        cores = sum(_whole_sockets(cores, node, prefer.cores)[:count])
    elif shape.unit is Unit.GPU:
        gpus = lowest(room.gpus & ~had.gpus, count, prefer.gpus)
        cores = lowest(cores, gpus.bit_count(), prefer.cores)
    return had.with_units(in_grains(had.cores | cores, node, shape.grain), had.gpus | gpus)
