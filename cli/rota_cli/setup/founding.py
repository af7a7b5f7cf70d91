"""`rota init`'s steps: choosing what the head is, and bringing it to where it serves."""

import os
import socket
from collections.abc import Sequence

from rota.model.errors import Conflict, Invalid
from rota.settings import Home
from rota_cli.display.text import say
from rota_cli.local.provisioning import login_name, user_name
from rota_cli.setup import stations
from rota_cli.setup.addresses import Address
from rota_cli.setup.enrolling import refuse_beside_local_cluster
from rota_cli.setup.heads import Head, provision_head
from rota_cli.setup.stations import Station


def check_home(home: Home) -> None:
    refuse_beside_local_cluster(home)
    if home.is_remote and not home.has_head:
        raise Conflict(f"{home.path} belongs to another cluster; set ROTA_HOME to another folder")


def plan_head(
    earlier: Head | None, address: Address | None, others: Sequence[Address], admin: str | None
) -> Head:
    """Setting up again keeps what is not given. Only a lone head can move."""
    address = address or (earlier.address if earlier else None)
    if address is None:
        raise Invalid(f"give the --address that nodes reach this machine at: {socket.getfqdn()}?")
    if earlier:
        head = Head(address, list(others) or earlier.others, admin or earlier.admin)
        moved = head.addresses != earlier.addresses or address != earlier.address
        if head.admin != earlier.admin or (moved and head.others):
            heads = ", ".join(map(str, earlier.addresses))
            raise Conflict(f"this cluster was set up at {heads} by {earlier.admin}, and stays so")
        return head
    head = Head(address, list(others), admin or user_name(os.getenv("SUDO_USER") or login_name()))
    ports = {*head.addresses, *(each.for_heads for each in head.addresses)}
    if others and (len(others) != 2 or len(ports) != 6):
        raise Invalid("--with takes two other heads, each with its own port and the one after it")
    return head


def check_address(head: Head) -> None:
    try:
        socket.getaddrinfo(*head.address)
    except (OSError, UnicodeError):
        problem = f"the name {head.address.host} is not known on this machine"
        raise Invalid(f"{problem}; give a name that all machines know, or an IP address") from None


def open_head(home: Home, head: Head, supervisor: str) -> None:
    """Writes the head's files, and starts its services unless `supervisor` is "none"."""
    station = Station(home)
    if supervisor != "none":
        from rota_cli.local.broker_binary import ensure_server

        check_address(head)
        ensure_server(say)
        stations.stop(station)
        for address in (head.address, head.address.for_heads)[: 2 if head.others else 1]:
            _check_port(address.bound)
    provision_head(home, head)
    say(f"set up a head at {head.address} in {home.head}; you are its admin, {head.admin}")
    stations.launch(station, supervisor)


def _check_port(address: Address) -> None:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise Conflict(
            f"cannot listen on port {address.port} ({os.strerror(error.errno or 0)}); "
            "choose another with --address HOST:PORT"
        ) from None
