"""`rota audit`: what the log knows."""

import sys
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import click

from rota.model.errors import NotFound, suggestion
from rota.model.units import format_size
from rota.model.upkeep import Progress
from rota.model.views import EventView
from rota_cli import options
from rota_cli.connection import connect
from rota_cli.display.tables import Columns, print_json_lines, print_listing
from rota_cli.display.text import ERASE_LINE, escaped, is_terminal, say

_COLUMNS: Columns[EventView] = {
    "POSITION": lambda event: event.position,
    "TIME": lambda event: event.time,
    "ACTOR": lambda event: event.actor,
    "EVENT": lambda event: event.summary or event.type,
}
_archive_option = click.option(
    "--archive",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Read this archive's folder alone, with no cluster.",
)


@click.group(cls=options.Verbs)
def audit() -> None:
    """Read, check and look after the log of all that has happened."""


@audit.command()
@click.option("--job", "job_id", type=options.JOB, help="Only those about this job.")
@click.option("--task", "task_id", type=options.TASK, help="Only those about this task.")
@click.option("--node", metavar="NODE", help="Only those about this node.")
@click.option("--user", metavar="USER", help="Only those that this user caused.")
@click.option("--type", "types", multiple=True, metavar="TYPE,...", help="Such as job_moved.")
@click.option("--after", type=options.POSITION, default=0, metavar="POSITION", help="Start there.")
@click.option("--since", type=options.PAST, help="From this time: 02:14, 10m ago or a date.")
@click.option("--until", type=options.PAST, help="Up to this time.")
@click.option("--follow", "-f", is_flag=True, help="Go on printing events as they happen.")
@_archive_option
@options.reading
def events(
    types: Sequence[str],
    follow: bool,
    folder: Path | None,
    as_json: bool,
    at: int | datetime | None,
    **filters: Any,
) -> None:
    """Tell who did what, and when.

    \b
    rota audit events --job 12
    rota audit events --node n3 --since "2h ago"
    rota audit events --type job_moved --follow --json
    """
    if follow and (at is not None or filters["until"] or folder):
        raise click.UsageError("--follow has no end, so it takes no --at, --until or --archive")
    wanted = _known_types(types)
    if folder:
        from rota.model.queries import Events
        from rota_projections.upkeep.offline import history
        from rota_projections.upkeep.replaying import replayed

        with replayed(folder) as ledger:
            print_listing(history(ledger, Events(types=wanted, **filters), at), _COLUMNS, as_json)
        return
    cluster = connect(following=follow)
    if not follow:  # a slip of the keys must not pass for an empty history
        if filters["job_id"]:
            cluster.get_job(filters["job_id"])
        if filters["node"]:
            cluster.get_node(filters["node"])
        if user := filters["user"]:
            users = [each.name for each in cluster.get_users()]
            if user not in users and not next(cluster.list_events(user=user), None):
                raise NotFound(f"there is no user {user}{suggestion(user, users)}")
    last = None if at is None else cluster.get_status(at=at).position

    def pages() -> Iterator[list[EventView]]:
        for batch in cluster.list_events(type=wanted, follow=follow, **filters).batches():
            if last is not None and batch.position >= last:
                yield [event for event in batch.rows if event.position <= last]
                return
            yield batch.rows

    print_listing(pages(), _COLUMNS, as_json)


@audit.command()
@click.option("--expect", metavar="HASH", help="One that verify printed earlier, and you kept.")
@_archive_option
@options.json_option
def verify(expect: str | None, folder: Path | None, as_json: bool) -> None:
    """Check the log's hash chain, and that the projections agree with it.

    It prints the hash of the last record. Keep that elsewhere, and a later `--expect` shows
    whether the log was rewritten since.
    """
    if folder:
        outcomes = [_replay(folder, expect=expect)]
        verdict = "the archive is sound"
    else:
        outcomes = connect().verify_log(expect, on_progress=_show)
        count = len(_present(outcomes))
        verdict = f"the log is sound, and {count} replicas agree with it"
        verdict = verdict if count > 1 else "the log is sound, and the projections agree with it"
    last = min(_present(outcomes), key=lambda outcome: outcome.position)
    _tell(outcomes, as_json, f"{verdict}, up to position {last.position}", f"hash {last.hash}")


@audit.command()
@_archive_option
@click.option(
    "--database",
    type=click.Path(dir_okay=False, path_type=Path),
    help="With --archive, the file to make. By default, that of this head's projections.",
)
@options.json_option
def rebuild(folder: Path | None, database: Path | None, as_json: bool) -> None:
    """Make the projections anew from the log, while queries go on."""
    if folder:
        from rota.settings import Home
        from rota_cli.local.layout import Layout

        if database and database.exists() and not Path(f"{database}.seal").exists():
            raise click.UsageError(f"{database} is there already, and is not a file of Rota's")
        outcomes = [_replay(folder, keep=database or Layout(Home.find()).database)]
    elif database:
        raise click.UsageError("--database goes with --archive")
    else:
        outcomes = connect().rebuild_projections(on_progress=_show)
    rebuilt = _present(outcomes)
    lines = (f"rebuilt {each.replica}, up to position {each.position}" for each in rebuilt)
    _tell(outcomes, as_json, *lines)


@audit.command()
@click.option(
    "--through",
    type=options.MOMENT,
    help="The last of what moves: a position, 30d ago or a date. By default, all so far.",
)
@click.option("--forget", metavar="HEAD", help="Stop waiting for a head that is gone for good.")
@options.json_option
def archive(through: int | datetime | None, forget: str | None, as_json: bool) -> None:
    """Move old records into compressed files on every head, and free the broker's space.

    History stays whole: everything reads across the archive and the broker.
    """
    outcomes = connect().archive_log(through, forget=forget, on_progress=_show)
    most = max(outcomes, key=lambda outcome: outcome.freed)
    sizes = f"freed {format_size(most.freed)}, and the archive is {format_size(most.archive_size)}"
    done = f"archived the log up to position {most.position}; that {sizes}"
    _tell(outcomes, as_json, done if most.position else "the log has nothing as old as that")


def _replay(folder: Path, expect: str | None = None, keep: Path | None = None) -> Progress:
    from rota_projections.upkeep.replaying import replayed

    with replayed(folder, expect, keep) as ledger:
        position = ledger.position
        return Progress(str(keep or folder), True, position, position, ledger.mark.hash)


def _show(replicas: Sequence[Progress]) -> None:
    if is_terminal(sys.stderr):
        working = [each for each in replicas if not each.done and each.end]
        line = ", ".join(f"{each.position:,} of {each.end:,}" for each in working[:3])
        click.echo(f"{ERASE_LINE}{line and f'at record {line}'}", err=True, nl=False)


def _present(outcomes: Sequence[Progress]) -> list[Progress]:
    return [each for each in outcomes if not each.absent]


def _tell(outcomes: Sequence[Progress], as_json: bool, *lines: str) -> None:
    for each in outcomes:
        if each.absent:
            say(f"head {each.replica} was left out, since its projections are down")
    if all(each.unrecorded for each in outcomes):
        say("no scheduler could put this on record yet; the projections go on trying")
    if as_json:
        print_json_lines(outcomes)
    else:
        click.echo("\n".join(map(escaped, lines)))


def _known_types(types: Sequence[str]) -> list[str]:
    from rota.model.events import Event

    known = [kind.__struct_config__.tag for kind in get_args(Event)]
    return options.known_words(types, known, "a type of event")
