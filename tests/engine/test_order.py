"""Who goes first: priority, fair shares, reservations, backfill and preemption."""

import pytest

from rota.engine.placement.queue import LINES_IN_VIEW
from rota.model import commands as c
from rota.model.errors import Conflict
from rota.model.reports import Outcome
from rota.model.specs import Job
from tests.engine.world import EPOCH_TIME, World, task


def order_of_starts(world):
    world.drain()
    starts = (e.job for e in world.events if type(e).__name__ == "AttemptsDispatched")
    return list(dict.fromkeys(starts))


def test_priority_goes_first_and_jobs_without_limits_go_in_arrival_order():
    world = World(n1=1)
    for priority in ("normal", "lowest", "normal", "highest", "normal"):
        world.submit(task(), priority=priority)
    assert order_of_starts(world) == [1, 4, 3, 5, 2]


def test_short_and_narrow_jobs_go_first():
    world = World(n1=4)
    for cores, time in ((4, "1d"), (4, "10h"), (4, "1h"), (3, "1h")):
        world.submit(task(cores=cores, time=time))
    assert order_of_starts(world) == [1, 4, 3, 2]


def test_no_job_is_overtaken_for_ever():
    world = World(n1=1)
    world.submit(task(time="20m"))
    long = world.submit(task(time="1h"))
    while world.job(long) == "queued":
        world.submit(task(time="20m"))
        world.wait(900)
        world.finish()
    assert world.clock == 3600


@pytest.mark.parametrize("limit", [None, "1m"])
def test_one_users_flood_does_not_shut_out_anothers_one(limit):
    world = World(n1=2)
    for _ in range(10):
        world.submit(task(time=limit), user="ann")
    mine = world.submit(task(time=limit and "1h"), user="bob")
    world.end(world.running()[:1])
    assert world.job(mine) == "running"


def test_two_users_sweeps_come_to_equal_shares_of_cores():
    world = World(n1=8, n2=8)
    ann = world.submit(task(sweep="1-1000"), user="ann")
    bob = world.submit(task(sweep="1-1000", cores=2), user="bob")
    for _ in range(12):
        world.end(world.running()[::2])
        world.finish()
    assert (sum(world.cores(ann).values()), sum(world.cores(bob).values())) == (8, 8)


def test_gpus_count_towards_a_users_share():
    world = World()
    world.add_node("n1", 64, gpus=4)
    world.submit(task(sweep="1-99", gpus=1), user="ann")
    bob = world.submit(task(sweep="1-99", gpus=1, cores=8), user="bob")
    world.finish()
    assert len(world.running(bob)) == 2


def test_balanced_mode_shares_by_priority():
    world = World(n1=12)
    world.set(scheduling_mode="balanced")
    low = world.submit(task(sweep="1-99"))
    high = world.submit(task(sweep="1-99"), priority="above-normal")
    world.finish()
    world.finish()
    assert (world.cores(low), world.cores(high)) == ({"n1": 4}, {"n1": 8})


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


@pytest.mark.parametrize(("preemption", "cores"), [("graceful", {"n1": 2}), ("none", {})])
def test_graceful_preemption_takes_cores_as_tasks_end(preemption, cores):
    world = World(n1=2)
    world.set(preemption=preemption)
    low = world.submit(task(sweep="1-9"))
    high = world.submit(task(sweep="1-9"), priority="highest")
    assert "canceling" not in world.tasks(low)
    world.finish()
    assert world.cores(high) == cores


def test_immediate_preemption_stops_just_enough_and_only_what_is_rerunnable():
    world = World(n1=4)
    world.set(preemption="immediate")
    precious = world.submit(task(rerunnable=False), priority="lowest")
    low = world.submit(task(sweep="1-3"))
    high = world.submit(task(cores=2), priority="highest")
    assert world.tasks(precious) == {"dispatching": 1}
    assert world.tasks(low) == {"dispatching": 1, "canceling": 2}
    world.obey_stops()
    assert (world.job(high), world.tasks(low)["queued"]) == ("running", 2)
    world.drain()
    assert world.job(low) == "finished"


