"""Short tasks go to a node before it has room for them."""

import pytest

from rota.model.reports import Outcome
from tests.engine.world import World, task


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


@pytest.mark.parametrize(("longest_s", "is_sent_ahead"), [(0.3, True), (0.9, False)])
def test_the_last_tasks_of_an_uneven_sweep_wait_behind_none(longest_s, is_sent_ahead):
    world = World(n1=2)
    job = world.submit(task(sweep="1-12"))
    first, second = world.running(job)
    world.end([first], run_s=0.01)
    world.end([second], run_s=longest_s)
    slot = world.state.jobs[job].shares["n1"].slots[second.cores]
    assert (len(slot.attempts) > 1) == is_sent_ahead
