"""`rota up`: starts a cluster on this machine."""

import click

from rota.settings import Home
from rota_cli import options


@click.command()
@click.option(
    "--nodes", type=click.IntRange(1, 256), metavar="N", help="How many. The default is 1."
)
@click.option(
    "--cores",
    type=click.IntRange(1, 16384),
    metavar="C",
    help="Of each node; it may be more than there are. By default they divide the machine's.",
)
@click.option("--detach", "-d", is_flag=True, help="Return once it serves, and leave it running.")
@click.option("--on-demand", is_flag=True, hidden=True)
@click.option("--idle", type=options.SECONDS, default="10m", hidden=True)
def up(nodes: int | None, cores: int | None, detach: bool, on_demand: bool, idle: float) -> None:
    """Start a cluster on this machine.

    Its data and logs are in ROTA_HOME, and its jobs and history are kept between runs. On a head
    or a node of a shared cluster, this starts its services in the background.

    \b
    rota up                                 one node with all the cores, until Ctrl-C
    rota up --nodes 2 --cores 8 --detach    in the background, until `rota down`
    """
    from rota_cli.local.starting import bring_up

    home = Home.find()
    if home.has_stations:
        from rota_cli.setup import stations

        if nodes or cores:
            raise click.UsageError("--nodes and --cores are for a local cluster")
        stations.bring_up(home)
        return
    idle_s = idle if on_demand else None
    bring_up(home, nodes, cores, detached=detach or on_demand, idle_s=idle_s)
