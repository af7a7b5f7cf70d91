"""Listings and single records, for people or as JSON. A listing is printed as its pages come."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from rota_cli.display.text import clipped, coloured, is_terminal, shown, width, write_all

if TYPE_CHECKING:
    from rota.client.rows import Rows

Row = TypeVar("Row")
Columns = Mapping[str, Callable[[Row], object]]

_WIDEST_CELL = 40


def print_json(value: object) -> None:
    data = msgspec.json.encode(value)
    write_all(sys.stdout, (msgspec.json.format(data) if is_terminal(sys.stdout) else data) + b"\n")


def print_json_lines(rows: Sequence[object]) -> None:
    write_all(sys.stdout, msgspec.json.Encoder().encode_lines(rows))


def print_listing(pages: Iterable[Sequence[Row]], columns: Columns[Row], as_json: bool) -> None:
    """Columns widen if a later page needs it. Only a terminal gets colour, and long cells cut."""
    if as_json:
        for page in pages:
            print_json_lines(page)
        return
    widths = [0] * len(columns)
    lines = [list(columns)]
    for page in pages:
        lines += [[shown(cell(row)) for cell in columns.values()] for row in page]
        _print_lines(lines, widths, list(columns))
        lines = []


def print_record(fields: Mapping[str, Any]) -> None:
    """One field a line. Those with nothing to say are left out."""
    texts = {name: text for name, value in fields.items() if (text := shown(value))}
    margin = max(map(len, texts), default=0) + 2
    for name, text in texts.items():
        click.echo(f"{name:{margin}}{coloured(text) if name == 'state' and _in_colour() else text}")


def pages_of(rows: "Rows[Row]") -> Iterable[list[Row]]:
    return (batch.rows for batch in rows.batches())


def by_name(rows: Iterable[Row], name: Callable[[Row], str]) -> list[Row]:
    """In the order that people count in: n2 comes before n10."""
    return sorted(rows, key=lambda row: re.sub(r"\d+", lambda n: n[0].zfill(64), name(row)))


def _print_lines(lines: list[list[str]], widths: list[int], titles: list[str]) -> None:
    if not lines:
        return
    terminal, colour = is_terminal(sys.stdout), _in_colour()
    columns = []
    for place, cells in enumerate(map(list, zip(*lines, strict=True))):
        last = place == len(widths) - 1
        if terminal:
            room = os.get_terminal_size().columns
            room = max(room - sum(widths[:-1]) - 2 * place, _WIDEST_CELL) if last else _WIDEST_CELL
            cells = [clipped(cell, room) for cell in cells]
        if not last:
            most = widths[place] = max(widths[place], *map(width, cells))
            cells = [cell + " " * (most - width(cell)) for cell in cells]
        columns.append(map(coloured, cells) if colour and titles[place] == "STATE" else cells)
    text = "".join("  ".join(cells).rstrip() + "\n" for cells in zip(*columns, strict=True))
    write_all(sys.stdout, text.encode(sys.stdout.encoding, "backslashreplace"))


def _in_colour() -> bool:
    return is_terminal(sys.stdout) and not os.environ.get("NO_COLOR")
