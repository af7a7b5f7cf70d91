"""Prepare, release and service tasks."""

import pytest

from rota.model import commands as c
from tests.engine.world import World, task


def test_prepare_and_release_run_once_on_each_node_around_the_others():
    world = World(n1=2, n2=2)
    job = world.submit(task(kind="prepare"), task(sweep="1-8"), task(kind="release"))
    assert [(each.task, each.node) for each in world.running()] == [(1, "n1"), (1, "n2")]
    world.finish(job, 1)
    world.finish(job, 2)
    world.finish(job, 2)
    assert world.job(job) == "finishing"
    world.finish(job, 3)
    assert (world.job(job), world.tasks(job)) == ("finished", {"finished": 12})


def test_a_node_that_is_being_prepared_keeps_the_tasks_that_it_was_taken_for():
    world = World(n1=4, n2=4)
    quick, wide = task(name="quick"), task(sweep="1-8", after=["quick"])
    job = world.submit(task(kind="prepare"), quick, wide)
    world.finish(job, 1, run_s=0.003)
    world.finish(job, 2, run_s=0.003)
    assert world.tasks(job, 3) == {"dispatching": 4, "queued": 4}
    world.finish(job, 1)
    assert (world.cores(job), world.tasks(job, 1)) == ({"n1": 4, "n2": 4}, {"finished": 2})


def test_a_node_whose_prepare_task_fails_is_left_out():
    world = World(n1=1, n2=1)
    job = world.submit(task(kind="prepare"), task(sweep="1-3"))
    world.end(world.running()[:1], exit_code=1)
    world.finish()
    assert world.cores(job) == {"n2": 1}
    world.drain()
    assert world.tasks(job, 2) == {"finished": 3}


def test_a_job_that_no_node_can_prepare_for_fails():
    world = World(n1=1)
    job = world.submit(task(kind="prepare"), task())
    world.finish(exit_code=1)
    assert (world.job(job), world.reasons(job)[-1]) == ("failed", "its prepare task failed on n1")


@pytest.mark.parametrize("force", [False, True])
def test_only_a_forced_cancel_skips_the_release_task(force):
    world = World(n1=1)
    job = world.submit(task(), task(kind="release"))
    world.send(c.CancelJobs([job], force=force))
    world.obey_stops()
    world.drain()
    assert (world.job(job), world.tasks(job, 2)) == ("canceled", {} if force else {"finished": 1})


def test_a_service_fills_its_allocation_and_is_replaced_at_a_bounded_rate():
    world = World(n1=4)
    job = world.submit(task(kind="service"), min_cores=3)
    assert len(world.running()) == 3
    world.finish(run_s=0.01, exit_code=1)
    world.finish(run_s=0.01, exit_code=1)
    assert not world.running()
    world.wait(1)
    assert (len(world.running()), world.job(job)) == (3, "running")


def test_canceling_a_service_ends_it_but_a_canceled_instance_is_replaced():
    world = World(n1=2)
    job = world.submit(task(kind="service"), min_cores=2)
    world.send(c.CancelTasks([f"{job}.1.1"]))
    world.obey_stops()
    assert len(world.running()) == 2
    world.send(c.CancelTasks([f"{job}.1"]))
    world.obey_stops()
    assert (world.job(job), world.tasks(job)) == ("canceled", {"canceled": 3})
    world.send(c.CancelTasks([f"{job}.1"]))
    world.send(c.RequeueJobs([job]))
    assert len(world.running()) == 2


def test_a_job_does_not_return_to_a_node_while_it_is_leaving_it():
    world = World(n1=4, n2=4, n3=4)
    job = world.submit(task(nodes=2, cores=1, retries=1), task(kind="release"))
    world.finish(exit_code=1)
    for _ in range(10):
        world.end(world.running()[:1])
    assert world.job(job) == "finished"
