"""One of each request, in an order that leaves the cluster's nodes and queue as they were."""

import os
import resource
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count

import msgspec

from rota import Job, Task
from rota.bus.credentials import Key
from rota.model import accounts, commands, enrolment, queries, transfers
from rota.model.requests import Part, Request
from rota.settings import Home
from rota_cli.setup.enrolling import log_in
from rota_cli.setup.tokens import make_token
from tests.support.cluster import LocalCluster

_serials = count()


@dataclass
class Scene:
    """A cluster whose nodes are offline, and what to submit. The first of `jobs` ran as `done`."""

    cluster: LocalCluster
    jobs: Sequence[Job]
    nodes: Sequence[str]
    done: int = 0

    @property
    def task(self) -> str:
        """The last of job `done`."""
        tasks = self.jobs[0].tasks
        return f"{self.done}.{len(tasks)}{'.1' if tasks[-1].sweep else ''}"


@dataclass
class Meter:
    """The least that each thing has cost: in all parties' processor time, and by the clock."""

    cluster: LocalCluster
    cpu_s: dict[str, float] = field(default_factory=dict)
    wall_s: dict[str, float] = field(default_factory=dict)
    _pids: Sequence[int] = ()

    def find_processes(self) -> None:
        started = self.cluster.processes()
        beneath = [child for process in started for child in process.children(recursive=True)]
        self._pids = [os.getpid(), *{process.pid for process in started + beneath}]

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        self.cluster.client.get_identity()  # waits until the projections have caught up
        before, start = self._clocks(), time.perf_counter()
        yield
        self.cluster.client.get_identity()
        wall_s = time.perf_counter() - start
        cpu_s = sum(now - before[pid] for pid, now in self._clocks().items())
        self.cpu_s[name] = min(cpu_s, self.cpu_s.get(name, cpu_s))
        self.wall_s[name] = min(wall_s, self.wall_s.get(name, wall_s))

    def send(self, request: Request):
        with self.timing(type(request).__name__):
            return self.cluster.client.send(request)

    def rota(self, line: str, **values: object) -> None:
        command = [*self.cluster.command, *line.format(**values).split()]
        where = {"env": self.cluster.env, "cwd": self.cluster.home.path.parent}
        with self.timing(f"rota {line}"):
            done = subprocess.run(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **where
            )
        if done.returncode:
            raise SystemExit(f"rota {line}: {done.stderr.decode()}")

    def _clocks(self) -> dict[int, float]:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        clocks = {0: children.ru_utime + children.ru_stime}
        for pid in self._pids:
            with suppress(OSError):
                # The id that clock_getcpuclockid gives. /proc counts in steps of 10 ms.
                clocks[pid] = time.clock_gettime(~pid << 3 | 2)
        return clocks


def _jobs(scene: Scene, meter: Meter) -> None:
    send, first = meter.send, scene.jobs[0]
    ids = send(commands.AddJobs(scene.jobs))
    job = ids[0]
    send(accounts.GrantAccount(user := scene.cluster.client.user, "bench"))
    send(accounts.SetCachedCredentials("bench", "password"))
    send(accounts.SetJobCredentials(job, "bench", "password"))
    send(accounts.SetJobCredentialsFromCache(job))
    send(accounts.DeleteCachedCredentials())
    send(commands.ModifyJob(job, msgspec.structs.replace(first, tasks=(), name="other")))
    send(accounts.RevokeAccount(user, "bench"))
    send(commands.SubmitJobs(ids))
    entries = {f"env.{name}": "new" for name in list(first.env)[::11]}
    send(commands.ModifyJobTerms(job, {"priority": "lowest", **entries}))
    send(commands.SetJobProgress(job, 50))
    send(commands.ExplainJob(job))
    tasks = send(commands.AddTasks(job, [Task(["true"])]))
    send(commands.CancelTasks(tasks))
    send(commands.RequeueTasks(tasks))
    send(commands.CancelJobs(ids))
    send(commands.RequeueJobs(ids))
    send(commands.CancelJobs(ids))
    scene.cluster.client.cancel_jobs(send(commands.QueueJobs(scene.jobs)))


