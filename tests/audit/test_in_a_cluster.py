import asyncio
import csv
import gzip
import io
import json
import re
import shutil
import subprocess
from datetime import UTC, datetime

import pytest

from rota import Cluster, Job, Task
from rota.bus.credentials import Authority
from rota.bus.log import save_snapshot
from rota.model.errors import Forbidden
from rota.scheduler.replica import restore
from rota.settings import Access, Party
from rota_cli.local.layout import Layout
from tests.support.broker import connected
from tests.support.waiting import until

FORMULA = '=HYPERLINK("x");@y\x1b[31m'


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def run(cluster, *tasks, **terms):
    return cluster.client.wait_for_job(cluster.client.queue_job(Job(tasks=tasks, **terms)))


def blocks(cluster, stream):
    return sorted(Layout(cluster.home).broker.glob(f"**/{stream}/msgs/*.blk"))


async def take_snapshot(access):
    async with connected(access) as bus:
        await save_snapshot(bus, (await restore(bus)).snapshot())


def test_the_past_is_what_was_shown_then_by_position_and_by_time(cluster):
    client = cluster.client
    job = client.queue_job(Job(on=["n1"], tasks=[Task("sleep 100")]))
    until(lambda: client.get_task(f"{job}.1").state == "running")
    position, time = client.get_status().position, datetime.now(UTC)
    client.cancel_job(job, force=True)
    client.wait_for_job(job)

    for at in (position, time):
        assert client.get_status(at=at).counters.number_of_running_tasks == 1
        assert [task.id for task in client.list_tasks_on_node("n1", at=at)] == [f"{job}.1"]
        assert client.get_job(job, at=at).state == "running"
        assert client.get_node("n1", at=at).task_running_resource_count == 1
    for at, command, expected in [
        (position, "status", {"position": position}),
        (position, "job list", {"id": job, "state": "running"}),
        (position, "node list", {"name": "n1", "task_running_resource_count": 1}),
        (time.isoformat(), "task list --node n1", {"id": f"{job}.1", "state": "running"}),
        (time.isoformat(), "node cores", {"job_id": job, "state": "task_running"}),
    ]:
        rows = lines(cluster.rota(*command.split(), "--at", at, "--json"))
        assert any(expected.items() <= row.items() for row in rows), command


def test_a_mistyped_name_is_refused_and_a_removed_node_keeps_its_history(cluster):
    for slip in (["--job", 999], ["--node", "n9"], ["--user", "nobdy"]):
        assert "there is no" in cluster.rota("audit", "events", *slip, check=False).stderr
    cluster.client.remove_node("n2", force=True)

    assert "node n2 was removed" in cluster.rota("audit", "events", "--node", "n2").stdout


def test_refused_attempts_can_be_followed_as_they_happen(cluster):
    servers = cluster.home.user_access().servers
    access = Authority(Layout(cluster.home).keys).access(Party.USER, "eve", servers)
    command = [*cluster.command, "audit", "events", "--user", "eve", "--follow"]
    with (
        Cluster.connect(access=access) as eve,
        subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE, text=True) as following,
    ):
        try:
            for act in (lambda: eve.pause_node("n1"), eve.archive_log):
                with pytest.raises(Forbidden):
                    act()
            _, first, second = (following.stdout.readline() for _ in range(3))
        finally:
            following.kill()

    assert re.search(r"eve +pause_nodes was refused: ", first)
    assert re.search(r"eve +archive_log was refused: ", second)
    assert "was refused" in cluster.rota("audit", "events", "--user", "eve").stdout


def test_a_projects_name_stays_text_in_every_form_of_the_usage_report(cluster):
    run(cluster, Task("true", sweep="1-3"), project=FORMULA)
    report = ("usage", "--project", FORMULA)

    (row,) = lines(cluster.rota(*report, "--json"))
    (cells,) = csv.DictReader(io.StringIO(cluster.rota(*report, "--csv").stdout))

    assert (row["project"], row["jobs"], row["attempts"]) == (FORMULA, 1, 3)
    assert cells["project"] == "'=HYPERLINK(\"x\");'@y\\x1b[31m"
    assert float(cells["core_hours"]) == row["core_hours"] > 0
    assert "@y\\x1b[31m" in cluster.rota(*report, "--by", "project,month").stdout


