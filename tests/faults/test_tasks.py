"""Tasks that are hard on a cluster: vast output, odd directories, large environments."""

import hashlib
import os

import msgspec
import psutil

from rota import Task
from rota.bus.log import head
from rota.model.limits import MIB
from tests.bus.commits import entries
from tests.faults.witness import outcome, queue


def test_200_mb_of_any_bytes_arrive_exactly_and_never_pass_the_scheduler(site, tmp_path):
    client, scheduler = site.client, psutil.Process(site.schedulers[0].pid)
    block = os.urandom(10**7 - 1) + b"\xff"
    (tmp_path / "block").write_bytes(block)
    memory, received = scheduler.memory_info().rss, scheduler.io_counters().read_chars
    job = queue(client, Task(["cat", *["block"] * 20], cwd=str(tmp_path)))
    digest = hashlib.sha256()
    for piece in client.follow_output(job):
        digest.update(piece.data)
    assert digest.digest() == hashlib.sha256(block * 20).digest()
    assert scheduler.memory_info().rss - memory < 10 * MIB
    assert scheduler.io_counters().read_chars - received < MIB


def test_directories_are_found_from_where_the_job_was_submitted(site, tmp_path, monkeypatch):
    client, spaced = site.client, tmp_path / "my runs" / "run 1"
    spaced.mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    tasks = [Task(["pwd"], cwd=cwd) for cwd in (None, "run 1", str(spaced), "absent")]
    job = queue(client, *tasks, cwd="my runs")
    assert outcome(client, job) == "failed"
    printed = [client.read_output(f"{job}.{task}").data.decode().strip() for task in (1, 2, 3)]
    assert printed == [str(spaced.parent), str(spaced), str(spaced)]
    assert str(spaced.parent / "absent") in client.get_task(f"{job}.4").reason


def test_what_tasks_share_is_in_the_log_once(site):
    before, count, value = site.on_bus(head), 1000, "shared" * 1700
    tasks = [Task("[ ${#LARGE} = 10200 ]", sweep=f"1-{count}")]
    assert outcome(site.client, queue(site.client, *tasks, env={"LARGE": value})) == "finished"

    logged = b"".join(msgspec.json.encode(each.record) for each in site.on_bus(entries)[before:])
    assert logged.count(value.encode()) == 1
    assert len(logged) / count < len(value) / 5
