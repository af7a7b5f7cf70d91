"""The connection survives what would deafen, close or mislead a plain nats-py client."""

import asyncio
import itertools
import subprocess
import sys
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from rota.bus import connection
from rota.bus.connection import Bus, NoResponders
from rota.model import limits
from rota.model.errors import Forbidden, Invalid, TooLarge, Unreachable
from tests.support.broker import connected
from tests.support.proxy import Proxy
from tests.support.waiting import eventually, synchronous

WAIT_S = 30


async def echo(bus, subject="echo"):
    return await bus.subscribe(subject, lambda message: bus.reply(message, message.data))


@synchronous
async def test_a_users_request_is_answered_across_the_import(broker):
    async with (
        connected(broker.service_access) as service,
        connected(broker.user_access("ada")) as ada,
    ):
        with pytest.raises(NoResponders):
            await ada.request("rota.cmd.ada", b"", WAIT_S)
        subscription = await echo(service, "rota.cmd.*")
        assert await ada.request("rota.cmd.ada", b"hello", WAIT_S) == b"hello"

        await subscription.unsubscribe()
        await service.flush()
        with pytest.raises(NoResponders):
            await ada.request("rota.cmd.ada", b"", WAIT_S)


@synchronous
async def test_an_unanswered_request_is_not_reported_as_undelivered(broker):
    async with connected(broker.service_access) as bus:
        await bus.subscribe("mute", lambda message: None)
        with pytest.raises(Unreachable, match="no answer on mute") as raised:
            await bus.request("mute", b"", 0.01)
        assert not isinstance(raised.value, NoResponders)


@synchronous
async def test_a_failing_handler_is_logged_and_gets_the_next_message(broker, caplog):
    seen = []
    async with connected(broker.service_access) as bus:
        await bus.subscribe("numbers", lambda message: seen.append(int(message.data)))
        for data in (b"1", b"two", b"3"):
            bus.publish("numbers", data)
        await eventually(lambda: seen == [1, 3])
    assert "ValueError" in caplog.text


@pytest.mark.parametrize(
    "frame",
    [
        b"PUB odd.\xff\xfe 0\r\n\r\n",
        b"PUB odd.reply \xff\xfe 0\r\n\r\n",
        b"HPUB odd.header 8 8\r\nNATS/1.0\r\n",
        b"HPUB odd.status 16 16\r\nNATS/1.0 \xff\xff\xff\r\n\r\n\r\n",
    ],
)
@synchronous
async def test_an_odd_message_does_not_deafen_its_receiver(broker, caplog, frame):
    seen = []
    async with connected(broker.service_access) as bus, connected(broker.service_access) as sender:
        await bus.subscribe("odd.*", seen.append)
        sender._write(frame)
        sender.publish("odd.plain", b"after")
        await eventually(lambda: len(seen) == 2)
        assert seen[1].data == b"after"
        assert "lost the broker" not in caplog.text


@synchronous
async def test_what_would_break_the_protocol_is_refused_before_it_is_sent(broker):
    async with connected(broker.service_access) as bus:
        await echo(bus)
        with pytest.raises(Invalid):
            bus.publish("a 0\r\n\r\nPUB b", b"")
        with pytest.raises(TooLarge):
            await bus.request("echo", bytes(limits.MESSAGE_BYTES), WAIT_S, {"Counted": "too"})
        largest = bytes(limits.MESSAGE_BYTES)
        assert await bus.request("echo", largest, WAIT_S) == largest


@synchronous
async def test_subscriptions_come_back_after_an_outage_and_nothing_stale_is_sent(broker):
    seen = []
    back = asyncio.Event()
    async with connected(broker.service_access, on_reconnect=back.set) as bus:
        await bus.subscribe("news", lambda message: seen.append(message.data))
        await bus.subscribe("mute", lambda message: None)
        in_flight = asyncio.create_task(bus.request("mute", b"", 1000))
        await bus.flush()
        broker.kill()
        with pytest.raises(Unreachable):
            await in_flight
        bus.publish("news", b"stale")
        with pytest.raises(Unreachable, match="not connected"):
            await bus.request("news", b"stale", 0.01)

        broker.start()
        await back.wait()
        bus.publish("news", b"fresh")
        await eventually(lambda: seen)
    assert seen == [b"fresh"]


@synchronous
async def test_a_fatal_error_from_the_server_is_logged_and_mended(broker, caplog):
    back = asyncio.Event()
    async with connected(broker.service_access, on_reconnect=back.set) as bus:
        await echo(bus)
        bus._write(b"NONSENSE\r\n")
        await back.wait()
        assert await bus.request("echo", b"again", WAIT_S) == b"again"
    assert "unknown protocol operation" in caplog.text


@synchronous
async def test_a_link_that_goes_silent_is_given_up(broker, monkeypatch, caplog):
    monkeypatch.setattr(connection, "PING_S", 0.05)
    back = asyncio.Event()
    async with (
        Proxy(broker.service_access) as proxy,
        connected(proxy.access, on_reconnect=back.set),
    ):
        proxy.loses_sent = True
        await eventually(lambda: "stopped answering pings" in caplog.text)
        proxy.cut()
        await back.wait()


@synchronous
async def test_connecting_fails_at_once_unless_it_is_patient(broker):
    broker.kill()
    with pytest.raises(Unreachable, match="nothing is listening"):
        await Bus.connect(broker.service_access)
    connecting = asyncio.create_task(Bus.connect(broker.service_access, patient=True))
    await asyncio.sleep(0)
    broker.start()
    bus = await connecting
    assert bus.is_connected
    await bus.close()
    assert asyncio.all_tasks() == {asyncio.current_task()}


@synchronous
async def test_connecting_can_be_cancelled_at_any_step(broker):
    for steps in itertools.count():
        connecting = asyncio.create_task(Bus.connect(broker.service_access, patient=True))
        for _ in range(steps):
            await asyncio.sleep(0)
            time.sleep(0.001)  # lets the broker answer, so that each step makes progress
        if not connecting.cancel():
            break
        with pytest.raises(asyncio.CancelledError):
            await connecting
    await connecting.result().close()


@synchronous
async def test_credentials_saved_on_windows_work_and_bad_ones_are_named(broker):
    access = broker.user_access("ada")
    file = Path(access.creds)
    clean = file.read_bytes()
    file.write_bytes(b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n"))
    async with connected(access) as bus:
        assert bus.is_connected

    with pytest.raises(Forbidden, match="not for the user bob"):
        await Bus.connect(replace(access, name="bob"))
    for damaged in (b"", clean[:-60], clean.replace(b"\nSU", b"\n!!"), b"\xff"):
        file.write_bytes(damaged)
        with pytest.raises(Unreachable, match=file.name):
            await Bus.connect(access)


def test_settings_load_without_nats():
    check = "import sys, rota.settings; sys.exit('nats' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@synchronous
async def test_a_party_that_is_closing_is_handed_no_more_messages(broker):
    seen = []
    async with connected(broker.service_access) as bus:
        await bus.subscribe("orders", lambda message: seen.append(message.data))
        bus.publish("orders", b"in time")
        await bus.flush()
        bus.publish("orders", b"too late")
    assert seen == [b"in time"]