def test_a_large_environment_is_stored_once_and_space_comes_back_while_work_goes_on(cluster):
    def log_bytes():
        return sum(block.stat().st_size for block in blocks(cluster, "ROTA_LOG"))

    client, tasks, environment = cluster.client, 1000, {"LARGE": "x" * 10_000}
    before = log_bytes()
    run(cluster, Task("true", sweep=f"1-{tasks}", env=environment))
    assert (log_bytes() - before) / tasks < 1000
    # The broker frees whole files of 8 MB.
    client.add_job(Job(tasks=[Task("true", env=environment)] * 1000))
    client.add_job(Job(tasks=[Task("true", env=environment)] * 1000))
    full = log_bytes()

    live = client.queue_job(Job(tasks=[Task("true", sweep="1-500")]))
    client.archive_log()

    assert client.wait_for_job(live).counters.finished_task_count == 500
    until(lambda: log_bytes() < full / 2)


def test_an_archived_cluster_restarts_from_nothing_and_reruns_nothing(start_cluster, tmp_path):
    cluster, line = start_cluster(), tmp_path / "line"
    layout = Layout(cluster.home)
    cluster.rota("run", "--", f"echo once >> {line}")
    story = cluster.rota("audit", "events", "--job", 1).stdout
    verdict = cluster.rota("audit", "verify").stdout
    assert "archived the log" in cluster.rota("audit", "archive").stdout
    asked = cluster.rota("audit", "events", "--type", "archive_requested").stdout
    assert f"{cluster.client.user}  " in asked and "asked to archive the log up to" in asked
    cluster.rota("down")

    # With no cluster running.
    folder = ("--archive", layout.archive)
    assert cluster.rota("audit", "events", "--job", 1, *folder).stdout == story
    cluster.rota("audit", "verify", "--expect", verdict.split()[-1], *folder)
    assert "not a hash" in cluster.rota("audit", "verify", "--expect=", *folder, check=False).stderr
    assert "no job 9" in cluster.rota("audit", "events", "--job", 9, *folder, check=False).stderr
    assert "no user" in cluster.rota("audit", "events", "--user=x", *folder, check=False).stderr
    shutil.rmtree(layout.database.parent)
    cluster.rota("audit", "rebuild", *folder)
    rebuilt = layout.database.open()
    assert not cluster.home.is_supervised

    with rebuilt:
        cluster.up(1, 2)
        assert cluster.rota("submit", "--", "true").stdout == "2\n"
        cluster.rota("job", "wait", 2)
        assert layout.database.samefile(f"/proc/self/fd/{rebuilt.fileno()}")
    assert line.read_text() == "once\n"
    assert "rebuilt" in cluster.rota("audit", "rebuild").stdout
    assert cluster.rota("audit", "events", "--job", 1).stdout == story


def test_damaged_caches_are_rebuilt_and_a_damaged_record_is_named(start_cluster):
    cluster = start_cluster()
    layout = Layout(cluster.home)
    with Cluster.connect(cluster.home) as client:
        job = client.queue_job(Job(name="needle", tasks=[Task("true")]))
        client.wait_for_job(job)
        position = next(client.list_events(job_id=job)).position
        asyncio.run(take_snapshot(Access.load(layout.service_access)))
        client.archive_log()
    cluster.rota("down")

    for path in (layout.database, *blocks(cluster, "ROTA_SNAPSHOTS")):
        data = path.read_bytes()
        path.write_bytes(data[: len(data) // 2] + bytes(200) + data[len(data) // 2 + 200 :])
    cluster.up(1, 2)
    assert cluster.client.get_job(job).state == run(cluster, Task("true")).state == "finished"
    cluster.client.verify_log()

    first = min(layout.archive.iterdir())
    first.write_bytes(gzip.compress(gzip.decompress(first.read_bytes()).replace(b"needle", b"pin")))
    for verb in (["verify"], ["rebuild"], ["events", "--archive", layout.archive]):
        refused = cluster.rota("audit", *verb, check=False)
        assert refused.returncode == 1
        assert f"position {position} is damaged in {first}" in refused.stderr
    assert cluster.client.get_job(job).name == "needle"


def test_a_cluster_whose_broker_has_lost_a_record_does_not_start_and_says_which(start_cluster):
    cluster = start_cluster(cores=2)
    with Cluster.connect(cluster.home) as client:
        job = client.add_job(Job(name="needle", tasks=[Task("true")]))
        position = client.position
        client.cancel_job(job)
    cluster.rota("down")
    (block,) = blocks(cluster, "ROTA_LOG")
    block.write_bytes(block.read_bytes().replace(b"needle", b"noodle"))
    for cache in blocks(cluster, "ROTA_SNAPSHOTS"):
        cache.unlink()

    refused = cluster.rota("up", "--detach", "--nodes", 1, "--cores", 1, check=False)

    assert refused.returncode == 1
    assert f"position {position} " in refused.stderr
