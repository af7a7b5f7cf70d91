"""The fold's working memory: live jobs, all nodes, and live attempts, over the tables.

Its size follows live work. `save` puts it into the open transaction, from which a new ledger
carries on.
"""

from collections.abc import Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct, field

from rota.model.records import Mark, node_actor
from rota.model.reports import LiveUsage
from rota.model.states import Phase
from rota_projections.store.rows import (
    Attempt,
    Instance,
    JobRow,
    Load,
    Meter,
    NodeRow,
    Run,
    Settings,
    Standing,
    Tally,
    Totals,
)
from rota_projections.store.schema import Schema
from rota_projections.store.tables import NEVER, pack

T = TypeVar("T")

Topic = int | str | type | tuple[str, int]
"""What news is about: a job's id, a user, a node as an actor, a type of event, or an `end_of`."""

unpack_run = msgspec.msgpack.Decoder(Run).decode
unpack_totals = msgspec.msgpack.Decoder(Totals).decode


def end_of(job_id: int) -> Topic:
    return "end", job_id


class LiveJob(Struct, gc=False):
    row: JobRow
    runs: dict[int, list[Run]] = field(default_factory=dict)  # by task, each in order
    sweeps: dict[int, Tally] = field(default_factory=dict)  # the tasks whose instances are numbered
    attempts: dict[Instance, Attempt] = field(default_factory=dict)
    sampled: Tally = field(default_factory=Tally)  # the sum of its attempts' samples

    def count_sample(self, sample: LiveUsage, sign: int) -> None:
        total = self.sampled
        total.user_s += sign * sample.user_s
        total.kernel_s += sign * sample.kernel_s
        total.memory += sign * sample.memory


class Allocation(Struct, array_like=True, gc=False):
    cores: Sequence[int]
    load: Load
    phase: Phase


class Floor(Struct, array_like=True, gc=False):
    """Who holds what on a node."""

    row: NodeRow
    load: Load = field(default_factory=Load)
    allocations: dict[int, Allocation] = field(default_factory=dict)  # by job
    reservations: dict[int, Sequence[int]] = field(default_factory=dict)
    standings: dict[int, Standing] = field(default_factory=dict)  # by core


class LiveNode(Struct, gc=False):
    id: int
    topic: str
    floor: Floor
    attempts: dict[int, Attempt] = field(default_factory=dict)  # by serial
    seats: dict[tuple[str, int], Attempt] = field(default_factory=dict)  # those of other nodes
    guests: dict[int, Attempt] = field(default_factory=dict)  # the host of each guest's serial
    samples: dict[int, LiveUsage] = field(default_factory=dict)  # from the last heartbeat


class Ledger:
    def __init__(self, tables: Schema) -> None:
        self.tables = tables
        self.mark = Mark()
        self.position = 0  # of the record being folded, else of the last
        self.time = 0.0
        self.totals = Totals()
        self.settings = self.load("settings", Settings).get("", Settings())
        self.jobs: dict[int, LiveJob] = {}
        self.nodes: dict[str, LiveNode] = {}
        self.pings: dict[str, float] = {}
        self.export: dict[tuple[int, int], bytes] = {}  # the job file that is being read in parts

        # Since the record began.
        self.topics: set[Topic] = set()
        self.changed_jobs: dict[int, LiveJob] = {}
        self.changed_sweeps: dict[tuple[int, int], Tally] = {}
        self.changed_meters: dict[tuple[str, str], Meter] = {}
        self.endings = 0
        # Since the last save.
        self.ended_jobs: set[int] = set()
        self.meters: dict[tuple[str, str], Meter] = {}  # by user and project
        self.sweep_cores: dict[tuple[int, int, int], set[int]] = {}  # by job, task and node
        self.unsaved_floors: set[str] = set()
        self.unsaved_attempts: set[str] = set()

        if last := tables.records.first("id, hash, time, totals", "true ORDER BY id DESC"):
            self.mark = Mark(last[0], last[1])
            self.position, self.time, self.totals = last[0], last[2], unpack_totals(last[3])
            self._restore()

    def job(self, job_id: int) -> LiveJob:
        """The job, about to be changed by the current record."""
        self.topics.add(job_id)
        job = self.changed_jobs.get(job_id)
        if job is None:
            job = self.changed_jobs[job_id] = self.jobs.get(job_id) or self._recall(job_id)
        return job

    def node(self, name: str) -> LiveNode:
        """The node, about to be changed by the current record."""
        node = self.nodes[name]
        self.topics.add(node.topic)
        return node

    def add_node(self, floor: Floor) -> None:
        row = floor.row
        self.nodes[row.name] = LiveNode(row.id, node_actor(row.name), floor)

    def save(self) -> None:
        saved = self.tables.saved
        for name in self.unsaved_floors:
            saved.put(("floor", name), pack(self.nodes[name].floor))
        for name in self.unsaved_attempts:
            saved.put(("attempts", name), pack(list(self.nodes[name].attempts.values())))
        self.tables.flush()
        for job_id in self.ended_jobs:
            job = self.jobs[job_id]
            if job.row.state.ended and not job.attempts:
                del self.jobs[job_id]
        self.unsaved_floors.clear()
        self.unsaved_attempts.clear()
        self.ended_jobs.clear()
        self.meters.clear()
        self.sweep_cores.clear()

    def load(self, kind: str, value_type: type[T]) -> dict[str, T]:
        """All that was saved of one kind, by name."""
        rows = self.tables.saved.select("name, data", "kind = ?", kind)
        return {name: msgspec.msgpack.decode(data, type=value_type) for name, data in rows}

    def _restore(self) -> None:
        for floor in sorted(self.load("floor", Floor).values(), key=lambda floor: floor.row.id):
            self.add_node(floor)
        for name, attempts in self.load("attempts", list[Attempt]).items():
            for attempt in attempts:
                job = self.jobs.get(attempt.job) or self._recall(attempt.job)
                job.attempts[attempt.task, attempt.ordinal] = attempt
                self.nodes[name].attempts[attempt.serial] = attempt
                for seat in attempt.others:
                    self.nodes[seat.node].seats[name, attempt.serial] = attempt
                for guest in attempt.guests:
                    if not guest.ended:
                        self.nodes[guest.node].guests[guest.serial] = attempt

    def _recall(self, job_id: int) -> LiveJob:
        tables = self.tables
        row = tables.job_versions.at((job_id,), NEVER)
        if row is None:
            raise LookupError(f"job {job_id} was never added")
        job = self.jobs[job_id] = LiveJob(row)
        for (data,) in tables.runs.select("data", "job = ? ORDER BY task, last", job_id):
            run = unpack_run(data)
            job.runs.setdefault(run.task, []).append(run)
        latest = tables.tallies.select("task, data, max(since)", "job = ? GROUP BY task", job_id)
        job.sweeps = {task: tables.tallies.unpack(data) for task, data, _ in latest}
        return job
