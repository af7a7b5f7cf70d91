"""Users, keys and tokens."""

from itertools import product
from string import ascii_uppercase

import pytest

from rota.engine.roster import admitted_keys
from rota.model import commands
from rota.model.enrolment import (
    AddKey,
    AddToken,
    AddUser,
    Enrol,
    GetBadge,
    RemoveUsers,
    Revoked,
    WithdrawJoinTokens,
)
from rota.model.errors import Conflict, Forbidden, NotFound
from rota.model.hardware import Hardware
from tests.engine.world import World, task

_KEYS = ("".join(letters).rjust(56, "U") for letters in product(ascii_uppercase, repeat=3))


def token(world, lifetime_s=60, **terms):
    world.send(AddToken(key := next(_KEYS), lifetime_s, **terms))
    return key


def enrol(world, token, node=None, key=None):
    try:
        return world.leader.enrol(token, Enrol(key or next(_KEYS), node, Hardware((2,), 1 << 30)))
    finally:
        world.round()


def test_a_login_token_works_once_but_a_lost_answer_can_be_asked_for_again():
    world = World()
    world.send(AddUser("ada"))
    ticket = token(world, user="ada")
    badge = enrol(world, ticket)
    world.fail_over()
    assert enrol(world, ticket, key=badge.key) == badge
    with pytest.raises(Forbidden, match="used or withdrawn"):
        enrol(world, ticket)


def test_a_token_does_only_what_it_was_made_for_and_only_for_a_while():
    world = World()
    for_nodes, for_admin = token(world), token(world, user="admin")
    with pytest.raises(Forbidden, match="rota join"):
        enrol(world, for_nodes)
    with pytest.raises(Forbidden, match="rota login"):
        enrol(world, for_admin, "n1")
    world.send(WithdrawJoinTokens())
    with pytest.raises(Forbidden, match="withdrawn"):
        enrol(world, for_nodes, "n1")
    world.wait(61)
    with pytest.raises(Forbidden, match="expired"):
        enrol(world, for_admin)


def test_a_nodes_key_is_admitted_from_approval_to_removal():
    world = World()
    ticket = token(world)
    waiting = [enrol(world, ticket, name).key for name in ("n1", "n2")]
    ready = enrol(world, token(world, approve=True), "n3").key
    assert admitted_keys(world.state) == [ready]
    revision = world.state.roster.revision
    world.send(commands.ApproveNodes(["n1", "n2"]))
    assert admitted_keys(world.state) == [*waiting, ready]
    assert world.state.roster.revision > revision

    world.send(commands.RemoveNodes(["n1", "n3"]))
    world.fail_over()
    assert admitted_keys(world.state) == waiting[1:]
    with pytest.raises(Revoked):
        enrol(world, ticket, "n1", waiting[0])
    assert enrol(world, ticket, "n1").pending


def test_removing_a_user_cancels_their_jobs_and_refuses_what_they_had_sent():
    world = World(n1=1)
    world.send(AddUser("ada"))
    running, queued = (world.submit(task(), user="ada") for _ in range(2))
    others = world.submit(task())
    world.send(RemoveUsers(["ada"]))
    world.obey_stops()
    assert [world.job(each) for each in (running, queued, others)] == ["canceled"] * 2 + ["running"]
    with pytest.raises(Forbidden, match="removed"):
        world.submit(task(), user="ada")
    with pytest.raises(NotFound):
        world.send(RemoveUsers(["ada"]))


@pytest.mark.parametrize("command", [RemoveUsers(["admin"]), AddUser("admin", "auditor")])
def test_there_is_always_an_admin(command):
    world = World()
    with pytest.raises(Conflict, match="last admin"):
        world.send(command)
    world.send(AddUser("ada", "admin"))
    with pytest.raises(Conflict, match="signing keys"):
        world.send(command, "ada")
    world.send(RemoveUsers(["ada"]))


@pytest.mark.parametrize("role", ["user", "auditor"])
def test_only_admins_choose_who_may_connect(role):
    world, key = World(), next(_KEYS)
    world.send(AddUser("ada", role))
    for command in (
        AddUser("ada", "admin"),
        RemoveUsers(["ada"]),
        AddKey("admin", key),
        AddToken(key, 60),
        GetBadge(token(world)),
        WithdrawJoinTokens(),
    ):
        with pytest.raises(Forbidden):
            world.send(command, "ada")
