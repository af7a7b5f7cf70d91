"""Jobs and tasks from submit to their end."""

import pytest

from rota.model import commands as c
from rota.model.errors import Conflict, Forbidden, Invalid, NotFound
from rota.model.reports import Heartbeat, Outcome
from rota.model.specs import Job
from tests.engine.world import World, task


def test_a_sweep_runs_each_instance_once_and_gives_its_cores_back():
    world = World(n1=4, n2=4)
    job = world.submit(task(sweep="1-20"))
    assert world.tasks(job) == {"dispatching": 8, "queued": 12}
    world.drain()
    assert (world.job(job), world.tasks(job), world.cores(job)) == (
        "finished",
        {"finished": 20},
        {},
    )


def test_a_finished_job_leaves_nothing_in_the_state():
    world = World(n1=1)
    world.submit(task(items=["a", "b"]), task())
    world.drain()
    assert not (world.state.jobs or world.state.retired)


def test_ten_million_instances_cost_as_many_events_as_ten():
    def events(count):
        world = World(n1=2)
        job = world.submit(task(sweep=f"1-{count}"))
        world.send(c.CancelJobs([job]))
        world.obey_stops()
        assert world.tasks(job) == {"canceled": count}
        return len(world.events)

    assert events(10_000_000) == events(10)


def test_a_draft_runs_only_once_it_is_submitted():
    world = World(n1=2)
    (job,) = world.send(c.AddJobs([Job(tasks=[task(name="a")])]))
    assert world.send(c.AddTasks(job, [task(depends_on=["a"])])) == [f"{job}.2"]
    assert world.tasks(job) == {"configuring": 2}
    world.send(c.SubmitJobs([job]))
    assert world.tasks(job) == {"dispatching": 1, "queued": 1}


def test_a_batch_with_one_bad_job_stores_none():
    world = World(n1=1)
    with pytest.raises(Invalid, match=r"jobs\[1\].*no task is named 'x'"):
        world.send(c.QueueJobs([Job(tasks=[task()]), Job(tasks=[task(after=["x"])])]))
    assert world.state.next_job == 1


def test_a_repeated_request_or_key_gives_the_first_job_even_after_a_failover():
    world = World(n1=1)
    request = c.QueueJobs([Job(tasks=[task()])], request_id="r")
    first, keyed = world.send(request), world.submit(task(), key="k")
    world.drain()
    world.fail_over()
    assert (world.send(request), world.submit(task(), key="k")) == (first, keyed)
    assert world.submit(task(), key="k", user="ann") != keyed
    with pytest.raises(Conflict, match="already used"):
        world.send(c.CancelJobs([1], request_id="r"))


def test_past_retention_a_key_is_free_and_a_job_cannot_be_requeued():
    world = World(n1=2)
    world.set(retention="1h")
    done, failed = world.submit(task(), key="k"), world.submit(task())
    world.finish(done)
    world.finish(failed, exit_code=1)
    world.wait(3700)
    assert not world.state.jobs
    assert world.submit(task(), key="k") != done
    with pytest.raises(Conflict, match="more than 1h ago"):
        world.send(c.RequeueJobs([failed]))
    assert world.job(world.submit(task(), after_jobs=[failed])) == "canceled"


def test_retries_are_counted_and_go_to_another_node():
    world = World(n1=1, n2=1)
    job = world.submit(task(retries=2))
    nodes = []
    for _ in range(3):
        nodes.append(world.running()[0].node)
        world.finish(exit_code=1)
    assert nodes == ["n1", "n2", "n1"]
    assert world.job(job) == "failed"


def test_a_retry_stays_on_its_node_if_there_is_no_other():
    world = World(n1=1)
    job = world.submit(task(retries=1), task(kind="prepare"), task(kind="release"))
    world.finish()
    world.finish(job, 1, exit_code=1)
    world.drain()
    assert world.job(job) == "finished"


