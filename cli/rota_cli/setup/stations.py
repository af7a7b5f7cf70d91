"""What a machine runs for a shared cluster: a head, joined nodes, or both.

Each station starts and stops by itself, under systemd or under Rota's supervisor. Stopping one
leaves its tasks running.
"""

import os
import subprocess
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from msgspec import Struct

from rota.model.errors import RotaError, Unreachable
from rota.settings import Home, write_private
from rota_cli.display.text import say
from rota_cli.local import control
from rota_cli.local.control import Lock, Request
from rota_cli.local.layout import Layout, NodeFolder
from rota_cli.local.services import rota_command
from rota_cli.setup import systemd

_START_S = 120
_POLL_S = 0.05


class Station(Struct, frozen=True):
    home: Home
    node: str | None = None  # None for the head

    @property
    def folder(self) -> Path:
        return self.home.joined / self.node if self.node else self.home.head

    @property
    def layout(self) -> Layout:
        return Layout(Home(self.folder))

    @property
    def unit(self) -> str:
        return f"rota-agent-{self.node}.service" if self.node else "rota-head.service"

    def __str__(self) -> str:
        return f"the agent of {self.node}" if self.node else "the broker, scheduler and projections"


def stations_in(home: Home) -> list[Station]:
    head = [Station(home)] if home.has_head else []
    return head + [Station(home, name) for name in home.joined_nodes]


def launch(station: Station, supervisor: str) -> None:
    """Starts a station that was just set up. `supervisor` is systemd, rota, none or auto."""
    unit_file = station.folder / station.unit
    write_private(unit_file, os.fsencode(systemd.unit_text(station.home, station.node)))
    if supervisor == "none":
        say(f"started nothing; a systemd unit for {station} is in {unit_file}")
    elif systemd.is_chosen(supervisor):
        systemd.install(unit_file, station.home)
        _await_broker(station)
        say(f"systemd runs {station} as {station.unit}, now and at each boot")
    else:
        systemd.uninstall(station.unit, station.home)
        _start_supervisor(station)
        say(
            f"started {station} in the background, with logs in {station.layout.logs}; "
            "after a reboot, run `rota up`"
        )


def start(station: Station) -> None:
    if systemd.owns(station.unit, station.home):
        systemd.systemctl("start", station.unit)
        _await_broker(station)
    else:
        _start_supervisor(station)


def stop(station: Station) -> None:
    if systemd.owns(station.unit, station.home):
        systemd.systemctl("stop", station.unit)
    layout = station.layout
    if layout.lock.exists():
        with closing(Lock(layout)) as lock:
            for _ in lock.refusals():
                control.ask(layout, Request.STOP)


def bring_up(home: Home) -> None:
    for station in stations_in(home):
        start(station)
        say(f"running: {station}")


def bring_down(home: Home, keep_tasks: bool) -> None:
    for station in reversed(stations_in(home)):
        stop(station)
        if station.node and not keep_tasks:
            control.end_tasks([NodeFolder(station.folder)])
        say(f"stopped {station}")


def supervise(station: Station, detached: bool) -> None:
    """Does nothing if the station has a supervisor already."""
    from rota_cli.local.detaching import detach
    from rota_cli.local.service_logging import log_to_stderr
    from rota_cli.setup.supervising import supervise_head, supervise_node

    layout = station.layout
    layout.logs.mkdir(mode=0o700, exist_ok=True)
    os.environ["ROTA_HOME"] = str(station.home.path)
    work = partial(supervise_node if station.node else supervise_head, layout)
    log_to_stderr()
    with closing(Lock(layout)) as lock:
        for _ in lock.refusals():
            if layout.home.is_supervised:
                return
        if detached:
            detach(work, layout.log("supervisor"), lock.descriptor)
        else:
            work(lambda: None)


def _await_broker(station: Station) -> None:
    """systemd returns before a head listens, and the user's next command would be refused."""
    from rota_cli.setup.heads import Head

    head = Head.load(station.folder)
    deadline = time.monotonic() + _START_S
    while head and not head.address.answers():
        if time.monotonic() > deadline:
            raise Unreachable(f"nothing answers at {head.address}; see {station.layout.logs}")
        time.sleep(_POLL_S)


def _start_supervisor(station: Station) -> None:
    """As a new process: a fork of this one would show its token in `ps` for as long as it ran."""
    verb = ["node", station.node] if station.node else ["head"]
    done = subprocess.run(
        [*rota_command(), "serve", *verb, "--detach"],
        env=os.environ | {"ROTA_HOME": str(station.home.path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    if done.returncode:
        raise RotaError(done.stderr.strip().removeprefix("rota: "))
