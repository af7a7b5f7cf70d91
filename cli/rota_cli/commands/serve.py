"""`rota serve`: runs one service in the foreground, with the files that are in ROTA_HOME."""

import os
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import click

from rota.model.errors import NotFound
from rota.model.ids import check_name
from rota.settings import Access, Home
from rota_cli.display.text import say
from rota_cli.local.layout import Layout, NodeFolder, head_layout
from rota_cli.options import Parsed, Verbs
from rota_projections.web import PORT as WEB_PORT

_FILE = click.Path(dir_okay=False, path_type=Path)
_detach = click.option("--detach", is_flag=True, help="Return, and leave it running.")


@click.group(cls=Verbs)
def serve() -> None:
    """Run one service in the foreground.

    `rota up` runs one of each. Another scheduler is a standby, and other projections are a replica.
    """


@serve.command()
def broker() -> None:
    """The NATS server, which stores the log."""
    from rota_cli.local.broker_binary import ensure_server

    config = _existing(_layout().broker / "nats.conf")
    os.execv(ensure_server(say), ["rota serve broker", "--config", str(config)])


@serve.command()
def scheduler() -> None:
    """Takes commands, places work, and writes the log."""
    from rota.bus.credentials import Authority
    from rota.scheduler import service
    from rota_cli.setup.heads import Head

    layout = _layout()
    access = _service_access(layout)
    head = Head.load(layout.home.path)
    if not (plan := head or layout.load_plan()):
        raise NotFound(f"no cluster is set up in {layout.home.path}; `rota up` sets one up")
    authority, replicas = Authority(layout.keys), len(head.addresses) if head else 1
    _run(
        service.serve(
            access, admin=plan.admin, authority=authority, storage=layout.broker, replicas=replicas
        )
    )


@serve.command()
@click.option("--database", type=_FILE, help="A replica needs a file of its own.")
def projections(database: Path | None) -> None:
    """Folds the log into SQLite, and answers queries."""
    from rota_projections import service

    layout = _layout()
    _run(service.serve(_service_access(layout), database or layout.database))


@serve.command()
@click.option("--name", type=Parsed("name", check_name), help="Which node, among several.")
@click.option("--config", type=_FILE, help="A TOML file that describes the node.")
def agent(name: str | None, config: Path | None) -> None:
    """Runs a node's tasks."""
    from rota_nodeagent import service
    from rota_nodeagent.config import load_config

    home = Home.find()
    if joined := home.joined_nodes:
        node = NodeFolder(home.joined / (name or joined[0]))
    else:
        node = Layout(home).node(name or "n1")
    access = Access.load(_existing(node.access))
    _run(service.serve(access, node.spool, load_config(config or node.config)))


@serve.command()
@click.option("--host", default="127.0.0.1", help="Any but a loopback address needs TLS.")
@click.option("--port", type=click.IntRange(0, 65535), default=WEB_PORT, show_default=True)
@click.option("--tls-cert", type=_FILE, help="The certificate and its chain, in PEM.")
@click.option("--tls-key", type=_FILE, help="Its key, unless that is in the same file.")
@click.option("--server", multiple=True, metavar="URL", help="A broker, if not the home's.")
@click.option("--ca", type=_FILE, help="What that broker's certificate is signed by.")
def web(
    host: str,
    port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    server: tuple[str, ...],
    ca: Path | None,
) -> None:
    """The HTTP API and the dashboard. It acts as each caller, and needs no credentials."""
    from rota_cli.signing_in import key_file
    from rota_projections.web.callers import Broker
    from rota_projections.web.service import Listener, Tls, serve
    from rota_projections.web.tokens import SealKey

    if (tls_key and not tls_cert) or (ca and not server):
        raise click.UsageError("--tls-key goes with --tls-cert, and --ca with --server")
    home = Home.find()
    if server:
        broker = Broker(list(server), str(ca) if ca else None)
    else:
        access = home.user_access() or _service_access(_layout())
        broker = Broker(access.servers, access.ca)
    listener = Listener(host, port, Tls(tls_cert, tls_key or tls_cert) if tls_cert else None)
    _run(serve(broker, SealKey.kept_at(key_file(home)), listener))


@serve.command()
@_detach
def head(detach: bool) -> None:
    """A head's broker, scheduler and projections, each restarted if it dies."""
    from rota_cli.setup.stations import Station, supervise

    home = Home.find()
    _existing(home.head)
    supervise(Station(home), detach)


@serve.command()
@click.argument("name", type=Parsed("name", check_name))
@_detach
def node(name: str, detach: bool) -> None:
    """A joined node's agent, restarted if it dies."""
    from rota_cli.setup.stations import Station, supervise

    station = Station(Home.find(), name)
    _existing(NodeFolder(station.folder).access)
    supervise(station, detach)


def _layout() -> Layout:
    """A head's if this is one, else the local cluster's."""
    home = Home.find()
    return head_layout(home) if home.is_remote else Layout(home)


def _service_access(layout: Layout) -> Access:
    _existing(layout.service_access)
    return layout.load_service_access()


def _existing(path: Path) -> Path:
    if not path.exists():
        raise NotFound(f"{path} is missing; `rota up`, `rota init` or `rota join` writes it")
    return path


def _run(service: Coroutine[Any, Any, None]) -> None:
    """Until SIGTERM or Ctrl-C."""
    import asyncio
    import signal
    from contextlib import suppress

    import uvloop

    from rota_cli.local.service_logging import log_to_stderr

    async def serve_until_signaled() -> None:
        task = asyncio.create_task(service)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    log_to_stderr()
    uvloop.run(serve_until_signaled())
