"""A command's connection to the cluster. The client loads only when a command needs it."""

import os
from typing import TYPE_CHECKING

import click

from rota.model.errors import Invalid, Unreachable
from rota.model.units import parse_duration
from rota.settings import Access, Home
from rota_cli.display.text import say

if TYPE_CHECKING:
    from rota.client.cluster import Cluster

FOLLOWING_TIMEOUT_S = 600.0
"""Following sits out a remote head's reboot. A local cluster that long silent was stopped."""


def connect(following: bool = False) -> "Cluster":
    """Closed when the command ends. `ROTA_TIMEOUT` bounds the wait for each answer."""
    import logging

    from rota.client import channel
    from rota.client.cluster import Cluster

    home = Home.find()
    timeout = FOLLOWING_TIMEOUT_S if following and home.is_remote else channel.DEFAULT_TIMEOUT_S
    if chosen := os.environ.get("ROTA_TIMEOUT"):
        try:
            timeout = parse_duration(chosen)
        except Invalid as error:
            raise error.within("ROTA_TIMEOUT") from None

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(record.getMessage())

    logging.getLogger(channel.__name__).handlers = [Notes()]
    return click.get_current_context().with_resource(Cluster.connect(home, timeout=timeout))


def own_access() -> Access:
    """What `connect` has connected with."""
    if access := Home.find().user_access():
        return access
    raise Unreachable("the local cluster has just stopped; try again")
