"""HPC Pack's job counters, node and core properties, and `JobOrderBy`, on a live cluster."""

import os
import platform
import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest

from rota import CoreState, Job, JobOrderBy, Task, TaskState
from rota.settings import Party
from rota_cli.local.layout import Layout
from rota_cli.local.lifeline import start_tied
from rota_cli.local.provisioning import login_name, user_name
from tests.client.leftovers import cancel_all
from tests.support.accounts import access_of
from tests.support.waiting import until

FOREVER = ["sleep", "600"]
N3 = """
cores = 64
memory = "64MiB"
gpus = ["0", "1"]
groups = ["wide"]
job_types = ["batch"]
location = "annex"
cloud = { region = "north" }
available = ["00:00-24:00"]
"""


@pytest.fixture(scope="module")
def joined(cluster):
    """n3 as it was on joining. It has more cores and less memory than n1 and n2."""
    layout = Layout(cluster.home)
    node = layout.node("n3")
    access_of(cluster, Party.NODE, "n3").save(node.access)
    node.config.write_text(f'{N3}owner = "{user_name(login_name())}"')
    command = ["env", f"ROTA_HOME={cluster.home.path}", *cluster.command, "serve", "agent"]
    with layout.log("n3").open("wb") as log:
        agent = start_tied([*command, "--name", "n3"], log, node.path)
    (pending,) = until(lambda: list(cluster.client.list_nodes(state="pending")))
    cluster.rota("node", "approve", "n3")
    yield pending
    agent.terminate()
    agent.wait()


@pytest.fixture
def client(cluster, joined):
    client = cluster.client
    yield client
    cancel_all(client)


def gated(path):
    """A shell line that runs until the file exists."""
    return f"until test -e {path}; do sleep 0.01; done"


def running(client, job):
    job_id = client.queue_job(job)
    until(lambda: client.get_job_counter(job_id).running_task_count)
    return job_id


def history(client, start):
    """Every position since `start`."""
    return range(start + 1, client.get_status().position + 1)


def test_every_task_state_is_counted_and_the_counts_add_up(client, tmp_path):
    program = tmp_path / "filter"
    program.write_text(f"#!/bin/sh\n{gated(tmp_path / 'judged')}\n")
    program.chmod(0o755)
    stubborn = f"(trap '' TERM; touch {tmp_path}/left; {gated(tmp_path / 'over')}) &"
    tasks = [
        Task("true"),
        Task("false"),
        Task(FOREVER),
        Task(f"{stubborn} {gated(tmp_path / 'left')}"),
    ]
    job_id = client.add_job(Job(on=["n1"], tasks=tasks))
    start = client.position - 1

    client.set_cluster_parameter("submission_filter", program)
    client.queue_jobs([Job(tasks=[Task("true")])] * 4)  # as many as the filter judges at once
    client.submit_job(job_id)
    (tmp_path / "judged").touch()
    until(lambda: client.get_task(f"{job_id}.4").state == "finishing")
    client.set_cluster_parameter("submission_filter", None)
    (tmp_path / "over").touch()
    until(lambda: client.get_task(f"{job_id}.3").state == "running")
    client.cancel_task(f"{job_id}.3")
    client.wait_for_job(job_id)
    client.pause_node("n1")
    client.requeue_job(job_id)
    client.resume_node("n1")

    entered = set()
    for position in history(client, start):
        counters = client.get_job_counter(job_id, at=position)
        counts = {state: getattr(counters, f"{state}_task_count") for state in TaskState}
        assert sum(counts.values()) == counters.task_count == 4
        entered |= {state for state, count in counts.items() if count}
    assert entered == set(TaskState)


def test_time_and_memory_are_summed_over_tasks(client):
    work = "import time; held = b'x' * 30_000_000\nwhile time.process_time() < 0.2: pass"
    job = Job(tasks=[Task([sys.executable, "-c", work], sweep="1-2")])
    counters = client.wait_for_job(client.queue_job(job)).counters
    assert counters.total_cpu_time >= 0.39
    assert counters.total_cpu_time == pytest.approx(
        counters.total_user_time + counters.total_kernel_time
    )
    assert counters.total_memory >= 60_000_000


def test_a_node_describes_its_machine_and_its_configuration(client, joined):
    node = client.get_node("n3")
    machine_id = Path("/etc/machine-id")
    assert (joined.state, node.state, node.previous_state) == ("pending", "online", "pending")
    assert (node.id, node.name, node.guid) == (3, "n3", joined.guid)
    assert uuid.UUID(node.guid) != uuid.UUID(client.get_node("n1").guid)
    assert node.sid == (machine_id.read_text().strip() if machine_id.exists() else "")
    assert (node.num_cores, node.memory_size, node.num_gpus) == (64, 64 << 20, 2)
    assert [gpu.id for gpu in node.gpu_info] == ["0", "1"]
    assert node.num_sockets == len({core.socket_id for core in client.list_cores("n3")})
    assert (node.cpu_speed > 0) == bool(psutil.cpu_freq())
    assert node.affinity == (len(os.sched_getaffinity(0)) >= 64)
    assert (node.node_groups, node.job_type) == (["wide"], ["batch"])
    assert (node.location, node.cloud) == ("annex", {"region": "north"})
    assert platform.freedesktop_os_release()["PRETTY_NAME"] in node.os_distrib
    assert not node.dns_suffix.startswith(".")
    assert {network.name for network in node.networks_info} <= psutil.net_if_addrs().keys()
    assert (node.availability, client.get_node("n1").availability) == ("available", "always_on")
    assert node.reachable
    assert until(lambda: client.get_node("n3").last_ping_time) <= datetime.now(UTC)


