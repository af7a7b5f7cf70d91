"""Backups, restarts, three heads, and systemd."""

import os
import shlex
import shutil
import socket
import subprocess
import tarfile

import pytest

from rota import Job, Task
from rota.model.errors import Conflict
from rota.settings import Home
from rota_cli.local.services import rota_command
from rota_cli.setup import stations, systemd
from rota_cli.setup.addresses import Address
from rota_cli.setup.heads import Head
from tests.setup.machines import assert_refused, free_addresses
from tests.support.waiting import until


def test_a_backup_restores_into_an_empty_home_and_members_carry_on(site, tmp_path):
    head, node, backup = site.head("--approve"), site.machine(), tmp_path / "rota.backup"
    node.join(head.join_line, "one")
    kept, gone = site.user(head, "kept"), site.user(head, "gone")
    head.rota("user", "remove", "gone")
    kept.rota("run", "--cwd", "/", "--", "echo before")
    head.rota("audit", "archive")
    head.rota("backup", backup)
    assert backup.stat().st_mode & 0o777 == 0o600
    late = site.user(head, "late")
    head.rota("init")  # the node comes to know later epochs, serials and positions
    for number in range(20):
        head.client.set_environment_variable("NUMBER", str(number))
    head.rota("run", "--cwd", "/", "--", "true")
    assert "empty ROTA_HOME" in head.rota("restore", backup, check=False).stderr
    shutil.rmtree(head.home.head / "archive")
    assert "no backup was made" in head.rota("backup", backup, check=False).stderr
    head.rota("down")

    heir, damaged = site.machine(), tmp_path / "damaged"
    damaged.write_bytes(backup.read_bytes()[:-6])
    assert "is damaged" in heir.rota("restore", damaged, check=False).stderr
    with tarfile.open(backup) as whole, tarfile.open(damaged, "w:gz") as holed:
        for member in whole:
            if not member.name.startswith("archive/"):
                holed.addfile(member, whole.extractfile(member))
    assert "lacks the record at position 1" in heir.rota("restore", damaged, check=False).stderr
    heir.rota("restore", backup)

    assert kept.rota("job", "logs", 1).stdout == "before\n"
    assert kept.rota("run", "--cwd", "/", "--", "echo after").stdout == "after\n"
    heir.client.add_user("late")
    assert_refused(gone.home.user_access())
    assert_refused(late.home.user_access())


def test_a_task_runs_on_while_its_agent_and_its_head_restart(site):
    head = site.head("--approve")
    head.follow(head.join_line, "--name", "itself")
    head.client.set_cluster_parameter("heartbeat_interval", "1s")
    job = head.client.queue_job(Job(cwd="/", tasks=[Task(["sleep", "600"])]))
    until(lambda: head.client.get_task(f"{job}.1").state == "running")

    head.rota("down", "--keep-tasks")
    assert head.service("agent") is None
    head.rota("up")
    head.rota("exec", "--", "true")  # so the new agent has been heard
    task = head.client.get_task(f"{job}.1")
    assert (task.state, task.attempt) == ("running", 1)
    head.client.cancel_job(job, force=True)
    assert head.client.wait_for_job(job, timeout=60).state == "canceled"

    stations.stop(stations.Station(head.home, "itself"))
    assert until(head.ailing) == {("node", "itself"): "unreachable"}


def test_three_heads_outlive_one_which_learns_on_return_who_was_removed(site):
    heads, addresses = [site.machine() for _ in range(3)], free_addresses(3)
    first = heads[0].rota("init", "--address", addresses[0], "--with", ",".join(addresses[1:]))
    secret = heads[0].home.head / "heads.secret"
    for head, line in zip(heads[1:], first.stdout.splitlines(), strict=True):
        last = head.follow(line.replace("heads.secret", str(secret)), "--approve")
    site.machine().join(last.stdout, "one")
    ada = site.user(heads[1], "ada")

    heads[0].rota("down")
    assert ada.rota("run", "--cwd", "/", "--", "echo alive").stdout == "alive\n"
    until(lambda: ("broker", "head1") in heads[2].ailing())
    heads[2].rota("user", "remove", "ada")

    heads[0].rota("up")
    until(lambda: ada.rota("status", check=False).stderr.count("refused the credentials") == 3)
    assert "ada" not in [user.name for user in heads[0].client.get_users()]


def test_a_head_that_could_not_be_set_up_leaves_its_home_free_for_a_local_cluster(site):
    first, second = site.machine(), site.machine()
    one, *others = free_addresses(3)
    first.rota("init", "--address", one, "--with", ",".join(others), "--supervisor", "none")
    line = ("init", "--address", others[0], "--secret", first.home.head / "heads.secret")
    with socket.create_server(Address.parse(others[0])):
        assert "(Address already in use);" in second.rota(*line, check=False).stderr
    assert second.rota("run", "--", "echo", "local").stdout == "local\n"
    assert "stopped the local cluster" in second.rota("down").stderr


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("node", [None, "n1"])
def test_systemd_accepts_the_units(tmp_path, node):
    station = stations.Station(Home(tmp_path / 'a "100%" home'), node)
    stations.launch(station, "none")
    unit = shutil.copy(station.folder / station.unit, tmp_path)
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0
    assert station.unit not in done.stderr
    assert ("KillMode=process" in (tmp_path / station.unit).read_text()) == bool(node)


@pytest.fixture
def systemctl(tmp_path, monkeypatch):
    """Takes the shell line that stands in for it."""

    def script(line):
        (tmp_path / "systemctl").write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / "systemctl").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(systemd, "UNITS", tmp_path)
    return script


def test_a_head_that_systemd_starts_in_its_own_time_is_waited_for(site, tmp_path, systemctl):
    head = site.head()
    head.rota("down")
    station = stations.Station(head.home)
    shutil.copy(station.folder / station.unit, tmp_path)
    serve = shlex.join(["env", f"ROTA_HOME={head.home.path}", *rota_command(), "serve", "head"])
    systemctl(f"cd /; {serve} </dev/null >/dev/null 2>&1 &")

    stations.start(station)
    assert Head.load(station.folder).address.answers()


def test_a_station_under_systemd_is_started_and_stopped_through_it(tmp_path, systemctl):
    calls = tmp_path / "calls"
    systemctl(f'[ "$1" = --version ] || echo "$@" >> {calls}')
    station = stations.Station(Home(tmp_path / "home"), "n1")

    stations.launch(station, "systemd")
    stations.stop(station)
    stations.start(station)
    verbs = ("enable", "restart", "stop", "start")
    expected = ["daemon-reload", *(f"{verb} rota-agent-n1.service" for verb in verbs)]
    assert calls.read_text().splitlines() == expected
    with pytest.raises(Conflict, match="another ROTA_HOME"):
        stations.launch(stations.Station(Home(tmp_path / "other"), "n1"), "systemd")


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ([], "give the --address"),
        (["--address", "http://head"], "is not an address"),
        (["--address", "0.0.0.0"], "no node could connect"),
        (["--address", "127.0.0.1", "--with", "127.0.0.2"], "two other heads"),
        (["--address", "127.0.0.1", "--secret", os.devnull], "not the heads.secret"),
    ],
)
def test_init_refuses_bad_options_and_leaves_nothing(site, options, why):
    machine = site.machine()
    assert why in machine.rota("init", *options, check=False).stderr
    assert not list(machine.home.path.iterdir())
