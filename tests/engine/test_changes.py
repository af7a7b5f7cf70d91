"""Changing a job or requeueing it: what takes effect, and what a refusal says."""

import pytest

from rota.model import commands as c
from rota.model.errors import Conflict, Invalid
from rota.model.specs import Job
from tests.engine.world import World, task


@pytest.mark.parametrize(
    ("term", "text", "words"),
    [
        ("exclusive", "yes", "exclusive: expected true or false, not 'yes'"),
        ("min_cores", "x", "min_cores: expected a whole number, not 'x'"),
        ("group_mode", "onion", "did you mean 'union'"),
        ("hold_until", "1h", "expected a time like 2030-01-31T18:00:00Z"),
        ("licences.cad", "x", "licences.cad: expected a whole number"),
        ("after_jobs", "1,x", "after_jobs: expected job ids"),
    ],
)
def test_a_wrong_value_of_a_term_is_explained(term, text, words):
    world = World()
    job = world.submit(task())
    with pytest.raises(Invalid, match=words):
        world.send(c.ModifyJobTerms(job, {term: text}))


def test_a_term_that_is_unset_leaves_no_trace():
    world = World()
    job = world.submit(task(), not_on=["n1"], env={"A": "1"})
    world.send(c.ModifyJobTerms(job, {"not_on": None, "env": None}))
    assert world.state.jobs[job].terms == Job()


def test_entries_of_a_term_change_in_the_order_given_and_in_no_other_job():
    world = World()
    job, other = (world.submit(task(), env={"A": "1", "B": "2"}) for _ in range(2))
    world.send(c.ModifyJobTerms(job, {"env.A": None, "env.C": "3", "env.D": None}))
    assert world.state.jobs[job].terms.env == {"B": "2", "C": "3"}
    world.send(c.ModifyJobTerms(job, {"env.E": "5", "env": None, "env.F": "6"}))
    assert world.state.jobs[job].terms.env == {"F": "6"}
    world.send(c.ModifyJobTerms(other, {"env": None}))
    assert world.state.jobs[other].terms.env == {}


def test_a_requeue_with_more_time_than_the_job_has_is_refused():
    world = World(n1=1)
    job = world.submit(task(), time="1m")
    world.wait(61)
    world.obey_stops()
    with pytest.raises(Conflict, match=r"own time limit of 1m.*--job-time"):
        world.send(c.RequeueJobs([job], time="1h"))
    world.send(c.ModifyJobTerms(job, {"time": "1h"}))
    world.send(c.RequeueJobs([job], time="1h"))
    world.wait(61)
    world.drain()
    assert world.job(job) == "finished"


def test_a_refused_requeue_names_the_instance_and_not_its_failed_sweep():
    world = World(n1=1)
    job = world.submit(task(sweep="1-2"))
    world.finish()
    world.finish(exit_code=1)
    with pytest.raises(Conflict, match=rf"task {job}\.1\.1 has not"):
        world.send(c.RequeueTasks([f"{job}.1.1"]))


@pytest.mark.parametrize(
    "change", [c.ModifyJobTerms(1, {"not_on": "n1"}), c.GroupNodes(["n1"], remove=["fast"])]
)
def test_a_node_that_is_ruled_out_while_short_tasks_run_gets_no_more(change):
    world = World(n1=1, n2=1)
    world.send(c.GroupNodes(["n1", "n2"], add=["fast"]))
    job = world.submit(task(sweep="1-100"), groups=["fast"])
    world.finish(run_s=0.1)
    world.send(change)
    sent = world.state.nodes["n1"].serial
    world.drain(run_s=0.1)
    assert (world.job(job), world.state.nodes["n1"].serial) == ("finished", sent)


def test_a_job_moves_its_minimum_off_a_node_that_it_excludes():
    world = World(n1=2, n2=2)
    job = world.submit(run_until_canceled=True, min_cores=2)
    (first,) = world.cores(job)
    world.send(c.ModifyJobTerms(job, {"not_on": first}))
    assert world.cores(job) == {"n2" if first == "n1" else "n1": 2}


@pytest.mark.parametrize("fail_over", [False, True])
def test_a_job_at_its_maximum_leaves_a_node_that_it_excludes(fail_over):
    world = World(n1=4, n2=4)
    job = world.submit(task(sweep="1-4"), min_nodes=1, max_nodes=1)
    world.send(c.AddTasks(job, [task()]))
    (first,) = world.cores(job)
    world.send(c.ModifyJobTerms(job, {"not_on": first}))
    if fail_over:
        world.fail_over()
    world.finish()
    (attempt,) = world.running()
    assert attempt.node != first