def test_memory_steps_up_without_using_a_retry():
    world = World(n1=1)
    job = world.submit(task(memory=["1GiB", "4GiB"]))
    world.finish(outcome=Outcome.OUT_OF_MEMORY, exit_code=137)
    assert world.orders[-1][1].jobs[0].launches[0].memory == 4 << 30
    world.finish(outcome=Outcome.OUT_OF_MEMORY, exit_code=137)
    assert world.job(job) == "failed"
    world.send(c.RequeueJobs([job], memory="9GiB"))
    assert world.orders[-1][1].jobs[0].launches[0].memory == 9 << 30


def test_a_task_fails_when_no_node_has_its_next_memory_size():
    world = World(n1=1)
    job = world.submit(task(memory=["1GiB", "1TiB"]))
    world.finish(outcome=Outcome.OUT_OF_MEMORY, exit_code=137)
    assert world.job(job) == "failed"
    assert "its next size needs 1TiB of memory on one node" in world.reasons(job)[0]
    with pytest.raises(Conflict, match="needs 1TiB"):
        world.send(c.RequeueJobs([job]))
    world.send(c.RequeueJobs([job], memory="60GiB"))
    assert world.running(job)


def test_valid_exit_codes_of_a_task_override_the_jobs():
    world = World(n1=2)
    job = world.submit(task(), task(valid_exit_codes="0"), valid_exit_codes="0,3")
    world.finish(exit_code=3)
    assert (world.tasks(job, 1), world.tasks(job, 2)) == ({"finished": 1}, {"failed": 1})


@pytest.mark.parametrize(
    ("of_task", "of_job", "failures"),
    [({}, {"fail_on_task_failure": True}, 1), ({"fail_job_after": 2}, {}, 2)],
)
def test_failures_can_stop_the_whole_job(of_task, of_job, failures):
    world = World(n1=2)
    job = world.submit(task(sweep="1-10", **of_task), **of_job)
    for _ in range(failures):
        world.end(world.running()[:1], exit_code=1)
    world.obey_stops()
    assert world.job(job) == "failed"
    assert world.tasks(job) == {"failed": failures, "canceled": 10 - failures}


def test_a_cancel_frees_cores_only_when_the_node_says_that_the_task_is_gone():
    world = World(n1=1)
    job, waiting = world.submit(task()), world.submit(task())
    world.send(c.CancelJobs([job], reason="typo"))
    assert (world.job(job), world.job(waiting)) == ("canceling", "queued")
    assert world.orders[-1][1].stops[0].grace_s == 15
    world.obey_stops()
    assert (world.job(job), world.job(waiting)) == ("canceled", "running")
    assert world.reasons(job)[-1] == "canceled by admin: typo"


def test_a_task_that_finished_before_the_cancel_reached_it_is_not_rerun():
    world = World(n1=2)
    job = world.submit(task(sweep="1-2"))
    world.send(c.CancelJobs([job]))
    world.end(world.running()[:1])
    world.obey_stops()
    world.send(c.RequeueJobs([job]))
    assert world.tasks(job) == {"finished": 1, "dispatching": 1}


def test_single_instances_are_canceled_and_requeued_by_index():
    world = World(n1=1)
    job = world.submit(task(sweep="10-50:10"))
    world.send(c.CancelTasks([f"{job}.1.10", f"{job}.1.40"]))
    world.obey_stops()
    world.drain()
    assert (world.job(job), world.tasks(job)) == ("canceled", {"finished": 3, "canceled": 2})
    world.send(c.RequeueTasks([f"{job}.1.40"]))
    assert world.orders[-1][1].jobs[0].launches[0].batches[0].indexes == [40]
    with pytest.raises(NotFound):
        world.send(c.CancelTasks([f"{job}.1.15"]))
    with pytest.raises(Conflict, match="failed or was canceled"):
        world.send(c.RequeueTasks([f"{job}.1.20"]))


def test_a_cancel_passes_over_ended_jobs_but_refuses_to_do_nothing():
    world = World(n1=1)
    done, live = world.submit(task()), world.submit(task())
    world.finish(done)
    with pytest.raises(Conflict, match="already ended"):
        world.send(c.CancelJobs([done]))
    world.send(c.CancelJobs([done, live]))
    assert world.job(live) == "canceling"