def _nodes(scene: Scene, meter: Meter) -> None:
    send, nodes, client = meter.send, scene.nodes, scene.cluster.client
    send(commands.ApproveNodes(nodes))
    send(commands.GroupNodes(nodes, add=["bench"]))
    send(commands.GroupNodes(nodes, remove=["bench"]))
    send(commands.ResumeNodes(nodes))
    send(commands.PauseNodes(nodes))
    send(commands.DrainNodes(nodes, force=True))
    number = send(commands.NewCommandId())
    with meter.timing("ExecuteCommand"):
        client.send(commands.ExecuteCommand(Task(["true"]), nodes, number))
        client.wait_for_job(number, timeout=60)


def _settings(scene: Scene, meter: Meter) -> None:
    send, name = meter.send, f"bench{next(_serials)}"
    send(commands.SetParameter("cluster_name", name))
    send(commands.SetVariable("BENCH", name))
    send(commands.RequireAdmin("verify_log"))
    send(commands.NoteArchiving(1))
    send(Part(0, 1, msgspec.json.encode(commands.NewCommandId()), request_id=name))
    send(accounts.SetSecret(name, "value"))
    send(accounts.ListSecrets())
    send(accounts.DeleteSecrets([name]))
    send(accounts.ListGrants())
    send(transfers.StoreUpload(os.urandom(16).hex(), transfers.Piece(0, True, b"data")))
    send(transfers.ReadDownloads(scene.done))


def _users(scene: Scene, meter: Meter) -> None:
    send, name, home = meter.send, f"bench{next(_serials)}", scene.cluster.home
    send(enrolment.AddUser(name))
    send(enrolment.AddKey(name, key := Key.generate().public))
    send(enrolment.GetBadge(key))
    send(enrolment.AddToken(Key.generate().public, 60))
    send(enrolment.WithdrawJoinTokens())
    token = make_token(scene.cluster.client, home.user_access(), 60, user=name)
    with meter.timing("Enrol"):
        log_in(Home(home.path.parent / name), token)
    send(enrolment.RemoveUsers([name]))


def _queries(scene: Scene, meter: Meter) -> None:
    job, task = scene.done, scene.task
    q = queries
    of_cluster = (
        *(q.GetStatus, q.GetIdentity, q.GetUsers, q.GetParameters, q.GetVariables, q.ListJobs),
        *(q.ListNodes, q.ListCores, q.MapCores, q.GetLoadHistory, q.ListUsage, q.Events),
    )
    of_job = (
        *(q.GetJob, q.ExportJob, q.GetJobUsage, q.WatchJob, q.ListTasks, q.WatchTasks),
        *(q.WatchOutput, q.ListOutput, q.ListTimeline),
    )
    of_task = (q.GetTask, q.GetTaskUsage, q.ReadOutput)
    for kinds, arguments in ((of_cluster, ()), (of_job, (job,)), (of_task, (task,))):
        for kind in kinds:
            meter.send(kind(*arguments))
    meter.send(q.GetNode(scene.nodes[0]))


REPEATABLE: Sequence[Callable[[Scene, Meter], None]] = (_queries, _jobs, _nodes, _settings, _users)


def finish(scene: Scene, meter: Meter) -> None:
    """Sends what can be sent only once. After that, no type of request may be missing."""
    client = scene.cluster.client
    with meter.timing("VerifyLog"):
        client.verify_log()
    with meter.timing("RebuildProjections"):
        client.rebuild_projections()
    with meter.timing("ArchiveLog"):
        client.archive_log()
    meter.send(transfers.DeleteDownloads(scene.done))
    meter.send(commands.RemoveNodes(scene.nodes))
    if missing := set(_leaves(Request)) - meter.cpu_s.keys():
        raise SystemExit(f"{__file__} does not time {', '.join(sorted(missing))}")


def _leaves(kind: type) -> Iterator[str]:
    for child in kind.__subclasses__():
        yield from _leaves(child) if child.__subclasses__() else [child.__name__]
