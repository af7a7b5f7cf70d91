"""`rota secret`: values that a user's tasks get, and that nobody can read back."""

import os
import sys

import click

from rota.model import limits
from rota.model.accounts import check_secret_name
from rota.model.errors import Invalid
from rota_cli import options
from rota_cli.connection import connect
from rota_cli.display.tables import Columns, print_listing

_COLUMNS: Columns[dict[str, str]] = {"NAME": lambda row: row["name"]}


@click.group(cls=options.Verbs)
def secret() -> None:
    """Keep passwords and tokens for your tasks."""


@secret.command("set")
@click.argument("name")
@click.argument("value", required=False)
def set_(name: str, value: str | None) -> None:
    """Store or replace a secret. A task given --secret NAME finds it in $NAME.

    Without VALUE, or with -, it is read from standard input, less one final line end. Prefer that:
    other users of this machine can see arguments.

    \b
    rota secret set API_TOKEN < token.txt
    rota run --secret API_TOKEN -- ./fetch
    """
    check_secret_name(name)
    connect().set_secret(name, _read(name) if value in (None, "-") else value or "")


@secret.command("list")
@options.json_option
def list_(as_json: bool) -> None:
    """List the names of your secrets."""
    print_listing([[{"name": name} for name in connect().list_secrets()]], _COLUMNS, as_json)


@secret.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
def delete(names: tuple[str, ...]) -> None:
    """Erase secrets. Tasks that have yet to get one of them will fail."""
    connect().delete_secret(names)


def _read(name: str) -> str:
    if os.isatty(0):
        return str(click.prompt(f"Value of {name}", hide_input=True, err=True))
    data = sys.stdin.buffer.read(2 * limits.SECRET_BYTES)
    text = data.decode("utf-8-sig", "surrogateescape")
    if not (value := text.removesuffix("\n").removesuffix("\r")):
        raise Invalid("standard input is empty; it must hold the secret's value")
    return value
