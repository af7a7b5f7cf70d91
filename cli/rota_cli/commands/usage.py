"""`rota usage`: who has had how much of the cluster."""

import re
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import click
import msgspec

from rota.model.accounting import Grouping, UsageRow, parse_zone
from rota.model.units import format_duration, format_size
from rota_cli import options
from rota_cli.connection import connect
from rota_cli.display.tables import Columns, pages_of, print_listing
from rota_cli.display.text import escaped, write_all

_FIGURES: Columns[UsageRow] = {
    "JOBS": lambda row: f"{row.jobs:,}",
    "ATTEMPTS": lambda row: f"{row.attempts:,}",
    "CORE HOURS": lambda row: _hours(row.core_hours),
    "CPU HOURS": lambda row: _hours(row.cpu_hours),
    "EFFICIENCY": lambda row: None if row.cpu_efficiency is None else f"{row.cpu_efficiency:.0%}",
    "PEAK MEMORY": lambda row: format_size(row.peak_memory) if row.peak_memory else None,
    "MEAN WAIT": lambda row: None if row.mean_wait is None else format_duration(row.mean_wait),
    "MAX WAIT": lambda row: None if row.max_wait is None else format_duration(row.max_wait),
}
_PERIODS = {Grouping.DAY: "%Y-%m-%d", Grouping.WEEK: "%G-W%V", Grouping.MONTH: "%Y-%m"}


@click.command()
@click.option(
    "--by",
    multiple=True,
    metavar="WHAT,...",
    default=["user,project"],
    help="Any of user and project (the default), and one of day, week and month.",
)
@click.option("--user", metavar="USER", help="Only this user's jobs.")
@click.option("--project", metavar="PROJECT", help="Only this project's jobs.")
@click.option("--since", type=options.PAST, help="From this time: 30d ago, or a date.")
@click.option("--until", type=options.PAST, help="Up to this time.")
@click.option("--zone", default="UTC", help="Whose midnight begins a day, such as Europe/Paris.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@options.reading
def usage(by: Sequence[str], zone: str, as_csv: bool, as_json: bool, **filters: Any) -> None:
    """Report core-hours, CPU efficiency, memory and waits.

    Admins and auditors see everyone's. Other users see their own.

    \b
    rota usage --since "30d ago"
    rota usage --by project,month --csv > usage.csv
    """
    if as_csv and as_json:
        raise click.UsageError("choose one of --csv and --json")
    known = list(map(str, Grouping))
    groups = list(map(Grouping, options.known_words(by, known, "a way to group a report")))
    pages = pages_of(connect().list_usage(groups, zone=zone, **filters))
    if as_csv:
        _print_csv(pages)
    else:
        print_listing(pages, {**_headings(groups, zone), **_FIGURES}, as_json)


def _headings(groups: Sequence[Grouping], zone: str) -> Columns[UsageRow]:
    def cell(group: Grouping, row: UsageRow) -> object:
        if group in _PERIODS:
            return f"{row.start.astimezone(parse_zone(zone)):{_PERIODS[group]}}"
        return getattr(row, group) or "-"

    ordered = sorted(groups, key=lambda group: (group not in _PERIODS, list(Grouping).index(group)))
    return {group.upper(): partial(cell, group) for group in ordered}


def _hours(hours: float) -> str:
    return f"{hours:,.2f}" if hours >= 0.1 or not hours else f"{hours:.4f}"


def _print_csv(pages: Iterable[Sequence[UsageRow]]) -> None:
    import csv
    import io

    lines: list[Iterable[object]] = [UsageRow.__struct_fields__]
    for page in pages:
        lines += [map(_inert, msgspec.to_builtins(row).values()) for row in page]
        text = io.StringIO()
        csv.writer(text).writerows(lines)
        write_all(sys.stdout, text.getvalue().encode())
        lines = []


def _inert(value: object) -> object:
    """A spreadsheet runs a cell that begins like a formula, and some also split cells at `;`."""
    if isinstance(value, str):
        return re.sub(r"""(^|;)(?=[\s"]*[-+=@＝＋－＠])""", r"\1'", escaped(value))  # noqa: RUF001
    return value
