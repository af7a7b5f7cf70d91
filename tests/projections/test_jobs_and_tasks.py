import msgspec
import pytest

from rota.bus import subjects
from rota.model import events as e
from rota.model import queries as q
from rota.model.errors import Invalid, NotFound
from rota.model.reports import Heartbeat, LiveUsage, Outcome, Result
from rota.model.specs import Job, Task, TaskKind
from rota.model.states import JobState, TaskState, Wait
from tests.projections.rig import (
    EPOCH,
    dispatched,
    ended,
    finished,
    moved,
    queued,
    ran,
    running,
    started,
)
from tests.support.waiting import until

SWEEP = Task(["render", "{index:03}"], name="frame {index}", sweep="10-50:10")
QUEUED, CANCELED, FAILED = TaskState.QUEUED, TaskState.CANCELED, TaskState.FAILED


def states(rig, query):
    return {row.id: row.state for row in rig.rows(query)}


def test_a_job_shows_each_stage_of_its_life(rig):
    rig.log(*queued(1, Task("true"), name="demo", priority=3000))
    job = rig.ask(q.GetJob(1))
    assert (job.name, job.owner, job.priority) == ("demo", "alice", "above-normal")
    assert (job.state, job.wait, job.start_time) == ("queued", Wait.RESOURCES, None)

    start = rig.log(*running(1), dispatched(1, 1), started(1, 1))
    job = rig.ask(q.GetJob(1))
    assert (job.allocated_cores, job.counters.running_task_count, job.wait) == (4, 1, None)

    end = rig.log(ended(1, 1, user_s=2, kernel_s=0.5, memory=100), *finished(1))
    job = rig.ask(q.GetJob(1))
    assert (job.state, job.progress, job.allocated_cores) == ("finished", 100, 0)
    assert (job.start_time.timestamp(), job.end_time.timestamp()) == (EPOCH + start, EPOCH + end)
    assert (job.counters.total_cpu_time, job.counters.total_memory) == (2.5, 100)
    assert rig.ask(q.GetJobUsage(1)).allocated_nodes == {"n1": 4}
    assert rig.ask(q.GetStatus()).counters.number_of_finished_tasks == 1


def test_instances_are_listed_by_index_with_their_placeholders_filled(rig):
    rig.log(*queued(1, SWEEP, Task(["gzip", "{item}"], items=["a", "b"])), *running(1))
    rig.log(*ran(1, 1, 1, run_s=3), *ran(1, 2, 2, new="failed"), dispatched(1, 3, 4))

    rows = rig.rows(q.ListTasks(1, limit=2))

    assert [(row.id, row.state) for row in rows] == [
        *[("1.1.10", "finished"), ("1.1.20", "failed"), ("1.1.30", "queued")],
        *[
            ("1.1.40", "dispatching"),
            ("1.1.50", "queued"),
            ("1.2.1", "queued"),
            ("1.2.2", "queued"),
        ],
    ]
    assert (rows[0].name, rows[0].command, rows[0].node) == ("frame 10", ["render", "010"], "n1")
    assert (rows[0].end_time - rows[0].start_time).seconds == 3
    assert (rows[1].exit_code, rows[1].reason) == (1, "exit code 1")
    assert (rows[-1].item, rows[-1].command) == ("b", ["gzip", "b"])
    assert list(states(rig, q.ListTasks(1, [FAILED, TaskState.DISPATCHING]))) == [
        "1.1.20",
        "1.1.40",
    ]
    assert list(states(rig, q.ListTasks(node="n1"))) == ["1.1.40"]
    assert states(rig, q.ListTasks(1, node="n2")) == {}


def test_a_whole_sweep_has_counters_and_a_state_that_follows_from_them(rig):
    rig.log(*queued(1, SWEEP), *running(1), *ran(1, 1, new="failed", user_s=1))
    rig.log(dispatched(1, 2, 2))
    assert rig.ask(q.GetTask("1.1")).state == "running"

    rig.log(started(1, 2, 2), ended(1, 2, 2), e.TasksMoved(1, QUEUED, CANCELED, {1: [(3, 5)]}))

    sweep = rig.ask(q.GetTask("1.1"))
    assert (sweep.state, sweep.counters.canceled_task_count, sweep.user_time) == ("failed", 3, 1)


