"""Asks every service how it is, and names the brokers, heads and nodes that are unwell."""

import asyncio
from contextlib import suppress

import msgspec

from rota.bus import heads, streams, subjects
from rota.bus.connection import Bus, Msg, NoResponders
from rota.model.errors import Invalid, RotaError, Unreachable
from rota.model.health import ServiceHealth
from rota.model.requests import decode
from rota.model.states import NodeState
from rota_projections.fold.ledger import Ledger

_LEADER_S = 0.4
_OTHERS_S = 0.003  # they were all asked at once
_NAMED_NODES = 1000
_DECODER = msgspec.json.Decoder(ServiceHealth)


async def survey(bus: Bus, log_head: int | None) -> list[ServiceHealth]:
    """Returns just after the leading scheduler has answered, or else says that none leads."""
    detail = "the log has no leader" if log_head is None else ""
    found = [ServiceHealth("broker", "log", log_head is not None, detail, log_head)]
    if log_head is not None:
        brokers, replicas = await asyncio.gather(_absent_brokers(bus), _absent_projections(bus))
        found += brokers + replicas
    led = asyncio.Event()

    def gather(message: Msg) -> None:
        with suppress(Invalid):
            found.append(decode(_DECODER, message.data))
            if found[-1].service == "scheduler" and found[-1].detail == "leading":
                led.set()

    inbox = bus.new_inbox()
    subscription = await bus.subscribe(inbox, gather)
    try:
        bus.publish(subjects.HEALTH, b"", inbox)
        async with asyncio.timeout(_LEADER_S):
            await led.wait()
        await asyncio.sleep(_OTHERS_S)
    except TimeoutError:
        found.append(ServiceHealth("scheduler", "", False, "no scheduler is leading"))
    finally:
        await subscription.unsubscribe()
    return sorted(found, key=lambda health: (health.service, health.name))


def ailing_nodes(ledger: Ledger) -> list[ServiceHealth]:
    """Nothing is expected of one that an admin has taken offline."""
    found = []
    for name, node in sorted(ledger.nodes.items()):
        row = node.floor.row
        trouble = row.trouble if row.reachable else "unreachable"
        if row.state is NodeState.PENDING:
            found.append(ServiceHealth("node", name, False, "waits for `rota node approve`"))
        elif row.state not in (NodeState.OFFLINE, NodeState.REMOVED) and trouble:
            found.append(ServiceHealth("node", name, False, trouble))
    return found[:_NAMED_NODES]


async def _absent_projections(bus: Bus) -> list[ServiceHealth]:
    """Of the heads on the broker's list. There is no such list of schedulers."""

    async def absence(head: heads.Head) -> ServiceHealth | None:
        try:
            async with asyncio.timeout(_LEADER_S):
                await heads.ask(bus, head, heads.Ping())
        except (TimeoutError, Unreachable) as problem:
            state = "down" if isinstance(problem, NoResponders) else "not answering"
            detail = f"{state} ({head.host}:{head.folder})"
            return ServiceHealth("projections", head.id, False, detail)
        return None

    try:
        async with asyncio.timeout(_LEADER_S):
            listed = await heads.all_heads(bus)
    except (TimeoutError, RotaError):
        return []
    return [each for each in await asyncio.gather(*map(absence, listed)) if each]


async def _absent_brokers(bus: Bus) -> list[ServiceHealth]:
    with suppress(TimeoutError):
        async with asyncio.timeout(_LEADER_S):
            if group := (await streams.describe(bus, streams.LOG)).cluster:
                detail = "its copy of the log is out of touch"
                return [ServiceHealth("broker", name, False, detail) for name in group.absent]
    return []
