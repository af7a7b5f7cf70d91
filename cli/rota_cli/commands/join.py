"""`rota join`: makes this machine a node."""

import os
import socket
from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from rota.settings import Home
from rota_cli.display.text import say
from rota_cli.setup import options
from rota_cli.setup.addresses import Address


@click.command()
@options.token
@click.option("--name", type=options.NAME, help="The node's name. By default, the host's.")
@click.option(
    "--config",
    "config_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A TOML file that describes the node.",
)
@click.option(
    "--shared-account",
    is_flag=True,
    help="Run all jobs as you, or under root as nobody. For groups that trust each other.",
)
@options.other_address
@options.supervisor
def join(
    words: Sequence[str],
    name: str | None,
    config_file: Path | None,
    shared_account: bool,
    address: Address | None,
    supervisor: str,
) -> None:
    """Make this machine a node, and start its agent.

    `rota init` and `rota node token` print the TOKEN. Without one, or with -, it is read from
    standard input. Run this as root, so that each job can run as its owner.
    """
    from rota_cli.local.layout import NodeFolder
    from rota_cli.local.provisioning import login_name, user_name
    from rota_cli.setup import stations, systemd
    from rota_cli.setup.enrolling import join_node, refuse_beside_local_cluster
    from rota_cli.setup.tokens import read_token
    from rota_nodeagent.config import NodeConfig, load_config

    home, token = Home.find(), read_token(words, "join")
    refuse_beside_local_cluster(home)
    name = name or user_name(socket.gethostname().partition(".")[0])
    station = stations.Station(home, name)
    kept = NodeFolder(station.folder).config
    config = load_config(config_file or kept) if config_file or kept.exists() else NodeConfig()
    if shared_account:
        config = replace(config, shared_account=True)
    if token.issuer == user_name(login_name()) and not (config.shared_account or kept.exists()):
        config = replace(config, owner=config.owner or token.issuer)
    if config.cgroups and systemd.is_chosen(supervisor) and not systemd.allows_task_cgroups():
        say("memory limits will be enforced by sampling; cgroups need systemd 254 or later")
        config = replace(config, cgroups=False)

    badge = join_node(home, token.at(address), name, config)
    waits = f"; it is pending until an admin runs `rota node approve {name}`"
    say(f"joined as {name}{waits if badge.pending else ', and approved'}")
    if os.getuid() == 0 and config.owner:
        say(f"jobs of the user {config.owner} run as root here, as `owner` in {kept} allows")
    if config.shared_account and not shared_account:
        say(f"users are not kept apart here, since {kept} sets `shared_account`")
    if os.getuid() and not config.shared_account:
        say(f"without root it runs only the jobs of {login_name()}; see --shared-account")
    stations.stop(station)
    stations.launch(station, supervisor)