def test_a_sweep_shows_the_cores_that_it_has_or_else_all_that_it_had(rig):
    def cores(**keys):
        return rig.ask(q.GetTaskUsage("1.1", **keys)).allocated_nodes

    rig.log(*queued(1, SWEEP, Task("other")), *running(1), *ran(1, 1, 1))
    early = rig.log(dispatched(1, 2, task=2, core=3), started(1, 2, task=2), ended(1, 2, task=2))
    seated = e.AttemptsDispatched(
        1, 1, "n1", [e.Dispatch(3, 2, 1, 1, (1,))], 0, [e.Seat("n2", (2,))]
    )
    rig.log(seated, started(1, 3, 2))
    assert cores() == {"n1": 1, "n2": 1}
    rig.restart()

    rig.log(ended(1, 3, 2), *ran(1, 4, 3))

    assert (cores(), cores(at=early)) == ({"n1": 2, "n2": 1}, {"n1": 1})


def test_a_retried_task_keeps_its_attempts_but_not_those_handed_back(rig):
    rig.log(*queued(1, Task("flaky", retries=1)), *running(1), *ran(1, 1, new="queued"))
    rig.log(dispatched(1, 2, attempt=2))
    returned = {"outcome": Outcome.RETURNED, "exit_code": None, "start_time": 0}
    rig.log(ended(1, 2, old="dispatching", new="queued", **returned))
    task = rig.ask(q.GetTask("1.1"))
    assert (task.state, task.attempt, task.end_time, len(task.attempts)) == ("queued", 1, None, 1)

    rig.log(*ran(1, 3, attempt=2))

    attempts = rig.ask(q.GetTask("1.1")).attempts
    assert [(a.attempt, a.state, a.exit_code) for a in attempts] == [
        (1, "queued", 1),
        (2, "finished", 0),
    ]


def test_a_requeue_revives_an_ended_job_after_a_restart_and_leaves_its_past(rig):
    rig.log(*queued(1, Task("false", memory="1G")), *running(1), *ran(1, 1, new="failed"))
    failure = rig.log(*finished(1, "failed"))
    rig.ask(q.GetStatus())
    rig.restart()

    rig.log(
        moved(1, "failed", "queued"),
        e.TasksModified(1, [1], memory="2G"),
        e.TasksMoved(1, FAILED, QUEUED, {1: [(1, 1)]}),
    )

    job, task = rig.ask(q.GetJob(1)), rig.ask(q.GetTask("1.1"))
    assert (job.requeue_count, job.end_time, job.counters.queued_task_count) == (1, None, 1)
    assert (task.state, task.attempt, task.spec.memory) == ("queued", 1, "2G")
    before = rig.ask(q.GetTask("1.1", at=failure))
    assert (before.state, before.spec.memory) == ("failed", "1G")


def test_a_service_task_gains_numbered_instances(rig):
    rig.log(*queued(1, Task("serve", kind=TaskKind.SERVICE)))
    assert rig.ask(q.GetTask("1.1")).state == "queued"

    rig.log(e.InstancesAdded(1, 1, 2), e.InstancesAdded(1, 1, 1))

    assert list(states(rig, q.ListTasks(1))) == ["1.1.1", "1.1.2", "1.1.3"]


def test_jobs_are_picked_by_owner_state_project_and_node(rig):
    task = Task("true")
    rig.log(*queued(1, task), *queued(2, task, owner="bob"), *queued(3, task, project="film"))
    since = rig.log(*running(2))
    rig.log(e.JobModified(1, Job(project="film")))

    def ids(**filters):
        return [job.id for job in rig.rows(q.ListJobs(limit=1, **filters))]

    assert ids(newest_first=True) == [3, 2, 1]
    assert ids(owner="bob") == ids(node="n1") == ids(states=[JobState.RUNNING]) == [2]
    assert ids(project="film") == ids(owner="alice", states=[JobState.QUEUED]) == [1, 3]
    assert ids(project="film", at=since) == [3]
    assert ids(since=since) == [1]


