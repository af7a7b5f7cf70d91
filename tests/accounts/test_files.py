"""Uploads and downloads in a whole cluster."""

import asyncio
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from rota import Forbidden, Invalid, Job, Task
from rota.bus import shelves, subjects
from rota.bus.side_streams import SideStream
from rota.model import limits
from rota.model.enrolment import RemoveUsers
from rota.model.errors import StorageFull
from rota.model.states import Role
from rota.model.transfers import Piece, ReadDownloads, StoreUpload
from rota.scheduler import depot
from rota.scheduler.rounds import Replies
from rota.settings import Party
from tests.accounts.jobs import printed, reason_of, run
from tests.engine.world import World, task
from tests.support.accounts import access_of, new_user
from tests.support.broker import connected
from tests.support.waiting import synchronous, until


def stored(cluster, pattern):
    async def keys():
        async with connected(access_of(cluster, Party.SERVICE, "test")) as bus:
            return await SideStream(bus, shelves.STREAM, "rota.file").keys(pattern)

    return asyncio.run(keys())


def test_a_script_goes_out_and_its_results_come_back(cluster, tmp_path):
    (tmp_path / "src").mkdir()
    (script := tmp_path / "src/square").write_text("#!/bin/sh\necho $(($1 * $1)) > out/$1\npwd\n")
    script.chmod(0o755)
    (tmp_path / "out").mkdir()
    options = ["--upload", "src", "--upload", "out", "--download", "*", "--sweep", "1-9"]
    done = cluster.rota("run", *options, "--", "src/square", "{index}", cwd=tmp_path)
    results = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert results == {str(n): f"{n * n}\n" for n in range(1, 10)}
    assert "downloaded 9 files" in done.stderr
    scratches = set(done.stdout.split())
    assert str(tmp_path) not in scratches
    until(lambda: not any(map(os.path.exists, scratches)))


