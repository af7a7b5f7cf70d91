"""`rota account`: the POSIX accounts that users may run jobs as, besides their own."""

import click

from rota.model.accounts import Grant
from rota_cli import options
from rota_cli.connection import connect
from rota_cli.display.tables import Columns, print_listing

_COLUMNS: Columns[Grant] = {
    "USER": lambda grant: grant.user,
    "ACCOUNT": lambda grant: grant.account,
    "DEFAULT": lambda grant: "yes" if grant.default else "",
}


@click.group(cls=options.Verbs)
def account() -> None:
    """Let users run jobs as other POSIX accounts."""


@account.command()
@click.argument("user")
@click.argument("name", metavar="ACCOUNT")
@click.option("--default", is_flag=True, help="Use it for their jobs that name no account.")
def grant(user: str, name: str, default: bool) -> None:
    """Let a user run jobs as an account, with --run-as.

    \b
    rota account grant ann render
    rota account grant ann_lee ann.lee --default
    """
    connect().grant_account(user, name, default=default)


@account.command()
@click.argument("user")
@click.argument("name", metavar="ACCOUNT")
def revoke(user: str, name: str) -> None:
    """Take a grant back. Jobs that name the account fail."""
    connect().revoke_account(user, name)


@account.command("list")
@options.json_option
def list_(as_json: bool) -> None:
    """List your grants, or as an admin or an auditor everyone's."""
    print_listing([connect().list_grants()], _COLUMNS, as_json)