def test_a_task_that_is_not_rerunnable_needs_force_once_it_has_run():
    world = World(n1=1)
    job = world.submit(task(rerunnable=False))
    world.finish(outcome=Outcome.LOST, exit_code=None)
    assert world.job(job) == "failed"
    with pytest.raises(Conflict, match="force"):
        world.send(c.RequeueJobs([job]))
    world.send(c.RequeueJobs([job], force=True))
    assert world.job(job) == "running"


def test_a_job_is_canceled_at_its_time_limit_whatever_the_wall_clock_does():
    world = World(n1=1)
    job = world.submit(task(), time="1m")
    world.wall_shift = 2 * 365 * 86400
    world.wait(59)
    assert world.job(job) == "running"
    world.wall_shift = -3600
    world.wait(2)
    world.obey_stops()
    assert (world.job(job), world.reasons(job)[-1]) == (
        "canceled",
        "the job ran past its time limit of 1m",
    )


def test_a_hold_ends_by_itself():
    world = World(n1=1)
    job = world.submit(task(), hold_until="2027-01-15T08:01:00Z")
    assert "held until 2027-01-15 08:01:00" in world.why(job).reason
    world.wait(61)
    assert world.job(job) == "running"


def test_run_until_canceled_keeps_its_cores_and_takes_more_tasks():
    world = World(n1=4)
    job = world.submit(run_until_canceled=True, min_cores=2)
    assert (world.job(job), world.cores(job)) == ("running", {"n1": 2})
    world.send(c.AddTasks(job, [task()]))
    world.drain()
    assert world.cores(job) == {"n1": 2}
    world.send(c.ModifyJobTerms(job, {"run_until_canceled": "false"}))
    assert world.job(job) == "finished"


def test_what_may_be_modified_depends_on_the_state():
    world = World(n1=1)
    running, queued = world.submit(task()), world.submit(task())
    world.send(c.ModifyJobTerms(running, {"priority": "highest", "terms.ticket": "7"}))
    world.send(c.ModifyJobTerms(queued, {"exclusive": "true", "on": "n1"}))
    assert world.state.jobs[running].terms.terms == {"ticket": "7"}
    with pytest.raises(Conflict, match="exclusive is fixed"):
        world.send(c.ModifyJobTerms(running, {"exclusive": True}))
    with pytest.raises(Invalid, match="did you mean 'priority'"):
        world.send(c.ModifyJobTerms(queued, {"priorty": 1}))
    with pytest.raises(Conflict, match="could ever run"):
        world.send(c.ModifyJobTerms(queued, {"min_cores": 2}))


def test_users_act_on_their_own_jobs_only():
    world = World(n1=1)
    job = world.submit(task(), user="ann")
    for command in (c.CancelJobs([job]), c.AddTasks(job, [task()]), c.PauseNodes(["n1"])):
        with pytest.raises(Forbidden):
            world.send(command, "bob")


def test_a_cluster_command_skips_the_queue_and_reports_unreachable_nodes():
    world = World(n1=1, n2=1)
    world.submit(task(sweep="1-9"))
    world.silent.add("n2")
    world.wait(20)
    job = world.send(c.ExecuteCommand(task()))
    assert (world.tasks(job, 1), world.tasks(job, 2)) == ({"dispatching": 1}, {"failed": 1})
    assert world.reasons(job) == ["n2 is unreachable"]


def test_a_late_heartbeat_from_a_boot_that_is_over_does_not_oust_the_live_one():
    world = World(n1=1)
    job = world.submit(task())
    hardware = world.state.nodes["n1"].hardware
    world.leader.heartbeat("n1", Heartbeat("n1/0", world.clock, hardware=hardware))
    world.round()
    _, question = world.orders[-1]
    assert (question.incarnation, question.introduce, question.replaces) == ("n1/0", True, "n1/1")
    assert world.state.nodes["n1"].incarnation == "n1/1"
    assert [attempt.serial for attempt in world.running(job)] == [1]