def test_a_listing_since_a_position_has_only_the_tasks_that_changed(rig):
    since = rig.log(*queued(1, SWEEP), *running(1), *ran(1, 1, 2))
    rig.log(*ran(1, 2, 1), dispatched(1, 3, 3), e.TasksMoved(1, QUEUED, CANCELED, {1: [(5, 5)]}))

    assert list(states(rig, q.ListTasks(1, since=since))) == ["1.1.10", "1.1.30", "1.1.50"]
    assert states(rig, q.ListTasks(1, since=rig.position)) == {}


def test_usage_is_live_while_a_task_runs_and_final_after(rig):
    rig.log(*queued(1, Task("mpirun x")), *running(1), dispatched(1, 1), started(1, 1))
    rig.log(e.GuestStarted(1, 1, "n2", 1, "n1", 1, "rank", "x"))
    rig.ask(q.GetStatus())
    for node, pid in (("n1", 11), ("n2", 22)):
        samples = [LiveUsage(1, EPOCH, 2, 1, 100, 1, (pid,)), LiveUsage(99, EPOCH, 50)]
        rig.from_node(node, subjects.HEARTBEAT, b"garbage")
        rig.from_node(node, subjects.HEARTBEAT, Heartbeat("boot", 1, running=samples))

    until(lambda: rig.ask(q.GetJob(1)).counters.total_cpu_time == 6)
    usage = rig.ask(q.GetTaskUsage("1.1"))
    assert (usage.memory, usage.processes) == (200, {"n1": [11], "n2": [22]})
    assert rig.ask(q.GetJobUsage(1, at=rig.position)).user_time == 0

    guest = e.GuestEnded(1, 1, "n2", "n1", 1, Result(1, Outcome.EXITED, 0, user_s=4))
    rig.log(guest, ended(1, 1, user_s=3))
    for usage in (rig.ask(q.GetJobUsage(1)), rig.ask(q.GetTaskUsage("1.1"))):
        assert (usage.user_time, usage.number_of_processes) == (7, 0)


def test_an_exported_job_is_the_one_submitted_even_in_many_parts(rig):
    tasks = [Task(["cat", "{item}"], items=[f"{n:0100}" for n in range(50_000)]), SWEEP]
    rig.log(*queued(1, *tasks, name="big", env={"A": "b"}))

    data = b""
    while (part := rig.ask(q.ExportJob(1, len(data)))).data:
        data += part.data

    assert len(data) == part.size
    assert msgspec.json.decode(data, type=Job) == Job("big", tasks, env={"A": "b"})


def test_a_sweep_of_a_billion_is_submitted_listed_and_canceled(rig):
    rig.log(*queued(1, Task("true", sweep="1-1000000000")))
    rig.log(e.TasksMoved(1, QUEUED, CANCELED, {1: [(1, 10**9)]}, "too many"))

    assert rig.ask(q.GetJob(1)).counters.canceled_task_count == 10**9
    assert rig.ask(q.GetTask("1.1.999999999")).reason == "too many"
    assert len(rig.ask(q.ListTasks(1, [CANCELED], limit=3)).rows) == 3
    assert len(rig.ask(q.WatchTasks(1, limit=3)).rows) == 3


def test_pages_of_huge_rows_are_cut_to_fit_a_message(rig):
    rig.log(*queued(1, Task(["echo", *["\x01" * 100_000] * 4], sweep="1-5")))

    assert [len(page.rows) for page in rig.pages(q.ListTasks(1))] == [1] * 5


@pytest.mark.parametrize("task_id", ["2.1", "1.3", "1.0", "1.1.11", "1.1.60", "1.2.1"])
def test_an_unknown_task_is_not_found(rig, task_id):
    rig.log(*queued(1, SWEEP, Task("true")))

    with pytest.raises(NotFound, match="there is no"):
        rig.ask(q.GetTask(task_id))


def test_tasks_cannot_be_listed_without_a_job_or_a_node(rig):
    with pytest.raises(Invalid, match="a job or a node"):
        rig.ask(q.ListTasks())