def test_a_node_drains_is_forced_offline_and_comes_back(client):
    job_id = running(client, Job(on=["n1"], tasks=[Task(FOREVER)]))
    client.drain_node("n1")
    node = client.get_node("n1")
    assert (node.state, node.move_to_offline, node.is_forced_offline) == ("draining", True, False)
    assert (node.task_running_resource_count, node.offline_resource_count) == (1, 3)
    assert all(core.move_to_offline and not core.is_available for core in client.list_cores("n1"))
    client.drain_node("n1", force=True)
    offline = until(lambda: (node := client.get_node("n1")).state == "offline" and node)
    assert (offline.previous_state, offline.is_forced_offline) == ("draining", True)
    until(lambda: client.get_task(f"{job_id}.1").state == "queued")
    client.resume_node("n1")
    assert offline.online_time < offline.offline_time <= client.get_node("n1").online_time


def test_a_core_tells_its_job_its_task_and_its_reservation(client):
    task = Task(FOREVER, cores=2, time="1h")
    job_id = running(client, Job(on=["n2"], tasks=[task], run_until_canceled=True, time="2h"))
    wide = client.queue_job(Job(on=["n2"], tasks=[Task("true", cores=4)]))
    until(lambda: next(client.list_cores(job_id=job_id)).memory_used)
    first, second, *free = cores = list(client.list_cores("n2"))
    node = client.get_node("n2")

    assert len({core.id for core in client.list_cores()}) == 72
    assert [core.core_id for core in cores] == [0, 1, 2, 3]
    assert [core.phantom for core in cores] == [n >= len(os.sched_getaffinity(0)) for n in range(4)]
    for core in cores:
        assert (core.node_id, core.node_name, core.job_type) == (node.id, "n2", node.job_type)
        assert core.reachable and core.is_available and core.last_ping_time
    for core in (first, second):
        assert (core.state, core.previous_state) == ("task_running", "task_dispatched")
        assert (core.job_id, core.job_phase, core.run_until_canceled) == (job_id, "job_body", True)
        assert (core.task_id, core.job_task_id) == (f"{job_id}.1", 1)
        assert (core.command_line, core.runtime_seconds) == ("sleep 600", 3600)
        assert core.start_time <= core.dispatch_time <= core.change_time
        assert round((core.limit_time - core.dispatch_time) / timedelta(hours=1)) == 1
    assert (first.first_task_allocation, second.first_task_allocation) == (True, False)
    for core in free:
        assert (core.state, core.job_id, core.reserve_job_id) == ("scheduled_reserve", None, wide)
        assert core.reserve_limit_time > first.start_time


def test_nodes_count_their_cores_in_each_state(client, tmp_path):
    start = client.get_status().position
    both = {"nodes": 2, "cores": 1}
    stubborn = f"(trap '' TERM; touch {tmp_path}/left; {gated(tmp_path / 'over')}) &"
    tasks = [
        Task("true", kind="prepare"),
        Task("true", kind="release"),
        Task(f"{stubborn} {gated(tmp_path / 'left')}", name="first", **both),
        Task(FOREVER, after="first", **both),
    ]
    job_id = client.queue_job(Job(on=["n1", "n2"], min_cores=8, tasks=tasks))
    until(lambda: client.get_task(f"{job_id}.3").state == "finishing")
    (tmp_path / "over").touch()
    until(lambda: client.get_task(f"{job_id}.4").state == "running")
    client.cancel_job(job_id)
    client.wait_for_job(job_id)

    entered = set()
    for position in history(client, start):
        for name in ("n1", "n2"):
            node = client.get_node(name, at=position)
            states = [core.state for core in client.list_cores(name, at=position)]
            for state in CoreState:
                assert getattr(node, f"{state}_resource_count") == states.count(state)
            entered.update(states)
    # The tests above show the first two, and the one below the third.
    assert set(CoreState) - entered <= {"offline", "scheduled_reserve", "task_closed"}


def test_a_core_is_closed_while_its_task_lingers_on_another_node(client, tmp_path):
    guest = f"trap : TERM; touch {tmp_path}/there; {gated(tmp_path / 'over')}"
    other = '$(tail -1 $ROTA_HOSTFILE | cut -d" " -f1)'
    host = f"$ROTA_RSH {other} '{guest}' & {gated(tmp_path / 'there')}"
    job_id = client.queue_job(Job(on=["n1", "n2"], tasks=[Task(host, nodes=2, cores=1)]))
    until(lambda: "task_closed" in [core.state for core in client.list_cores(job_id=job_id)])
    task = client.get_task(f"{job_id}.1")
    assert (task.state, client.get_node(task.node).task_closed_resource_count) == ("finishing", 1)
    (tmp_path / "over").touch()
    assert client.wait_for_job(job_id).state == "finished"


@pytest.mark.parametrize(
    ("order", "chosen"),
    [
        (JobOrderBy.PROCESSORS_DESC, {"n3"}),
        (JobOrderBy.PROCESSORS_ASC, {"n1", "n2"}),
        (JobOrderBy.MEMORY_ASC, {"n3"}),
        (JobOrderBy.MEMORY_DESC, {"n1", "n2"}),
        (JobOrderBy.MEMORY_DESC.add(JobOrderBy.PROCESSORS_DESC), {"n1", "n2"}),
        ("Cores,Memory", {"n3"}),
    ],
)
def test_an_order_chooses_the_node(client, order, chosen):
    job = client.wait_for_job(client.queue_job(Job(order_by=order, tasks=[Task("true")])))
    assert client.get_task(f"{job.id}.1").node in chosen
