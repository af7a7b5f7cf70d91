"""Tasks that wait for tasks, and jobs that wait for jobs."""

import pytest

from rota.model import commands as c
from rota.model.errors import Conflict, Invalid
from tests.engine.world import World, task


def chain(world):
    names = [task(name="a"), task(name="b", depends_on=["a"]), task(name="c", depends_on=["b"])]
    return world.submit(*names)


def test_a_failure_skips_the_chain_and_its_requeue_revives_it():
    world = World(n1=4)
    job = chain(world)
    world.finish(exit_code=1)
    assert (world.job(job), world.tasks(job)) == ("failed", {"failed": 1, "canceled": 2})
    assert world.reasons(job)[:2] == [f"skipped: its prerequisite 'a' ({job}.1) failed"] * 2
    with pytest.raises(Conflict, match="prerequisite 'a'"):
        world.send(c.RequeueTasks([f"{job}.2"]))
    world.send(c.RequeueTasks([f"{job}.1"]))
    assert world.tasks(job) == {"dispatching": 1, "queued": 2}
    world.drain()
    assert world.job(job) == "finished"


def test_a_task_stays_skipped_until_all_of_its_prerequisites_are_requeued():
    world = World(n1=4)
    job = world.submit(task(name="a"), task(name="b"), task(depends_on=["a", "b"]))
    world.finish(exit_code=1)
    world.send(c.RequeueTasks([f"{job}.1"]))
    assert world.tasks(job, 3) == {"canceled": 1}
    world.send(c.RequeueTasks([f"{job}.2"]))
    assert world.tasks(job, 3) == {"queued": 1}


def test_a_task_canceled_by_hand_is_not_revived_by_its_prerequisite():
    world = World(n1=4)
    job = chain(world)
    world.send(c.CancelTasks([f"{job}.3"]))
    world.finish(exit_code=1)
    world.send(c.RequeueTasks([f"{job}.1"]))
    assert (world.tasks(job, 2), world.tasks(job, 3)) == ({"queued": 1}, {"canceled": 1})


def test_after_runs_however_its_prerequisite_ended():
    world = World(n1=4)
    job = world.submit(task(name="a", sweep="1-2"), task(after=["a"]))
    world.end(world.running()[:1], exit_code=1)
    assert world.tasks(job, 2) == {"queued": 1}
    world.finish(job, 1)
    assert world.tasks(job, 2) == {"dispatching": 1}


def test_one_name_covers_every_task_that_has_it():
    world = World(n1=4)
    job = world.submit(task(depends_on=["a"]), task(name="a"), task(name="a"))
    world.finish(job, 2)
    assert world.tasks(job, 1) == {"queued": 1}
    world.finish(job, 3)
    assert world.tasks(job, 1) == {"dispatching": 1}


def test_paired_instances_wait_skip_and_revive_one_by_one():
    world = World(n1=8)
    job = world.submit(task(name="a", sweep="1-3"), task(sweep="1-3", depends_on_each=["a"]))
    first, second, _ = world.running()
    world.end([second])
    assert [each.ordinal for each in world.running(job, 2)] == [2]
    world.end([first], exit_code=1)
    assert world.tasks(job, 2) == {"dispatching": 1, "canceled": 1, "queued": 1}
    world.drain()
    world.send(c.RequeueTasks([f"{job}.1.1"]))
    world.drain()
    assert (world.job(job), world.tasks(job)) == ("finished", {"finished": 6})


def test_a_task_added_to_a_running_job_sees_what_has_already_happened():
    world = World(n1=4)
    job = world.submit(task(name="good"), task(name="bad"), task(name="slow"))
    world.finish(job, 1)
    world.finish(job, 2, exit_code=1)
    world.send(c.AddTasks(job, [task(depends_on=["good"]), task(depends_on=["bad"])]))
    assert (world.tasks(job, 4), world.tasks(job, 5)) == ({"dispatching": 1}, {"canceled": 1})
    with pytest.raises(Invalid, match="already wait for 'bad'"):
        world.send(c.AddTasks(job, [task(name="bad", depends_on=["slow"])]))


def test_children_wait_for_their_parent_and_share_its_fate_and_its_requeue():
    world = World(n1=4)
    parent = world.submit(task())
    child = world.submit(task(), after_jobs=[parent])
    grandchild = world.submit(task(), after_jobs=[child])
    assert world.why(child).reason == f"waits for job {parent} to finish"
    world.finish(exit_code=1)
    assert (world.job(child), world.job(grandchild)) == ("canceled", "canceled")
    assert world.reasons(child)[-1] == f"its parent job {parent} did not finish"
    with pytest.raises(Conflict, match="requeue that one"):
        world.send(c.RequeueJobs([child]))
    world.send(c.RequeueJobs([parent]))
    world.drain()
    assert world.job(grandchild) == "finished"


@pytest.mark.parametrize("order", [(1, 2, 3), (3, 2, 1), (2, 3, 1)])
def test_a_child_starts_when_the_last_of_its_parents_finishes(order):
    world = World(n1=4)
    child = world.submit(task(), after_jobs=[world.submit(task()) for _ in order])
    for parent in order:
        assert world.job(child) == "queued"
        world.finish(parent)
    assert world.job(child) == "running"


def test_a_wide_fan_is_skipped_for_the_task_that_failed_and_revived_by_its_requeue():
    world = World(n1=8)
    job = world.submit(*[task(name="map")] * 8, *[task(depends_on=["map"])] * 8)
    world.finish(job, 8, exit_code=1)
    world.drain()
    assert world.tasks(job) == {"finished": 7, "failed": 1, "canceled": 8}
    assert f"skipped: its prerequisite 'map' ({job}.8) failed" in world.reasons(job)
    world.send(c.RequeueJobs([job]))
    world.drain()
    assert world.tasks(job) == {"finished": 16}
