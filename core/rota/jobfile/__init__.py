"""Job files in TOML, JSON and HPC Pack's XML, and lists of items.

Every format is read into a `Document`, so all share one set of keys, checks and messages. What is
returned has passed `rota.model.checks`. Anything else raises `Invalid`, naming the place.
"""

import re
import warnings
from collections.abc import Callable
from pathlib import Path

import msgspec

from rota.client.arguments import conformed
from rota.jobfile import items, native
from rota.jobfile.document import Document
from rota.jobfile.text import FileError, decode, naming, read_file
from rota.model.checks import check_each_task, check_job
from rota.model.errors import Invalid, quoted
from rota.model.specs import Job, Task

__all__ = [
    "FORMATS",
    "format_job",
    "format_task",
    "load_job",
    "load_tasks",
    "parse_items",
    "parse_job",
    "parse_tasks",
]

FORMATS = ("toml", "json", "xml")
Warn = Callable[[str], None]


def _python_warning(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def load_job(source: str | Path, warn: Warn = _python_warning) -> Job:
    """The job in a file. Its suffix tells the format, or failing that its content does."""
    return parse_job(read_file(source), _format_of(source), origin=str(source), warn=warn)


def load_tasks(source: str | Path, warn: Warn = _python_warning) -> list[Task]:
    """The tasks in a file that holds one task, or nothing but tasks."""
    return parse_tasks(read_file(source), _format_of(source), origin=str(source), warn=warn)


def parse_job(
    data: bytes | str, format: str | None = None, *, origin: str = "", warn: Warn = _python_warning
) -> Job:
    """The job that `data` describes. `origin` is what messages call the file."""
    with naming(origin, warn) as report:
        document = _read(data, format)
        with document.locating():
            job = document.to_job()
            check_job(job)
            document.confirm(job)
        report(document.warnings)
    return job


def parse_tasks(
    data: bytes | str, format: str | None = None, *, origin: str = "", warn: Warn = _python_warning
) -> list[Task]:
    """Tasks to add to a job. Their dependencies are checked when they join it."""
    with naming(origin, warn) as report:
        document = _read(data, format).as_tasks()
        with document.locating():
            job = document.to_job()
            if key := next((key for key in document.values if key != "tasks"), None):
                raise Invalid("this belongs to a job, and only tasks can be added to one", (key,))
            if not job.tasks:
                raise Invalid("the file has no tasks")
            check_each_task(job, job.tasks)
            document.confirm(job)
        report(document.warnings)
    return list(job.tasks)


def parse_items(data: bytes, origin: str = "", warn: Warn = _python_warning) -> list[str]:
    """An `--each` list: one item a line, exactly as written. Blank lines are skipped."""
    with naming(origin, warn) as report:
        text = decode(data)
        found = items.read(text)
        report(items.doubts(text, found))
    return found


def format_job(job: Job, format: str) -> str:
    """A job file that reads back as `job`."""
    return _write(conformed([job], Job)[0], format)


def format_task(task: Task, format: str) -> str:
    """A task file that reads back as `task`."""
    return _write(conformed([task], Task)[0], format)


def _read(data: bytes | str, format: str | None) -> Document:
    text = decode(data)
    if not text or text.isspace():
        raise FileError("the file is empty")
    format = _known(format) if format else _guess_format(text)
    if format == "xml":
        from rota.jobfile.hpcpack import read_xml

        return read_xml(text)
    return native.read_toml(text) if format == "toml" else native.read_json(text)


def _write(spec: Job | Task, format: str) -> str:
    format = _known(format)
    if format == "xml":
        from rota.jobfile.hpcpack import write_xml

        return write_xml(spec)
    values = msgspec.to_builtins(spec)
    return native.write_toml(values) if format == "toml" else native.write_json(values)


def _known(format: str) -> str:
    if format.lower() not in FORMATS:
        raise Invalid(f"{quoted(format)} is not a format; use toml, json or xml")
    return format.lower()


def _format_of(source: str | Path) -> str | None:
    suffix = Path(source).suffix.lower().removeprefix(".")
    return suffix if suffix in FORMATS else None


def _guess_format(text: str) -> str:
    """No TOML file starts with `<`, `{` or `[{`."""
    if re.match(r"\s*<", text):
        return "xml"
    return "json" if re.match(r"\s*(\[\s*)?\{", text) else "toml"