def test_the_manual_s_example_runs(cluster, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/files.md").read_text()
    [example] = re.findall(r"```sh\n(.*?)```", manual, re.S)
    script = f'rota() {{ {shlex.join(cluster.command)} "$@"; }}\n{example}'
    subprocess.run(["bash", "-ec", script], env=cluster.env, cwd=tmp_path, check=True)
    assert (tmp_path / "square-3.txt").read_text() == "9\n"
    assert (tmp_path / "results/host.txt").read_text().strip() == os.uname().nodename


def test_each_node_fetches_an_upload_once(cluster, tmp_path):
    data = os.urandom(2 * limits.PIECE_BYTES + 5)
    (tmp_path / "big").write_bytes(data)
    job = Job(
        tasks=[Task("cp big copy-$ROTA_NODE-{index}", sweep="1-8")],
        cwd=str(tmp_path),
        upload=["big"],
        download=["copy-*-{index}"],
    )
    calls = []

    async def scenario():
        async with connected(access_of(cluster, Party.SERVICE, "test")) as bus:
            await bus.subscribe(subjects.every(subjects.CALL), calls.append)
            job_id = await asyncio.to_thread(cluster.client.queue_job, job)
            return await asyncio.to_thread(cluster.client.wait_for_job, job_id, 60)

    copies = cluster.client.download_files(asyncio.run(scenario()).id, tmp_path / "back")
    assert [path.read_bytes() == data for path in copies] == [True] * 8
    fetchers = [subjects.caller(each.subject) for each in calls if b"fetch_upload" in each.data]
    assert sorted(fetchers) == ["n1"] * 3 + ["n2"] * 3


def test_a_failed_job_s_files_can_be_fetched_later_and_deleted(cluster, tmp_path):
    job = run(cluster.client, "echo why > log; exit 3", download=["log"])
    cluster.rota("job", "download", job.id, "--to", tmp_path / "later", "--delete")
    assert (tmp_path / "later/log").read_text() == "why\n"
    again = cluster.rota("job", "download", job.id, check=False, cwd=tmp_path)
    assert again.returncode == 1 and "has no files" in again.stderr


def test_the_last_version_of_a_file_wins(cluster, tmp_path):
    tasks = [Task("echo 1 > f", name="a"), Task("echo 2 >> f", depends_on=["a"])]
    job = cluster.client.queue_job(Job(tasks=tasks, download=["f"], on=["n1"]))
    cluster.client.wait_for_job(job, 60)
    [path] = cluster.client.download_files(job, tmp_path)
    assert path.read_text() == "1\n2\n"


def test_files_are_sent_back_after_the_agent_and_the_scheduler_die(cluster, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    task = Task(f"cat {gate} > result")
    job = cluster.client.queue_job(Job(tasks=[task], download=["result"], on=["n1"]))
    with gate.open("w") as opened:
        cluster.service("agent --name n1").kill()
        cluster.service("scheduler").kill()
        opened.write("late")
    assert cluster.client.wait_for_job(job, 60).state == "finished"
    assert [path.read_text() for path in cluster.client.download_files(job, tmp_path)] == ["late"]


def test_too_much_to_send_back_fails_the_task_and_says_so(cluster):
    job = run(cluster.client, "truncate -s 3G huge", download=["huge"])
    assert job.state == "failed" and "more than 2GiB" in reason_of(cluster.client, job)


def test_files_are_their_owner_s_alone_and_go_with_them(cluster, tmp_path):
    job = run(cluster.client, "echo private > f", download=["f"])
    with new_user(cluster, "cy") as cy, new_user(cluster, "di", Role.AUDITOR) as auditor:
        with pytest.raises(Forbidden):
            cy.download_files(job.id, tmp_path)
        assert cy.send(ReadDownloads(job.id)).pieces == []
        assert auditor.download_files(job.id, tmp_path) == [tmp_path / "f"]
        with pytest.raises(Forbidden):
            auditor.send(StoreUpload("a" * 32, Piece(0, True, b"")))
        cy.send(StoreUpload("a" * 32, Piece(0, True, b"cy's")))
    borrowed = run(cluster.client, "true", upload_id="a" * 32)
    assert "no longer at the head" in reason_of(cluster.client, borrowed)
    assert stored(cluster, "cy~0.>")
    cluster.client.send(RemoveUsers(["cy"]))
    until(lambda: not stored(cluster, "cy~0.>"))


def test_a_damaged_upload_fails_the_task_and_says_so(cluster):
    cluster.client.send(StoreUpload("b" * 32, Piece(0, True, b"no archive")))
    job = run(cluster.client, "true", upload_id="b" * 32)
    assert "the archive is damaged" in reason_of(cluster.client, job)


def test_paths_keep_their_place_or_their_last_name(cluster, tmp_path):
    for name in ("here/deep/a", "elsewhere/b", "other/b"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    terms = {"cwd": str(tmp_path / "here"), "upload": [Path("deep/a"), "../elsewhere/b"]}
    assert printed(cluster.client, "find . -type f | sort", **terms) == "./b\n./deep/a\n"
    for upload, problem in (("nothing", "cannot read"), ("../other/b", "would both be 'b'")):
        with pytest.raises(Invalid, match=problem):
            run(cluster.client, "true", **terms | {"upload": ["../elsewhere/b", upload]})
    with pytest.raises(Invalid, match="not inside"):
        run(cluster.client, "true", download=["../*"])


def test_an_uploaded_folder_leaves_the_keys_behind(cluster, tmp_path):
    (tmp_path / "mine").touch()
    (tmp_path / "rota").symlink_to(cluster.home.path)
    assert cluster.rota("run", "--upload", ".", "--", "ls", cwd=tmp_path).stdout == "mine\n"


def test_files_that_cannot_be_written_hide_neither_the_job_nor_the_way_out(cluster, tmp_path):
    (tmp_path / "f").mkdir()
    for code, status in ((0, 1), (3, 3)):
        line = ("run", "--download", "f", "--", f"touch f; exit {code}")
        done = cluster.rota(*line, cwd=tmp_path, check=False)
        assert done.returncode == status
        assert "'f' is a folder, where a file must be; try `rota job download" in done.stderr


def test_a_working_directory_that_would_miss_the_files_is_refused(cluster):
    client, outside = cluster.client, Task("true", cwd="/")
    with pytest.raises(Invalid, match=r"tasks\[0\]\.cwd: .* scratch folder"):
        client.queue_job(Job(tasks=[outside], download=["f"]))
    with pytest.raises(Invalid, match="scratch folder"):
        client.add_task(client.add_job(Job(download=["f"])), outside)
    with pytest.raises(Invalid, match="scratch folder"):
        client.modify_job_term(client.add_job(Job(tasks=[outside])), "download", ["f"])


def test_an_added_task_s_relative_directory_is_in_the_scratch_folder_if_there_is_one(
    cluster, tmp_path
):
    for job, expected in ((Job(download=["f"]), "sub"), (Job(), f"{tmp_path}/sub")):
        draft = cluster.client.add_job(job)
        cluster.rota("task", "add", draft, "--cwd", "sub", "--", "true", cwd=tmp_path)
        assert cluster.client.get_task(f"{draft}.1").spec.cwd == expected


def test_a_missing_working_directory_suggests_an_upload(cluster):
    assert "--upload" in reason_of(cluster.client, run(cluster.client, "true", cwd="/no/such"))


@synchronous
async def test_a_full_store_refuses_new_files_and_keeps_the_old(broker, monkeypatch):
    monkeypatch.setattr(limits, "STORED_FILES_BYTES", 1500)
    async with connected(broker.service_access) as bus:
        store, piece = shelves.Shelves(bus), Piece(0, True, b"x" * 1000)
        await store.store_upload("ann~0", "a" * 32, piece)
        with pytest.raises(StorageFull, match="no room"):
            await store.store_upload("ann~0", "b" * 32, piece)
        assert await store.read_upload("ann~0", "a" * 32, 0) == piece
        assert await store.uploads() == [("ann~0", "a" * 32)]
        await store.delete_upload("ann~0", "a" * 32)
        await store.store_upload("ann~0", "b" * 32, piece)


@synchronous
async def test_an_upload_that_no_job_names_is_deleted(broker, monkeypatch):
    monkeypatch.setattr(depot, "_TIDY_S", 0)
    monkeypatch.setattr(depot, "_UNUSED_UPLOAD_S", 0)
    world, chores = World(), []
    world.submit(task(), upload_id="a" * 32)
    async with connected(broker.service_access) as bus:
        store = shelves.Shelves(bus)
        for upload_id in ("a" * 32, "b" * 32):
            await store.store_upload("admin~0", upload_id, Piece(0, True, b""))
        serving = depot.Depot(bus, world.state, bytes(32), chores.append)
        for _ in range(2):
            serving.take(Replies(), 0)
            await chores.pop()
        assert await store.uploads() == [("admin~0", "a" * 32)]
