"""A node is paused only on evidence that the fault is its own."""

import pytest

from rota.model.events import RetriesRefunded
from rota.model.reports import Outcome
from tests.engine.world import World, task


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
    assert any(isinstance(event, RetriesRefunded) for event in world.events)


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
