"""What an admin hands out: the lines that bring in nodes and users, and files for other clients."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from rota.bus.credentials import Key, write_creds
from rota.model.enrolment import AddKey, GetBadge
from rota.model.errors import Conflict, Forbidden
from rota.model.states import Role
from rota.model.units import format_duration
from rota.settings import Access, write_private
from rota_cli.connection import own_access
from rota_cli.display.text import say
from rota_cli.setup.tokens import make_token

if TYPE_CHECKING:
    from rota.client.cluster import Cluster


def invite_nodes(cluster: "Cluster", lifetime_s: float, approve: bool) -> None:
    token = make_token(cluster, own_access(), lifetime_s, approve=approve)
    then = "it takes work at once" if approve else "then, here: rota node approve --all"
    say(f"run this on each node, within {format_duration(lifetime_s)}; {then}")
    click.echo(f"rota join {token}")


def invite_user(cluster: "Cluster", user: str, lifetime_s: float) -> None:
    token = make_token(cluster, own_access(), lifetime_s, user=user)
    where = "" if token.ca else " on this machine"
    say(f"{user} runs this{where}; it works once, within {format_duration(lifetime_s)}")
    click.echo(f"rota login {token}")


def write_user_files(cluster: "Cluster", user: str | None, folder: Path) -> Access:
    """An admin gets a new key for any user. Anyone else gets a copy of their own."""
    own, caller = own_access(), cluster.get_identity()
    user = user or caller.user
    creds, ca = folder.absolute() / f"{user}.creds", folder.absolute() / f"{user}.ca.pem"
    if creds.exists():
        raise Conflict(f"{creds} exists; delete it, or choose another folder with --to")
    if caller.role is Role.ADMIN:
        key = Key.generate()
        cluster.send(AddKey(user, key.public))
        write_creds(creds, cluster.send(GetBadge(key.public)).jwt, key)
    elif user == caller.user:
        write_private(creds, Path(own.creds).read_bytes())
    else:
        raise Forbidden("only an admin may write another user's credentials")
    if own.ca:
        write_private(ca, Path(own.ca).read_bytes())
    return Access(own.servers, user, str(creds), str(ca) if own.ca else None)
