import gzip
import shutil
from contextlib import aclosing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota.bus import log
from rota.bus.archive import Archive
from rota.bus.chain import encode, mark_of
from rota.model import limits
from rota.model.errors import Conflict, CorruptLog, Forbidden, RotaError
from rota.model.events import VariableSet
from rota.model.records import FORMAT, Change, Mark, Record
from rota_projections.upkeep import archiving
from tests.bus.commits import entries
from tests.support.broker import connected


def read(heads, head, after=None):
    async def reading():
        async with connected(heads.access(head)) as bus:
            return await entries(bus, after or Mark())

    return heads.run(reading())


def test_the_log_reads_the_same_from_any_mark_after_archiving(heads, monkeypatch):
    monkeypatch.setattr(archiving, "SEGMENT_BYTES", 2000)
    monkeypatch.setattr(limits, "PART_BYTES", 1000)
    heads.run_jobs(3)
    heads.log(VariableSet("LARGE", "x" * 4000))  # in pieces, over several files
    middle = heads.position - 1
    heads.run_jobs(1)
    whole = read(heads, "a")

    heads.client().archive_log(middle)

    assert heads.first_in_broker() == middle
    assert len(heads.archive("a").segments()) > 3
    assert read(heads, "a") == whole
    for entry in whole[4:]:
        assert read(heads, "a", entry.mark) == whole[entry.mark.position :]
    assert list(heads.archive("a").entries()) == whole[:middle]


def test_a_reader_that_an_archiving_overtakes_misses_nothing(heads, monkeypatch):
    monkeypatch.setattr("rota.bus.pulling._PULL_MESSAGES", 2)
    monkeypatch.setattr("rota.bus.pulling._PULL", b'{"batch": 2, "expires": 1000000000}')
    heads.run_jobs(10)
    bus = heads.run(heads.bus(heads.broker.service_access))
    bus.access = heads.access("a")
    batches = log.read(bus, Mark(), follow=False)

    async def first():
        return await anext(batches)

    async def rest():
        async with aclosing(batches):
            return [entry async for batch in batches for entry in batch]

    seen = heads.run(first())
    heads.client().archive_log()
    seen += heads.run(rest())

    assert [entry.mark.position for entry in seen] == list(range(1, heads.position + 1))


def test_nothing_leaves_the_broker_while_a_head_is_down(heads):
    heads.start_head("b")
    heads.run_jobs(2)
    heads.stop_head("b")

    with pytest.raises(Conflict, match=f"--forget {heads.listed('b').id}"):
        heads.client().archive_log()
    assert heads.first_in_broker() == 1

    heads.start_head("b")
    heads.client().archive_log(forget=heads.listed("b").id)  # in vain, since it answers
    assert heads.first_in_broker() == heads.position
    assert list(heads.archive("a").entries()) == list(heads.archive("b").entries())


def test_a_head_that_is_gone_can_be_forgotten_and_fetches_the_archive_if_it_returns(heads):
    heads.start_head("b")
    heads.run_jobs(2)
    heads.stop_head("b")
    shutil.rmtree(heads.archive("b").folder, ignore_errors=True)
    (heads.folder / "b/rota.db").unlink()

    heads.client().archive_log(forget=heads.listed("b").id)
    assert (heads.listed("b"), heads.first_in_broker()) == (None, heads.position)

    heads.start_head("b")
    heads.client().verify_log()
    heads.stop_head("a")
    assert [job.id for job in heads.client().list_jobs()] == [1, 2]


def test_nothing_leaves_the_broker_if_a_head_cannot_write(heads):
    heads.run_jobs(1)
    heads.archive("a").folder.write_text("in the way")

    with pytest.raises(RotaError, match="Not a directory"):
        heads.client().archive_log()

    assert heads.first_in_broker() == 1


def test_nothing_leaves_the_broker_for_an_archive_of_another_log(heads):
    heads.run_jobs(1)
    heads.archive("a").add(1, chained(2))

    with pytest.raises(CorruptLog, match="position 3"):
        heads.client().archive_log()

    assert heads.first_in_broker() == 1


@pytest.mark.parametrize("user", ["alice", "audrey"])
def test_upkeep_is_for_admins(heads, user):
    client = heads.client(user)
    for act in (client.verify_log, client.rebuild_projections, client.archive_log):
        with pytest.raises(Forbidden):
            act()


def chained(count):
    records, last = [], Mark()
    for number in range(1, count + 1):
        changes = [Change("root", [VariableSet("A", f"value {number}")])]
        records.append(encode(Record(FORMAT, 1, number, number, last.hash, changes)))
        last = mark_of(number, records[-1])
    return records


def changed_link(record):
    return record.replace(b'"previous":"', b'"previous":"0')


DAMAGES = [
    lambda record: record.replace(b"value", b"vAlue"),
    changed_link,
    lambda record: record[:-9],
    lambda record: b"\xff" + record,
]


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("position", [2, 3, 4])
def test_a_changed_record_of_an_archive_is_named_by_its_position(tmp_path, position, damage):
    archive, records = Archive(tmp_path), chained(5)
    segment = archive.add(1, records)
    records[position - 1] = damage(records[position - 1])
    (tmp_path / segment.name).write_bytes(gzip.compress(b"\n".join([*records, b""])))

    with pytest.raises(CorruptLog, match=f"position {position} is damaged in {tmp_path}"):
        list(archive.entries())


@settings(max_examples=60)
@given(st.data())
def test_no_damage_to_a_file_passes_for_history(tmp_path_factory, data):
    archive = Archive(tmp_path_factory.mktemp("archive"))
    path = archive.folder / archive.add(1, chained(20)).name
    whole, sound = list(archive.entries()), path.read_bytes()
    place = data.draw(st.integers(0, len(sound) - 1))
    rest = data.draw(st.sampled_from([b"", bytes([sound[place] ^ 16]) + sound[place + 1 :]]))
    path.write_bytes(sound[:place] + rest)

    try:
        assert list(archive.entries()) == whole  # gzip has bytes that mean nothing
    except CorruptLog as error:
        assert "is damaged in" in str(error)


def test_a_missing_file_is_named_by_its_first_position(tmp_path):
    archive, records = Archive(tmp_path), chained(9)
    archive.add(1, records[:3])
    archive.add(7, records[6:])

    with pytest.raises(CorruptLog, match="position 4 is missing"):
        list(archive.entries())
