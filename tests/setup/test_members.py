"""Nodes and users come and go, by the commands that an admin is told to run."""

import asyncio
import json
import stat

import pytest
from msgspec.structs import replace

from rota import Cluster, Job, Task
from rota.bus.credentials import Key, write_creds
from rota.model.errors import Forbidden, Unreachable
from rota.settings import Access, Party
from rota_cli.local.layout import NodeFolder
from rota_cli.setup.certificates import certify_head
from rota_cli.setup.tokens import Token
from tests.bus.test_permissions import OTHERS, PRIVILEGED, UNREADABLE
from tests.setup.machines import assert_refused, free_addresses
from tests.support.broker import connected
from tests.support.waiting import eventually, synchronous, until


def copy_of(access, folder):
    creds = folder / "copy.creds"
    with open(access.creds) as original:
        creds.write_text(original.read())
    return replace(access, creds=str(creds))


@synchronous
async def assert_cut_off_by(access, removal):
    async with connected(access) as bus:
        await asyncio.to_thread(removal)
        await eventually(lambda: not bus.is_connected)


def test_a_node_has_no_rights_until_approved_and_none_once_removed(head, site, tmp_path):
    node = site.machine()
    said = node.rota("join", "--name", "one", "--shared-account", input=head.join_line).stderr
    assert "pending" in said
    first = copy_of(Access.load(NodeFolder(node.home.joined / "one").access), tmp_path)
    assert_refused(first)
    assert head.client.get_node("one").num_cores
    assert "rota node approve" in head.ailing()["node", "one"]
    assert "no user" in node.rota("job", "list", check=False).stderr
    assert not any("rota1" in word for each in node.processes() for word in each.cmdline())

    head.rota("node", "approve", "--all")
    assert head.rota("run", "--cwd", "/", "--", "echo $ROTA_NODE").stdout == "one\n"
    assert head.ailing() == {}
    clash = site.machine().join(head.join_line, "one", check=False)
    assert "already has a node one" in clash.stderr

    assert_cut_off_by(first, lambda: head.rota("node", "remove", "one"))
    again = node.follow(head.rota("node", "token", "--approve").stdout, "--name", "one")
    assert "sets `shared_account`" in again.stderr
    head.await_node("one")
    assert_refused(first)

    for machine in (head, node):
        for path in machine.home.path.rglob("*"):
            if path.suffix in (".nk", ".key", ".creds", ".conf"):
                assert stat.S_IMODE(path.stat().st_mode) == 0o600, path
    head.rota("node", "remove", "one")


def test_a_removed_user_loses_jobs_and_connection_and_the_name_revives_nothing(head, site):
    line, spare = (head.rota("user", "add", "ada").stdout for _ in range(2))
    ada = site.machine()
    ada.rota("login", "-", input=line.replace("A", "A\r\n", 3))
    assert "used or withdrawn" in site.machine().follow(line, check=False).stderr
    draft = ada.client.add_job(Job(tasks=[Task("true")]))
    assert {"name": "ada", "role": "user"}.items() <= head.rows("user", "list")[0].items()

    access = ada.home.user_access()
    assert_cut_off_by(access, lambda: head.rota("user", "remove", "ada"))
    assert head.client.get_job(draft).state == "canceled"
    again = site.user(head, "ada")
    assert again.client.get_identity().user == "ada"
    assert_refused(access)
    (said,) = ada.rota("job", "list", check=False).stderr.splitlines()
    assert "refused the credentials" in said
    assert "used or withdrawn" in site.machine().follow(spare, check=False).stderr

    history = head.rota("audit", "events", "--json").stdout
    assert "keys_revoked" in history
    assert Token.parse(line).seed not in history
    assert Token.parse(line).jwt not in history


def test_an_auditor_reads_everything_and_changes_nothing(head, site):
    job = head.client.add_job(Job(tasks=[Task("echo private")]))
    auditor = site.user(head, "audrey", "--role", "auditor")
    assert auditor.client.export_job(job).tasks[0].command == "echo private"
    with pytest.raises(Forbidden, match="auditor"):
        auditor.client.cancel_job(job)

    head.client.add_user("audrey", "user")
    with pytest.raises(Forbidden):
        auditor.client.export_job(job)
    assert "only an admin" in auditor.rota("node", "token", check=False).stderr


