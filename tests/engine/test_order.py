"""Who goes first: priority, fair shares and preemption."""

import random

import pytest

from rota.engine.placement import queue
from rota.model.commands import CancelJobs
from rota.model.events import AttemptsDispatched
from tests.engine.world import World, task


def order_of_starts(world):
    world.drain()
    starts = (e.job for e in world.events if isinstance(e, AttemptsDispatched))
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


@pytest.mark.parametrize("seed", range(12))
def test_the_head_is_the_one_that_ranking_every_user_would_give(seed, monkeypatch):
    kept_head, rng, world = queue.Queue.head, random.Random(seed), World(n1=4, n2=1)

    def checked_head(self, pool):
        firsts = (wants[0][1] for wants in pool.by_user.values())
        expected = min(filter(self.is_within_cap, firsts), key=self.rank, default=None)
        assert kept_head(self, pool) is expected
        return expected

    monkeypatch.setattr(queue.Queue, "head", checked_head)
    for step in range(120):
        limit, sweep = rng.choice([None, None, "20d"]), rng.choice([None, "1-3"])
        work = task(cores=rng.randint(1, 2), time=limit, sweep=sweep)
        world.submit(work, user=f"user{rng.randrange(8)}", not_on=rng.choice([(), ["n2"]]))
        world.end(world.running()[: rng.randrange(3)])
        if rng.random() < 0.2:
            world.wait(rng.choice([600, 3600, 23 * 3600]))
        if step % 20 == 19:
            world.add_node(f"n{step // 20 + 3}", 1)
        if rng.random() < 0.1:
            policy = rng.choice(["fair", "fair", "easy"])
            world.set(policy=policy, max_cores_per_user=rng.choice([None, 2]))


def test_a_tasks_end_ranks_few_of_many_users(monkeypatch):
    world, ranked, rank_of = World(n1=2), [], queue.rank_of
    for number in range(300):
        world.submit(task(), user=f"user{number}")
    monkeypatch.setattr(queue, "rank_of", lambda *given: ranked.append(1) or rank_of(*given))
    world.end(world.running()[:1])
    assert world.job(3) == "running"
    assert len(ranked) < 20


def test_a_pool_keeps_nothing_of_users_who_have_left_it():
    world = World(n1=1)
    jobs = [world.submit(task(), user=user) for user in ("ann", "ann", "bob", "cy")]
    world.send(CancelJobs(jobs[2:]))
    assert [pool.lineup for pool in world.leader.placer.queue.unpinned] == [None]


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
