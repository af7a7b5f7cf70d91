"""Why a job waits, and when it may start."""

import pytest

from tests.engine.world import EPOCH_TIME, World, task


def test_why_gives_the_shortage_and_the_start_that_limits_allow():
    world = World(n1=8, n2=8, n3=8)
    for cores, time in ((8, "3h"), (7, "2h"), (2, "1h")):
        world.submit(task(cores=cores, time=time))
    first, second = (world.submit(task(cores=8, time="30m")) for _ in range(2))
    why = world.why(first)
    assert why.reason == "needs 8 cores on one node; the most free is 6, on n3"
    assert why.estimated_start.timestamp() == EPOCH_TIME + 3600
    assert world.why(second).reason.endswith(f"and job {first} is ahead of it")
    assert world.why(second).estimated_start.timestamp() == EPOCH_TIME + 5400


def test_why_has_no_estimate_without_limits():
    world = World(n1=1)
    world.submit(task())
    assert world.why(world.submit(task())).estimated_start is None


def test_the_limit_of_a_prepare_task_is_not_taken_for_that_of_its_job():
    world = World(n1=2)
    world.submit(task(time="5h"), task(kind="prepare", time="1m"), min_cores=1)
    assert world.why(world.submit(task(cores=2))).estimated_start is None


def test_an_estimate_allows_for_the_reservation_of_a_job_with_other_terms():
    world = World(n1=4)
    world.submit(task(cores=2, time="5m"))
    world.submit(task(cores=4, time="1h"), on=["n1"])
    start = world.why(world.submit(task(time="2h"))).estimated_start
    assert start.timestamp() == EPOCH_TIME + 300 + 3600


def test_an_estimate_follows_fair_shares():
    world = World(n1=2)
    for _ in range(12):
        world.submit(task(time="1h"), user="ann")
    start = world.why(world.submit(task(time="1h"), user="bob")).estimated_start
    assert start.timestamp() == EPOCH_TIME + 3600


@pytest.mark.parametrize("cores", [1, 2])
def test_there_is_no_estimate_behind_a_sweep_that_goes_on_first(cores):
    world = World(n1=2)
    world.submit(task(time="1h", sweep="1-100"), priority="highest", max_cores=2)
    assert world.why(world.submit(task(cores=cores, time="1h"))).estimated_start is None


def test_why_says_that_a_retry_passes_over_the_node_where_it_failed():
    world = World(n1=1, n2=1)
    job = world.submit(task(retries=1))
    world.submit(task())
    world.finish(job, exit_code=1)
    assert world.why(job).reason.startswith("failed on n1, so waits for another node")