def test_joining_says_why_it_cannot(head, site, tmp_path):
    node, token = site.machine(), Token.parse(head.join_line)
    stranger = certify_head(tmp_path, ["127.0.0.1"]).ca.read_text()
    problems = {
        "cut short": head.join_line[:-40],
        "not a token": "rota join please",
        "for `rota login`": head.rota("user", "add", "lee").stdout.replace("login", "join", 1),
        "expired at": f"rota join {replace(token, expires=1)}",
        "not the head that this token names": f"rota join {replace(token, ca=stranger)}",
        "nothing is listening": f"{head.join_line} --address {free_addresses(1)[0]}",
    }
    for why, line in problems.items():
        done = node.join(line, "never", check=False)
        assert done.returncode and why in done.stderr
    assert not node.home.is_remote


def test_a_token_that_names_a_certificate_never_speaks_in_the_clear(head, site, broker):
    plain = broker.urls[0].removeprefix("nats://")
    done = site.machine().join(head.join_line, "never", "--address", plain, check=False)
    assert "not the head that this token names" in done.stderr


@synchronous
async def test_a_token_can_only_enrol(head, tmp_path):
    token = Token.parse(head.join_line)
    key = Key(token.seed)
    write_creds(tmp_path / "token.creds", token.jwt, key)
    access = replace(head.home.user_access(), creds=str(tmp_path / "token.creds"))
    own = [f"rota.{kind}.{key.public}" for kind in ("cmd", "query", "heartbeat", "report")]
    async with connected(replace(access, name=key.public, party=Party.TOKEN)) as bus:
        for subject in [*PRIVILEGED, *OTHERS, *own, "rota.enrol.other"]:
            with pytest.raises(Forbidden, match="may not publish"):
                await bus.request(subject, b"{}", 30)
        for subject in [*UNREADABLE, "rota.enrol.*", "_TOKEN_INBOX.>"]:
            with pytest.raises(Forbidden, match="may not subscribe"):
                await bus.subscribe(subject, print)
        command = json.dumps({"type": "add_user", "user": "extra"}).encode()
        answer = await bus.request(f"rota.enrol.{key.public}", command, 30)
        assert json.loads(answer)["error"]["code"] == "invalid"


@synchronous
async def test_an_enrolled_user_reaches_only_their_own_subjects(head, site):
    async with connected(site.user(head, "eve").home.user_access()) as bus:
        for subject in [*PRIVILEGED, *OTHERS, "rota.cmd.boss", "rota.enrol.eve"]:
            with pytest.raises(Forbidden, match="may not publish"):
                await bus.request(subject, b"{}", 30)
        for subject in UNREADABLE:
            with pytest.raises(Forbidden, match="may not subscribe"):
                await bus.subscribe(subject, print)


def test_a_broker_remembers_whom_to_admit_with_no_scheduler_and_a_new_configuration(site):
    head = site.head()
    kept, gone = site.user(head, "kept"), site.user(head, "gone")
    head.rota("user", "remove", "gone")
    head.rota("down")
    head.rota("init", "--supervisor", "none")
    site.enter_context(head.background("serve", "broker"))

    def is_admitted():
        try:
            Cluster.connect(kept.home).close()
        except Unreachable:
            return False
        return True

    until(is_admitted)
    assert_refused(gone.home.user_access())
    silent = kept.rota("status", check=False, env=kept.env | {"ROTA_TIMEOUT": "0.2s"})
    assert silent.returncode == 3
    assert "neither the projections nor a scheduler" in silent.stderr


def test_a_local_cluster_has_users_too(site, tmp_path):
    local = site.machine().up(1, 1)
    assert site.user(local, "ada").client.get_identity().user == "ada"
    (facts,) = local.rows("user", "creds", "ada", "--to", tmp_path)
    access = Access(facts["servers"], facts["user"], facts["creds"], facts["ca"])
    with Cluster.connect(access=access) as other:
        assert other.get_identity().user == "ada"
    local.rota("user", "add", "ada", "--reset")
    assert_refused(access)
    assert "local cluster is running" in local.rota("init", check=False).stderr
