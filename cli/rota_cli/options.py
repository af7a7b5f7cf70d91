"""The arguments and options that many commands share, and how their text becomes values."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, time, timedelta
from typing import Any, TypeVar

import click

from rota.model.errors import Invalid, quoted, suggestion
from rota.model.ids import TaskId
from rota.model.units import parse_duration

F = TypeVar("F", bound=Callable[..., Any])


class Verbs(click.Group):
    """A group that suggests the nearest verb, and lists its verbs in the order of their source."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        known = self.list_commands(ctx)
        if args[0] not in known and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"there is no command {quoted(args[0])}{suggestion(args[0], known)}")
        return super().resolve_command(ctx, args)


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """A value read by a function that raises `Invalid`."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except Invalid as error:
            self.fail(str(error), param, ctx)


def _job_id(text: str) -> int:
    if re.fullmatch(r"[1-9]\d{0,14}", text.strip(), re.ASCII):
        return int(text)
    task = re.fullmatch(r"(\d{1,15})\.[\d.]+", text)
    hint = f"it names a task of job {task[1]}" if task else "it is a number"
    raise Invalid(f"{quoted(text)} is not a job id; {hint}")


def _time(text: str, ahead: bool) -> datetime:
    """A date and time, the nearest such time of day, or a duration from now. Zones are optional."""
    now = datetime.now()
    sign = 1 if ahead else -1
    try:
        if re.match(r"\d{4}-\d\d-\d\d", text):
            return datetime.fromisoformat(text).astimezone()
        if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", text):
            today = datetime.combine(now, time.fromisoformat(text.zfill(text.count(":") * 3 + 2)))
            return (today + timedelta(days=sign * ((today > now) != ahead))).astimezone()
        seconds = parse_duration(text if ahead else text.removesuffix("ago"))
    except (ValueError, OverflowError):
        forms = f"2030-01-31T18:00, 18:00 or {'2h' if ahead else '10m ago'}"
        raise Invalid(f"{quoted(text)} is not a time; write it like {forms}") from None
    return now.astimezone() + timedelta(seconds=sign * seconds)


def _moment(text: str) -> int | datetime:
    return int(text) if re.fullmatch(r"\d{1,15}", text, re.ASCII) else _time(text, ahead=False)


def words(values: Iterable[str]) -> list[str]:
    """The entries of an option that may be repeated, and may hold commas."""
    return [word.strip() for value in values for word in value.split(",") if word.strip()]


def known_words(values: Iterable[str], known: Sequence[str], what: str) -> list[str]:
    """`words` in lower case, of which each must be known."""
    chosen = words(value.lower() for value in values)
    for word in chosen:
        if word not in known:
            hint = suggestion(word, known) or f"; use {', '.join(known)}"
            raise click.BadParameter(f"{quoted(word)} is not {what}{hint}")
    return chosen


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise Invalid(f"write {quoted(text)} as NAME=VALUE")
    return name, value


JOB = Parsed("job", _job_id)
TASK = Parsed("task", lambda text: str(TaskId.parse(text)))
SECONDS = Parsed("duration", parse_duration)
PAST = Parsed("time", lambda text: _time(text, ahead=False))
FUTURE = Parsed("time", lambda text: _time(text, ahead=True))
MOMENT = Parsed("position|time", _moment)
POSITION = click.IntRange(0, 1 << 53)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
at_option = click.option(
    "--at",
    type=MOMENT,
    help="As it was then: a position, 02:14, 10m ago or 2030-01-31T18:00.",
)
since_option = click.option(
    "--since", type=POSITION, metavar="POSITION", help="Only what changed after this position."
)
reason_option = click.option("--reason", default="", help="Why, for the record.")


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


reading = together(json_option, at_option)
requeuing = together(
    click.option("--memory", metavar="SIZE", help="The memory of what reruns."),
    click.option("--time", metavar="DURATION", help="The time limit of what reruns."),
    click.option("--force", is_flag=True, help="Rerun even what is not rerunnable."),
)


def state_option(states: Iterable[str]) -> Callable[[F], F]:
    known = list(map(str, states))
    return click.option(
        "--state",
        multiple=True,
        metavar="STATE,...",
        callback=lambda _, __, values: known_words(values, known, "a state"),
        shell_complete=lambda _, __, start: [state for state in known if state.startswith(start)],
        help="Only those in these states.",
    )
