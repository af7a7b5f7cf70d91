"""What earlier versions stored opens in this one. Mend the code, never a fixture."""

import pickle
from typing import get_args

import msgspec
import pytest

from rota.bus import streams, subjects
from rota.bus.archive import Archive
from rota.bus.log import save_snapshot
from rota.model.events import Event
from rota.model.records import FORMAT
from rota.model.states import Role
from rota.scheduler.replica import Replica, restore
from rota_projections.upkeep.replaying import replayed
from tests.formats.fixtures import all_fixtures, decided, limited_to, plain, shown, unzipped
from tests.formats.story import live
from tests.support.broker import connected
from tests.support.waiting import synchronous

each_fixture = pytest.mark.parametrize("fixture", all_fixtures(), ids=lambda each: each.name)


def expected(fixture, part):
    return msgspec.json.decode(unzipped(fixture.expected))[part]


def types_in(records):
    return {type(event) for record in records for each in record.changes for event in each.events}


def test_every_type_of_event_is_in_a_fixture_of_the_present_format():
    records = [entry.record for fixture in all_fixtures() for entry in fixture.entries()]
    missing = set(get_args(Event)) - types_in(records)

    assert not missing, "add it to tests/formats/story.py, and run `python -m tests.formats.make`"
    assert FORMAT in {record.format for record in records}


def test_the_story_for_the_next_fixture_has_every_type_of_event():
    assert types_in(live().records) == set(get_args(Event))


@each_fixture
def test_no_stored_field_is_lost_or_changed_in_reading(fixture):
    for data, entry in zip(fixture.records(), fixture.entries(), strict=True):
        stored = msgspec.json.decode(data)
        if "piece" not in stored:
            assert limited_to(stored, plain(entry.record)) == stored


@each_fixture
def test_an_archive_gives_the_log_and_the_answers_that_it_gave(fixture):
    then = expected(fixture, "shown")

    assert list(Archive(fixture.archive).entries()) == fixture.entries()
    with replayed(fixture.archive) as ledger:
        assert limited_to(then, shown(ledger)) == then


@each_fixture
@synchronous
async def test_a_scheduler_reaches_the_same_state_from_log_snapshot_and_archive(fixture, broker):
    access = msgspec.structs.replace(broker.service_access, archive=str(fixture.archive))
    records = fixture.records()
    async with connected(access) as bus:
        for data in records:
            await bus.request(subjects.LOG, data, 60)
        from_log = await restore(bus)
        await save_snapshot(bus, unzipped(fixture.snapshot))
        from_snapshot = await restore(bus)
        await streams.discard_before(bus, streams.LOG, len(records))
        from_archive = await restore(bus)

    assert decided(from_log.state) == expected(fixture, "decided")
    assert from_log.state == from_snapshot.state == from_archive.state


def test_a_snapshot_loads_where_python_pickles_enums_by_name(monkeypatch):
    replica = Replica()
    replica.state.users["ann"] = Role.ADMIN

    monkeypatch.setattr(Role, "__reduce_ex__", lambda role, _: (getattr, (Role, role.name)))
    assert Replica.of_snapshot(replica.snapshot()).state.users["ann"] is Role.ADMIN

    monkeypatch.setattr(Role, "__reduce_ex__", lambda *_: (getattr, ("text", "upper")))
    with pytest.raises(pickle.UnpicklingError, match="not part of the state"):
        Replica.of_snapshot(replica.snapshot())
