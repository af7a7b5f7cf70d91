"""What a user sees while a job goes on: a bar on a terminal, and why the job waits if it does."""

import os
import sys
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Self

import click

from rota.model.errors import Conflict, Forbidden
from rota.model.units import format_duration
from rota.model.views import JobView
from rota_cli.display.summaries import ended_tasks, live_tasks, why_text
from rota_cli.display.text import ERASE_LINE, clipped, escaped, is_terminal, say, width

if TYPE_CHECKING:
    from rota.client.cluster import Cluster

_PATIENCE_S = 3.0
_REMINDER_S = 60.0
_SHOW_AFTER_S = 0.2
_BAR_COLUMNS = 30


class Progress:
    """As a context, it leaves no bar behind. The bar is one line, so erasing it is one write."""

    def __init__(self, cluster: "Cluster") -> None:
        self._cluster = cluster
        self._on_terminal = is_terminal(sys.stderr)
        self.tick_s = 0.2 if self._on_terminal else 1.0
        self._start = monotonic()
        self._drawn = False
        self._first: tuple[float, int] | None = None  # when it was first seen running, and how far
        self._standing: object = None
        self._explain_at = 0.0
        self._told = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.make_way()

    def make_way(self) -> None:
        if self._drawn:
            self._drawn = False
            click.echo(ERASE_LINE, err=True, nl=False)

    def update(self, job: JobView, line_is_free: bool = True) -> None:
        if job.state.ended or not line_is_free:
            return
        now = monotonic()
        self._explain(job, now)
        worth_a_bar = job.counters.task_count > 1 or job.progress or job.progress_message
        if self._on_terminal and worth_a_bar and now - self._start >= _SHOW_AFTER_S:
            click.echo(f"\r{self._bar(job, now)}\x1b[K", err=True, nl=False)
            self._drawn = True

    def _explain(self, job: JobView, now: float) -> None:
        standing = job.state, job.wait, ended_tasks(job.counters)
        if standing != self._standing or live_tasks(job.counters):
            self._standing, self._explain_at = standing, now + _PATIENCE_S
        elif now >= self._explain_at:
            self._explain_at = now + _REMINDER_S
            with suppress(Conflict, Forbidden):
                why = self._cluster.explain_job(job.id)
                if why.reason != self._told:
                    self._told = why.reason
                    say(why_text(job.id, why))

    def _bar(self, job: JobView, now: float) -> str:
        counters = job.counters
        ended = ended_tasks(counters)
        facts = [f"{job.progress}%", f"{ended:,}/{counters.task_count:,}"]
        running = counters.running_task_count
        facts.append(f"{running:,} running" if job.start_time else job.state)
        if counters.failed_task_count:
            facts.append(f"{counters.failed_task_count:,} failed")
        if job.start_time:
            since, before = self._first = self._first or (now, ended)
            if ended > before and now - since > 1:
                left_s = (counters.task_count - ended) * (now - since) / (ended - before)
                facts.append(f"{format_duration(max(round(left_s), 1))} left")
        facts.append(escaped(job.progress_message))
        room = (os.get_terminal_size(2).columns or 80) - 1
        label, text = f"job {job.id} ", " " + "  ".join(facts).rstrip()
        length = max(min(_BAR_COLUMNS, room - len(label) - width(text)), room // 5)
        filled = length * job.progress // 100
        full, empty = "█░" if sys.stderr.encoding == "utf-8" else "#-"
        return clipped(label + full * filled + empty * (length - filled) + text, room)
