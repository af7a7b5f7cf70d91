"""Turns a command line into a checked job or tasks.

With `--file`, an option replaces the file's value, for the job or for each of its tasks.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click
from msgspec.structs import replace

from rota.model import checks, limits, placeholders
from rota.model.errors import Invalid
from rota.model.specs import Job, Task, TaskKind
from rota_cli.display.text import say
from rota_cli.job_options import (
    JOB_OPTIONS,
    JOINING_OPTIONS,
    TASK_OPTIONS,
    Option,
    chosen,
    command_of,
)

T = TypeVar("T")
Spec = TypeVar("Spec", Job, Task)

_ANY_KIND = ("cwd", "env", "secrets")  # the only options that reach prepare and release tasks
_SWEEPING = {"sweep", "items"}


def build_job(given: Mapping[str, Any], may_be_empty: bool = False) -> Job:
    """The checked job that a command's arguments describe."""
    terms = chosen(JOB_OPTIONS, given)
    keys = _task_keys(TASK_OPTIONS, given)
    if (file := given["file"]) is not None:
        from rota import jobfile

        job = _load(file, jobfile.load_job, jobfile.parse_job)
    elif given["command"]:
        name = terms.get("name", "")
        is_pattern = _SWEEPING & keys.keys() and placeholders.used(name)
        task = Task(command_of(given["command"]), name if is_pattern else "")
        job = Job(_program(given["command"]), [task])
    elif may_be_empty or terms.get("run_until_canceled"):
        job = Job()
    else:
        raise click.UsageError("give a command after --, or a job file with --file")
    if file is not None and not terms and not keys:
        return job
    job = _overridden(job, terms)
    _anchor_cwd(keys, lambda: job)
    job = replace(job, tasks=_applied(keys, job.tasks))
    with _naming_options(terms, keys, TASK_OPTIONS):
        checks.check_job(job)
    return job


def build_tasks(given: Mapping[str, Any], fetch_job: Callable[[], Job]) -> list[Task]:
    """The checked tasks that a command's arguments describe, to join a job."""
    keys = _task_keys(JOINING_OPTIONS, given)
    if given["file"] is not None:
        from rota import jobfile

        tasks: Sequence[Task] = _load(given["file"], jobfile.load_tasks, jobfile.parse_tasks)
    elif given["command"]:
        tasks = [Task(command_of(given["command"]))]
    else:
        raise click.UsageError("give a command after --, or a file of tasks with --file")
    _anchor_cwd(keys, fetch_job)
    tasks = _applied(keys, tasks)
    with _naming_options({}, keys, JOINING_OPTIONS):
        checks.check_each_task(Job(), tasks)
    return list(tasks)


def _task_keys(options: Sequence[Option], given: Mapping[str, Any]) -> dict[str, Any]:
    keys = chosen(options, given)
    if given["file"] is not None and (given["command"] or _SWEEPING & keys.keys()):
        raise click.UsageError("--file has the tasks, so it takes no command, --sweep or --each")
    if keys.get("stdin") == "-":
        raise click.UsageError("--stdin names a file on the node; it cannot be this command's own")
    if "*" in keys.get("resources", {}).values():
        raise Invalid("give a count", ("--resource",))
    if "items" in keys:
        from rota.jobfile import parse_items
        from rota.jobfile.text import read_file

        source = keys["items"]
        if source == "-":
            keys["items"] = parse_items(_standard_input(), "standard input", say)
        else:
            keys["items"] = parse_items(read_file(source), source, say)
    return keys


def _anchor_cwd(keys: dict[str, Any], job: Callable[[], Job]) -> None:
    """A relative `--cwd` starts in the job's scratch folder if it has one, and else here."""
    if (cwd := keys.get("cwd")) and not os.path.isabs(cwd) and not job().has_scratch:
        keys["cwd"] = os.path.join(os.getcwd(), cwd)


def _load(file: str, load: Callable[..., T], parse: Callable[..., T]) -> T:
    if file == "-":
        return parse(_standard_input(), origin="standard input", warn=say)
    return load(file, say)


def _standard_input() -> bytes:
    return sys.stdin.buffer.read(limits.COMMAND_BYTES + 1)


def _program(command: Sequence[str]) -> str:
    """Everyone sees a job's name, so it takes nothing from the command but the program's name."""
    match = re.match(r"[\w./+-]*?([\w.+-]{1,64})(?:\s|$)", command[0].strip()[:4096])
    return match[1] if match else ""


def _applied(keys: Mapping[str, Any], tasks: Sequence[Task]) -> Sequence[Task]:
    if not keys:
        return tasks
    working = (TaskKind.BASIC, TaskKind.SERVICE)
    if not tasks:
        raise click.UsageError("the job has no tasks for these options to apply to")
    if not any(task.kind in working for task in tasks):
        return [_overridden(task, keys) for task in tasks]
    shared = {key: keys[key] for key in _ANY_KIND if key in keys}
    return [_overridden(task, keys if task.kind in working else shared) for task in tasks]


def _overridden(spec: Spec, keys: Mapping[str, Any]) -> Spec:
    merged = {
        key: {**getattr(spec, key), **value} if isinstance(value, dict) else value
        for key, value in keys.items()
    }
    return replace(spec, **merged)


@contextmanager
def _naming_options(
    terms: Mapping[str, Any], keys: Mapping[str, Any], task_options: Sequence[Option]
) -> Iterator[None]:
    """An error in a key that an option set names that option."""
    try:
        yield
    except Invalid as error:
        of_task = error.path[:1] == ("tasks",)
        key = next(iter(error.path[2:] if of_task else error.path), None)
        options, given = (task_options, keys) if of_task else (JOB_OPTIONS, terms)
        for option in options:
            if option.key == key and key in given:
                raise type(error)(error.problem, (option.flag,)) from None
        if key == "command":
            raise type(error)(error.problem) from None
        raise
