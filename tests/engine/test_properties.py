"""Seeded random use. `World` checks after each round that nothing is oversubscribed."""

import random

import pytest

from rota.model.events import AttemptsDispatched, Reserved
from tests.engine.chance import idling, play
from tests.engine.world import EPOCH_TIME, World, task


# The later seeds each found a fault once.
@pytest.mark.parametrize("seed", [*range(30), 35, 42, 49, 114, 122, 171, 222, 294, 414])
def test_all_work_ends_and_gives_everything_back_whatever_users_and_nodes_do(seed):
    assert all(state.ended for state in play(seed).ledger.jobs.values())


def run_to_limits(world, rng, after_each_round):
    """Jobs arrive at random, and run for all or part of their limits."""
    ends = {}
    for _ in range(150):
        if rng.random() < 0.6:
            keys = {"cores": rng.choice([1, 1, 2, 3, 4]), "time": f"{rng.choice([5, 20, 90])}s"}
            keys |= rng.choice([{}, {}, {"nodes": 2}, {"memory": "40GiB"}, {"sweep": "1-3"}])
            world.submit(task(**keys), user=rng.choice(["ann", "bob"]))
        else:
            world.wait(min([5, *(end - world.clock for end in ends.values())]))
            due = [a for a in world.running() if ends[a.node, a.serial] <= world.clock + 1e-6]
            world.end(due)
            for attempt in due:
                del ends[attempt.node, attempt.serial]
        for attempt in world.running():
            end = world.clock + (attempt.deadline - world.clock) * rng.choice([1, 1, 0.5])
            ends.setdefault((attempt.node, attempt.serial), end)
        after_each_round()


@pytest.mark.parametrize("policy", ["fair", "easy"])
@pytest.mark.parametrize("seed", range(10))
def test_no_reservation_is_delayed_by_backfill(seed, policy):
    world, promised, kept, seen = World(n1=4, n2=4, n3=(2, 2)), {}, [], [0]
    world.set(policy=policy)

    def check():
        for event in world.events[seen[0] :]:
            if isinstance(event, AttemptsDispatched) and event.job in promised:
                kept.append(EPOCH_TIME + world.clock <= promised.pop(event.job) + 1)
            elif isinstance(event, Reserved) and event.start_time:
                promised[event.job] = min(promised.get(event.job, 1e12), event.start_time)
        seen[0] = len(world.events)

    run_to_limits(world, random.Random(seed), check)
    assert kept and all(kept)


@pytest.mark.parametrize("seed", range(10))
def test_no_runnable_job_is_left_beside_resources_that_it_could_use(seed):
    world = World(n1=4, n2=4, n3=(2, 2))
    waited = []

    def check():
        placer = world.leader.placer
        for job in world.state.jobs.values():
            if any(each.waiting for each in job.tasks.values()):
                waited.append(placer.plans[job.id].wants)
                assert waited[-1]
        assert not idling(world)

    run_to_limits(world, random.Random(seed), check)
    assert waited
