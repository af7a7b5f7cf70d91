"""What a blocked job is promised, and who may use that meanwhile."""

import pytest

from rota.engine.placement.queue import LINES_IN_VIEW
from rota.model import commands as c
from rota.model.errors import Conflict
from rota.model.specs import Job
from tests.engine.world import EPOCH_TIME, World, task


def test_a_blocked_job_reserves_and_only_what_ends_in_time_backfills():
    world = World(n1=4)
    blocker, wide = world.submit(task(cores=2, time="5m")), world.submit(task(cores=4, time="1h"))
    reservation = world.state.reservations[wide]
    assert (reservation.cores, reservation.start_time) == ({"n1": (0, 1, 2, 3)}, EPOCH_TIME + 300)
    long, short = world.submit(task(time="6m")), world.submit(task(time="4m"))
    assert (world.job(long), world.job(short)) == ("queued", "running")
    assert world.why(long).reason == f"would fit on n1, but that is reserved for job {wide}"
    world.finish(short)
    world.finish(blocker)
    assert world.job(wide) == "running"


def test_the_first_and_the_smallest_backfill_among_very_many_different_requests():
    world = World(n1=8)
    world.set(policy="easy")
    world.submit(task(cores=2, time="5m"))
    head, first = task(cores=8), task(memory="9GiB", time="1m")
    crowd = [task(memory=f"{1000 + size}MiB", time="1h") for size in range(3 * LINES_IN_VIEW)]
    smallest = task(memory="1MiB", time="1m")
    ids = world.send(c.QueueJobs([Job(tasks=[each]) for each in (head, first, *crowd, smallest)]))
    assert [job for job in ids if world.job(job) == "running"] == [ids[1], ids[-1]]
    world.drain()
    assert {world.job(job) for job in ids} == {"finished"}


def test_a_backfilled_job_cannot_extend_its_limit_into_a_reservation():
    world = World(n1=2)
    world.submit(task(time="5m"))
    world.submit(task(cores=2))
    job = world.submit(task(), time="1m", user="ann")
    with pytest.raises(Conflict, match="counts on"):
        world.send(c.ModifyJobTerms(job, {"time": "1h"}), "ann")


@pytest.mark.parametrize("limit", [None, "3s"])
def test_a_wide_job_starts_once_the_jobs_before_it_have_ended(limit):
    world = World(n1=4)
    before = [world.submit(task(time=limit)) for _ in range(4)]
    wide = world.submit(task(cores=4, time=limit))
    for job in before:
        world.wait(0.5)
        world.submit(task(time=limit))
        world.finish(job)
    assert world.job(wide) == "running"


def test_jobs_pinned_to_a_paused_node_block_nobody():
    world = World(a=1, b=1)
    world.send(c.PauseNodes(["a"]))
    pinned = [world.submit(task(), on=["a"], priority="highest") for _ in range(20)]
    assert world.job(world.submit(task())) == "running"
    assert world.state.jobs[pinned[0]].wait == "no usable node"
    world.send(c.ResumeNodes(["a"]))
    assert world.job(pinned[0]) == "running"


@pytest.mark.parametrize("scarce", [{"gpus": 1}, {"memory": "40GiB"}])
def test_a_wait_for_one_resource_idles_no_cores(scarce):
    world = World()
    world.add_node("n1", 8, gpus=1)
    holder, waiting = world.submit(task(**scarce)), world.submit(task(cores=4, **scarce))
    sweep = world.submit(task(sweep="1-99"))
    assert world.cores(sweep) == {"n1": 7}
    world.finish(holder)
    world.finish(sweep)
    assert world.job(waiting) == "running"


def test_a_job_that_never_ends_makes_nobody_reserve_in_vain():
    world = World(n1=4)
    forever = world.submit(run_until_canceled=True)
    wide, narrow = world.submit(task(cores=4)), world.submit(task())
    assert world.job(narrow) == "running"
    assert f"job {forever} holds until it is canceled" in world.why(wide).reason


@pytest.mark.parametrize(("policy", "state"), [("fcfs", "queued"), ("easy", "running")])
def test_only_fcfs_does_not_backfill(policy, state):
    world = World(n1=2)
    world.set(policy=policy)
    world.submit(task(time="1h"))
    world.submit(task(cores=2))
    assert world.job(world.submit(task(time="1m"))) == state


def test_a_job_that_needs_no_gpu_reserves_the_emptiest_node_and_not_the_one_with_gpus():
    world = World(plain=8)
    world.add_node("gpus", 8, gpus=2)
    world.submit(task(), on=["plain"])
    world.submit(task(cores=7), on=["gpus"])
    wide = world.submit(task(cores=8))
    assert list(world.state.reservations[wide].cores) == ["plain"]
    assert world.job(world.submit(task(gpus=1))) == "running"


def test_a_wait_for_memory_keeps_what_it_has_gathered_when_cores_come_free_elsewhere():
    world = World(n1=2, n2=4)
    small = task(memory="32GiB")
    first, second = (world.submit(small) for _ in range(2))
    for each in (small, small, task(), task()):
        elsewhere = world.submit(each)
    large = world.submit(task(memory="64GiB"))
    world.submit(small)
    world.finish(first)
    world.finish(elsewhere - 1)
    world.finish(elsewhere)
    world.finish(second)
    assert world.job(large) == "running"


def test_a_task_that_may_be_rerun_in_its_jobs_minimum_does_not_backfill_by_its_own_limit():
    world = World(n1=2)
    world.submit(task(time="5m"))
    world.submit(task(cores=2))
    job = world.submit(task(time="4m", memory=["1GiB", "2GiB"]), min_cores=1)
    assert world.job(job) == "queued"


@pytest.mark.parametrize("of_job", [{}, {"on": ["n1"]}])
def test_the_job_that_comes_first_gets_a_node_when_anothers_reservation_there_is_met(of_job):
    world = World()
    world.add_node("n1", 3, gpus=1)
    other = world.submit(task(), user="bob")
    first, second = (world.submit(task(gpus=1), user="bob") for _ in range(2))
    wide = world.submit(task(cores=3), user="ann", **of_job)
    for _ in range(5):
        world.submit(task(gpus=1), user="bob")
    for job in (first, second, other):
        world.finish(job)
    assert world.job(wide) == "running"
