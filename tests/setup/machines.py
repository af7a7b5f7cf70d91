"""Homes that stand for the machines of a shared cluster, all on loopback."""

import asyncio
import json
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import pytest

from rota.bus.connection import Bus
from rota.model.errors import Unreachable
from rota_cli.local.broker_config import LOOPBACK, free_port
from tests.support.cluster import LocalCluster
from tests.support.waiting import until


def free_addresses(count):
    """Each with the port after it, which heads use among themselves."""
    ports = set()
    while len(ports) < count:
        port = free_port() // 2 * 2
        with suppress(OSError), socket.create_server((LOOPBACK, port)):
            socket.create_server((LOOPBACK, port + 1)).close()
            ports.add(port)
    return [f"{LOOPBACK}:{port}" for port in sorted(ports)]


def assert_refused(access):
    with pytest.raises(Unreachable, match="refused the credentials"):
        asyncio.run(Bus.connect(access))


class Machine(LocalCluster):
    def __init__(self, folder):
        super().__init__(folder)
        self.env["ROTA_SUPERVISOR"] = "rota"  # a test must not install units
        self.env.pop("SUDO_USER", None)

    def follow(self, line, *options, check=True):
        """Runs a line that another command printed."""
        program, *words = line.split()
        assert program == "rota"
        return self.rota(*words, *options, check=check)

    def join(self, line, name, *options, check=True):
        return self.follow(line, "--name", name, "--shared-account", *options, check=check)

    @contextmanager
    def background(self, *args):
        with subprocess.Popen([*self.command, *args], env=self.env) as process:
            try:
                yield process
            finally:
                process.terminate()

    def rows(self, *args):
        return [json.loads(line) for line in self.rota(*args, "--json").stdout.splitlines()]

    def await_node(self, name):
        def is_reachable():
            with suppress(Unreachable):
                return self.client.get_node(name).reachable

        until(is_reachable)

    def ailing(self):
        services = self.client.get_status(health=True).services
        return {(each.service, each.name): each.detail for each in services if not each.healthy}

    def __exit__(self, *_):
        try:
            if self.home.has_stations:
                self.rota("down", timeout=30)
        finally:
            super().__exit__()


class Site(ExitStack):
    """Makes machines, and leaves nothing running on them."""

    def __init__(self, tmp_path_factory):
        super().__init__()
        self._folders = tmp_path_factory

    def machine(self):
        return self.enter_context(Machine(self._folders.mktemp("machine")))

    def head(self, *options):
        head = self.machine()
        (head.address,) = free_addresses(1)
        head.join_line = head.rota("init", "--address", head.address, *options).stdout
        return head

    def user(self, head, name, *options):
        machine = self.machine()
        machine.follow(head.rota("user", "add", name, *options).stdout)
        return machine