def test_immediate_preemption_takes_a_whole_job_rather_than_break_its_minimum():
    world = World(n1=2)
    world.set(preemption="immediate")
    low = world.submit(task(sweep="1-2"), min_cores=2)
    high = world.submit(task(), priority="highest")
    world.obey_stops()
    assert (world.job(low), world.job(high)) == ("queued", "running")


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


def test_only_tasks_that_have_proved_short_and_are_rerunnable_are_sent_ahead():
    def held_after(run_s, **keys):
        world = World(n1=2)
        job = world.submit(task(sweep="1-1000", **keys))
        world.finish(run_s=run_s)
        return world.tasks(job)["dispatching"]

    assert held_after(0.01) > 20
    assert held_after(2) == held_after(0.01, rerunnable=False) == 2


def test_a_task_that_is_handed_back_goes_to_a_free_core_as_its_first_attempt():
    world = World(n1=1)
    world.submit(task(sweep="1-3"))
    world.finish(run_s=0.1)
    world.add_node("n2", 1)
    waiting = list(world.state.nodes["n1"].attempts.values())[1:]
    world.end(waiting, None, Outcome.RETURNED)
    node, orders = world.orders[-1]
    assert (node, orders.jobs[0].launches[0].batches[0].attempt) == ("n2", 1)


def test_sending_ahead_stops_for_another_users_job():
    world = World(n1=1)
    sweep = world.submit(task(sweep="1-1000"), user="ann")
    world.finish(run_s=0.01)
    other = world.submit(task(), user="bob")
    for _ in range(world.tasks(sweep)["dispatching"]):
        world.finish(sweep, run_s=0.01)
    assert world.job(other) == "running"


def run_where_one_node_is(world, exit_code_on):
    job = world.submit(task(sweep="1-100", retries=2))
    while running := world.running():
        for attempt in running:
            world.end([attempt], exit_code_on(attempt))
    return job, [node.name for node in world.state.nodes.values() if node.state == "paused"]


def test_a_node_that_fails_what_others_finish_is_paused_and_the_retries_come_back():
    world = World(n1=2, n2=2, n3=2)
    job, paused = run_where_one_node_is(world, lambda attempt: int(attempt.node == "n2"))
    assert (paused, world.tasks(job)) == (["n2"], {"finished": 100})
    assert "that other nodes then finished" in world.state.nodes["n2"].reason
    assert any(type(event).__name__ == "RetriesRefunded" for event in world.events)


@pytest.mark.parametrize(
    "exit_code_on",
    [lambda attempt: 1, lambda attempt: int(attempt.history.attempts == 0)],
    ids=["always", "on its first attempt"],
)
def test_a_job_that_fails_everywhere_pauses_no_node(exit_code_on):
    assert run_where_one_node_is(World(n1=2, n2=2, n3=2), exit_code_on)[1] == []


def test_running_out_of_memory_pauses_no_node():
    world = World(n1=2, n2=2)
    world.submit(task(sweep="1-40", retries=2, memory="1GiB"))
    while running := world.running():
        for each in running:
            world.end([each], *((137, Outcome.OUT_OF_MEMORY) if each.node == "n1" else ()))
    assert {node.state for node in world.state.nodes.values()} == {"online"}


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


@pytest.mark.parametrize(("longest_s", "is_sent_ahead"), [(0.3, True), (0.9, False)])
def test_the_last_tasks_of_an_uneven_sweep_wait_behind_none(longest_s, is_sent_ahead):
    world = World(n1=2)
    job = world.submit(task(sweep="1-12"))
    first, second = world.running(job)
    world.end([first], run_s=0.01)
    world.end([second], run_s=longest_s)
    slot = world.state.jobs[job].shares["n1"].slots[second.cores]
    assert (len(slot.attempts) > 1) == is_sent_ahead
