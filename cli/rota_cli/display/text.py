"""Values as text for a terminal. Whatever users wrote is escaped, so it can only ever be read."""

import os
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TextIO

import click

ERASE_LINE = "\r\x1b[K"

_COLOURS = {
    **dict.fromkeys(("finished", "online", "healthy"), "green"),
    **dict.fromkeys(("running", "task_running"), "cyan"),
    **dict.fromkeys(("failed", "unreachable", "unhealthy"), "red"),
    **dict.fromkeys(("canceled", "canceling", "paused", "draining", "pending"), "yellow"),
}


def escaped(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def width(text: str) -> int:
    """In a terminal's columns, of which some characters take two and some none."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def clipped(text: str, columns: int) -> str:
    if width(text) <= columns:
        return text
    from rich.cells import set_cell_size

    return set_cell_size(text, max(columns - 3, 0)) + "..."


def coloured(state: str) -> str:
    colour = _COLOURS.get(state.strip())
    return click.style(state, fg=colour) if colour else state


def shown(value: object) -> str:
    """Any value on one line, in local time."""
    if isinstance(value, str):
        return escaped(value)
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    if isinstance(value, Mapping):
        return ", ".join(f"{shown(key)}={shown(entry)}" for key, entry in value.items())
    if isinstance(value, Sequence):
        return ", ".join(map(shown, value))
    return escaped(str(value))


def command_line(command: str | Sequence[str] | None) -> str:
    import shlex

    return command if isinstance(command, str) else shlex.join(command or ())


def say(message: str) -> None:
    """Tells the user something, on standard error."""
    lines = "\n".join(map(escaped, message.split("\n")))
    erase = ERASE_LINE if is_terminal(sys.stderr) else ""  # a progress bar may be there
    click.echo(f"{erase}rota: {lines}", err=True)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def write_all(stream: TextIO, data: bytes) -> None:
    """Writes bytes to standard output or error, which take only a part when unbuffered."""
    rest = memoryview(data)
    while rest:
        rest = rest[stream.buffer.write(rest) or 0 :]
    stream.buffer.flush()
