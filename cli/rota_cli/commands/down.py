"""`rota down`: stops the cluster on this machine."""

import click

from rota.settings import Home


@click.command()
@click.option("--keep-tasks", is_flag=True, help="On a joined node, leave its tasks running.")
def down(keep_tasks: bool) -> None:
    """Stop the local cluster, or this head or node, and its running tasks.

    Jobs and history are kept. At the next start, rerunnable tasks that were cut short run again.
    """
    from rota_cli.local.starting import bring_down

    home = Home.find()
    if home.has_stations:
        from rota_cli.setup import stations

        stations.bring_down(home, keep_tasks)
    elif keep_tasks:
        raise click.UsageError("--keep-tasks is for a node that has joined a shared cluster")
    else:
        bring_down(home)
