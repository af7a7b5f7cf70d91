"""How jobs, tasks, users and nodes are named."""

import re
from typing import Annotated, NamedTuple

from msgspec import Meta

from rota.model.errors import Invalid, quoted

JobId = Annotated[int, Meta(ge=1, le=1 << 53)]
Position = Annotated[int, Meta(ge=0, le=1 << 53)]

NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_-]{0,62}$(?!\n)"

_NAME = re.compile(NAME_PATTERN)
_TASK_ID = re.compile(r"(\d{1,15})\.(\d{1,15})(?:\.(\d{1,16}))?", re.ASCII)


class TaskId(NamedTuple):
    """Task `12.3`, or its sweep instance `12.3.500`."""

    job: int
    task: int
    instance: int | None = None  # the index

    def __str__(self) -> str:
        task = f"{self.job}.{self.task}"
        return task if self.instance is None else f"{task}.{self.instance}"

    @classmethod
    def parse(cls, text: str) -> "TaskId":
        match = _TASK_ID.fullmatch(text.strip())
        if not match:
            raise Invalid(f"{quoted(text)} is not a task id; write it like 12.3 or 12.3.500")
        return cls(int(match[1]), int(match[2]), int(match[3]) if match[3] else None)


def check_name(name: str) -> str:
    """Users, nodes, groups and resources have plain names, since some become part of a subject."""
    if not _NAME.fullmatch(name):
        raise Invalid(f"{quoted(name)} is not a name; use up to 63 letters, digits, '-' and '_'")
    return name
