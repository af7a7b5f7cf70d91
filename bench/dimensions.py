"""The ways in which a cluster can be large. In each, every request is timed at two sizes.

A request may cost ten times as much at ten times the size only if its dimension says that it has
ten times the work. With BENCH_DETAIL set, a tenth of the size is timed too, and all is printed.
"""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.every_request import REPEATABLE, Meter, Scene, finish
from bench.measuring import TURNS, Row, run_job, running
from bench.scale import simulated
from rota import AsyncCluster, Job, Task
from rota.bus.connection import Bus
from rota.bus.credentials import Authority, Key
from rota.model.enrolment import AddKey
from rota.settings import Party
from rota_cli.local.layout import Layout
from tests.support.cluster import LocalCluster

_TRUE = Task(["true"])
_ONE_JOB = [Job(tasks=[_TRUE])]
_WAITING = Job(tasks=[Task(["sleep", "0.1"], sweep="1-1000")], priority="lowest")
_WHOLE_LOG = "VerifyLog RebuildProjections ArchiveLog Events GetLoadHistory"


@dataclass
class Dimension:
    unit: str
    usual: int
    fill: Callable[[LocalCluster, int], Sequence[Job]]  # gives the jobs that requests submit
    growing: str  # the requests whose work grows with it, as that of all `verbs` does
    verbs: Sequence[str] = ()


def _at_once(cluster: LocalCluster, size: int, work: Callable) -> None:
    async def all_of_it() -> None:
        async with await AsyncCluster.connect(cluster.home) as client:
            for start in range(0, size, 50):
                await asyncio.gather(*(work(client, n) for n in range(start, size)[:50]))

    asyncio.run(all_of_it())


def _users(cluster: LocalCluster, size: int) -> list[Job]:
    """Each has a key, a grant, a job that has run, and one that waits."""
    authority, servers = Authority(Layout(cluster.home).keys), cluster.home.user_access().servers

    async def add(admin: AsyncCluster, number: int) -> None:
        await admin.add_user(name := f"user{number}")
        await admin.send(AddKey(name, Key.generate().public))
        await admin.grant_account(name, name)

    def queue(job: Job, wait: bool) -> Callable:
        async def as_user(_: AsyncCluster, number: int) -> None:
            access = authority.access(Party.USER, f"user{number}", servers)
            async with AsyncCluster(await Bus.connect(access)) as user:
                queued = await user.queue_job(job)
                if wait:
                    await user.wait_for_job(queued)

        return as_user

    _at_once(cluster, size, add)
    _at_once(cluster, size, queue(_ONE_JOB[0], wait=True))
    cluster.client.pause_node("n1")
    _at_once(cluster, size, queue(_WAITING, wait=False))
    return _ONE_JOB


