"""Grants, credentials, and nodes that have no account for a job."""

import pytest

from rota.model import accounts, commands
from rota.model.calls import Call, StartGuest
from rota.model.enrolment import AddUser, RemoveUsers
from rota.model.errors import Conflict, Forbidden, Invalid, NotFound
from rota.model.reports import Outcome, Result
from rota.model.specs import Job
from tests.engine.world import World, task


def decline(world, *nodes):
    """These nodes hand back all that they get."""
    for _ in range(10):
        for node in nodes:
            serials = list(world.state.nodes[node].attempts)
            why = {"detail": "has no account ann", "declined": True}
            world.report(node, results=[Result(each, Outcome.RETURNED, **why) for each in serials])
            world.round()
    assert not any(world.state.nodes[node].attempts for node in nodes)


@pytest.mark.parametrize(
    "terms", [{}, {"min_cores": 2}, {"exclusive": True}, {"single_node": True}]
)
@pytest.mark.parametrize("chores", [(), ("prepare", "release")])
@pytest.mark.parametrize("lacking", ["a", "b"])
def test_a_job_leaves_a_node_that_declines_it_and_loses_nothing(terms, chores, lacking):
    world = World(a=2, b=2)
    extra = [task(kind=kind) for kind in chores]
    job = world.submit(task(sweep="1-8", rerunnable=False), *extra, **terms)
    while decline(world, lacking) or world.running():
        assert lacking not in world.cores(job)
        world.finish()
    assert world.tasks(job, 1) == {"finished": 8}
    assert job not in world.state.jobs


@pytest.mark.parametrize("chores", [(), ("prepare",)])
def test_a_job_that_every_node_declines_fails_and_a_requeue_asks_again(chores):
    world = World(a=1, b=1)
    job = world.submit(task(), *(task(kind=kind) for kind in chores))
    decline(world, "a", "b")
    assert world.state.jobs[job].state == "failed"
    assert "has no account ann (and 1 more)" in world.reasons(job)[-1]
    world.send(commands.RequeueJobs([job]))
    world.drain()
    assert job not in world.state.jobs


def test_a_job_waits_for_a_paused_node_that_may_have_its_account():
    world = World(a=1, b=1)
    world.send(commands.PauseNodes(["b"]))
    job = world.submit(task())
    decline(world, "a")
    assert world.state.jobs[job].state == "queued"
    world.send(commands.ResumeNodes(["b"]))
    assert world.cores(job) == {"b": 1}


def test_a_task_over_several_nodes_moves_when_one_of_the_others_declines():
    world = World(a=1, b=1, c=1)
    job = world.submit(task(nodes=2))
    [host] = world.running()
    other, incarnation = host.others[0].node, world.state.nodes[host.node].incarnation
    world.leader.call(host.node, Call(incarnation, host.serial, StartGuest("g", other, "work")))
    decline(world, other)
    world.end([host], 1)
    assert len(world.cores(job)) == 2 and other not in world.cores(job)


def test_a_cluster_command_says_why_a_node_declined():
    world = World(a=1)
    job = world.send(commands.ExecuteCommand(task()))
    decline(world, "a")
    assert "a has no account ann" in world.reasons(job)


def test_orders_carry_only_granted_accounts_and_a_removed_user_keeps_none():
    world = World(a=8)
    world.send(AddUser("ann"))

    def account(**terms):
        world.submit(task(), user="ann", **terms)
        return world.orders[-1][1].jobs[-1].account

    for command, user in [(("ann", "x"), "ann"), (("ann", "root"), "admin")]:
        with pytest.raises(Forbidden):
            world.send(accounts.GrantAccount(*command), user)
    world.send(accounts.GrantAccount("ann", "render"))
    assert (account(), account(run_as="ann"), account(run_as="render")) == (None, None, "render")
    world.send(accounts.GrantAccount("ann", "a.lee", default=True))
    assert (account(), account(run_as="ann")) == ("a.lee", None)
    assert world.send(accounts.ListGrants(), "bob") == []
    world.send(RemoveUsers(["ann"]))
    world.send(AddUser("ann"))
    with pytest.raises(Forbidden):
        account(run_as="render")


def test_credentials_need_a_grant_a_job_at_rest_and_a_clear_choice():
    world = World(a=1)
    running = world.submit(task())
    [draft] = world.send(commands.AddJobs([Job(tasks=[task()])]))
    for command in (accounts.SetCachedCredentials("x"), accounts.SetJobCredentials(draft, "x")):
        with pytest.raises(Forbidden):
            world.send(command)
    with pytest.raises(NotFound):
        world.send(accounts.SetJobCredentialsFromCache(draft))
    world.send(accounts.GrantAccount("admin", "x"))
    with pytest.raises(Conflict):
        world.send(accounts.SetJobCredentials(running, "x", "password"))
    world.send(accounts.SetCachedCredentials("x"))
    world.send(accounts.SetCachedCredentials("admin", "password"))
    with pytest.raises(Invalid, match="admin, x"):
        world.send(accounts.SetJobCredentialsFromCache(draft))
    world.send(accounts.SetJobCredentialsFromCache(draft, "x"))
    terms = world.state.jobs[draft].terms
    assert (terms.run_as, terms.secrets) == ("x", ())
    world.send(accounts.DeleteCachedCredentials("unknown"))
    assert "password" not in repr(world.records)