def _variables(cluster: LocalCluster, size: int) -> list[Job]:
    """The cluster, the job and one of its 100 tasks each have 30 bytes for each of `size`."""
    env = {name: {f"{name}{n:05}": "v" * 20 for n in range(size)} for name in "JT"}
    _at_once(cluster, size // 10, lambda c, n: c.set_environment_variable(f"C{n}", "v" * 280))
    return [Job(env=env["J"], tasks=[*[_TRUE] * 99, Task(["true"], env=env["T"])])]


def _secrets(cluster: LocalCluster, size: int) -> list[Job]:
    _at_once(cluster, size, lambda client, n: client.set_secret(f"S{n}", "v" * 1000))
    return [Job(tasks=[_TRUE], secrets=["S0", f"S{size - 1}"])]


def _folder(cluster: LocalCluster) -> Path:
    return cluster.home.path.parent


def _output(line: bytes) -> Callable[[LocalCluster, int], list[Job]]:
    def fill(cluster: LocalCluster, size: int) -> list[Job]:
        (path := _folder(cluster) / "text").write_bytes(line * (size * 10**6 // len(line)))
        return [Job(tasks=[Task(["cat", str(path)])])]

    return fill


def _files(cluster: LocalCluster, count: int, length: int) -> list[Job]:
    (folder := _folder(cluster) / "in").mkdir()
    for number in range(count):
        (folder / str(number)).write_bytes(os.urandom(length))
    return [Job(tasks=[Task(["cp", "-r", str(folder), "out"])], download=["out"])]


def _one_file(cluster: LocalCluster, size: int) -> list[Job]:
    return _files(cluster, 1, size * 10**6)


def _small_files(cluster: LocalCluster, size: int) -> list[Job]:
    return _files(cluster, size, 100)


def _fan_in(_: LocalCluster, size: int) -> list[Job]:
    names = [f"t{number}" for number in range(size)]
    tasks = [Task(["true", name], name=name) for name in names]
    return [Job(tasks=[*tasks, Task(["true"], depends_on=names)])]


def _jobs(cluster: LocalCluster, size: int) -> list[Job]:
    cluster.client.pause_node("n1")
    cluster.client.queue_jobs([_WAITING] * size)
    return _ONE_JOB * size


def _nodes(_: LocalCluster, size: int) -> list[Job]:
    return [Job(tasks=[Task(["true"], sweep=f"1-{size}", cores=64)])]


_READING = ("run -- cat text", "job logs {done}", "job logs --follow --tag {done}")
_MOVING = ("run --upload in -- true", "job download {done} --to back")
_SHOWING = ("job export {done}", "job export {done} --format xml", "task show {task}")
_CHANGING = ("job why {queued}", "job modify {queued} name=new", "task add {queued} -- true")
_SUBMITTING = "AddJobs QueueJobs SubmitJobs CancelJobs RequeueJobs"
_PAGES = "ListTasks WatchTasks ListTimeline"
# Each waiting job's reason changes with the only node, and any parameter may change its rank.
_WHOLE_QUEUE = "ListJobs ResumeNodes PauseNodes SetParameter"
# The broker is sent every key, and checks every connection against them.
_KEYS = "AddKey Enrol RemoveUsers"

DIMENSIONS = {
    "users": Dimension(
        "users",
        100,
        _users,
        f"{_WHOLE_QUEUE} {_KEYS} GetUsers ListGrants ListUsage",
        ("user list", "usage", "account list", "job list"),
    ),
    "variables": Dimension(
        "variables",
        1000,
        _variables,
        "Run AddJobs QueueJobs ModifyJob ModifyJobTerms GetJob WatchJob ExportJob GetVariables "
        "GetTask SetVariable SetJobCredentials SetJobCredentialsFromCache",
        (*_SHOWING, "env list", "job show {done}"),
    ),
    "secrets": Dimension("secrets", 99, _secrets, "ListSecrets", ("secret list",)),
    "lines": Dimension("MB of short lines", 10, _output(b"a line of text\n"), "Run", _READING),
    "line": Dimension("MB in one line", 10, _output(b"x"), "Run", _READING),
    "bytes": Dimension("MB in a file", 10, _one_file, "Run DeleteDownloads", _MOVING),
    "files": Dimension("small files", 500, _small_files, "Run ReadDownloads", _MOVING),
    "tasks": Dimension(
        "tasks that one waits for",
        300,
        _fan_in,
        f"Run {_SUBMITTING} {_PAGES} ExportJob GetTask",
        (*_SHOWING, *_CHANGING, "task list {done}"),
    ),
    "jobs": Dimension(
        "queued jobs", 300, _jobs, f"{_SUBMITTING} {_WHOLE_QUEUE}", ("job list", "audit events")
    ),
    "nodes": Dimension(
        "nodes",
        100,
        _nodes,
        f"Run {_PAGES} {_KEYS} ApproveNodes GroupNodes ResumeNodes PauseNodes DrainNodes "
        "RemoveNodes ExecuteCommand ListNodes MapCores GetJobUsage",
        ("node list", "node cores", "status", "exec --fold -- true"),
    ),
}


def worst_requests() -> Iterator[Row]:
    """BENCH_DETAIL may name dimensions, as in `users nodes`, or be empty for all."""
    detail = os.environ.get("BENCH_DETAIL")
    for key in (detail or "").split() or DIMENSIONS:
        dimension = DIMENSIONS[key]
        sizes = [dimension.usual // 10] * (detail is not None)
        meters = [_measure(dimension, n) for n in (*sizes, dimension.usual, 10 * dimension.usual)]
        rows = {name: _row(dimension, name, *meters[-2:]) for name in meters[0].cpu_s}
        ranked = sorted(rows, key=lambda name: rows[name].value / rows[name].baseline)
        if detail is not None:
            for name in ranked:
                costs = (
                    f"{1e3 * m.cpu_s[name]:9.1f} ({1e3 * m.wall_s[name]:6.0f})" for m in meters
                )
                print(f"{key} {name:36}", *costs, "ms", file=sys.stderr)
        yield rows[ranked[-1]]


def _row(dimension: Dimension, name: str, usual: Meter, large: Meter) -> Row:
    grows = name.startswith("rota ") or name in f"{dimension.growing} {_WHOLE_LOG}".split()
    beside = f"{'ten times that ' * grows}at {dimension.usual:,}"
    needed_ms = 1000 * usual.cpu_s[name] * (10 if grows else 1)
    title = f"Worst growth at {10 * dimension.usual:,} {dimension.unit}: `{name}`"
    return Row(title, 1000 * large.cpu_s[name], beside, needed_ms, "ms", at_most=3)


def _measure(dimension: Dimension, size: int) -> Meter:
    with simulated(size) if dimension.fill is _nodes else running(cores=2) as cluster:
        client, meter = cluster.client, Meter(cluster)
        scene = Scene(cluster, dimension.fill(cluster, size), [n.name for n in client.list_nodes()])
        client.resume_node(scene.nodes)
        run_job(client, Job(tasks=[Task(["true"], sweep="1-2")], priority="highest"))
        meter.find_processes()  # now that there are shepherds
        with meter.timing("Run"):
            scene.done = run_job(client, scene.jobs[0])
        runs = [verb for verb in dimension.verbs if verb.startswith("run ")]
        for verb in runs:
            meter.rota(verb)
        client.drain_node(scene.nodes, force=True)
        queued = client.queue_job(scene.jobs[0])
        for verb in dimension.verbs:
            if verb not in runs:
                meter.rota(verb, done=scene.done, task=scene.task, queued=queued)
        client.cancel_job(queued)
        for part in [*REPEATABLE] * TURNS:
            part(scene, meter)
        finish(scene, meter)
    return meter
