"""Every table. History is only ever added to, and no question about the present walks through it.

An instance is at any position in exactly one of: a run, a live attempt, or an ended attempt.
Live attempts change too often to be rows, so they stay in memory, and become rows as they end.
"""

import sqlite3

from rota.model.parameters import Parameters
from rota.model.specs import Job, Task
from rota.model.states import Role
from rota_projections.store.rows import JobRow, Load, NodeRow, Standing, Tally
from rota_projections.store.tables import Table, Versions

VERSION = 4
"""Raise it whenever a table, a row or the fold changes. A file of another version is rebuilt."""

ITEMS_PER_ROW = 64
EVENTS_PER_ROW = 256
PART_BITS = 20
"""Rows that share a position or a sequence have that in the high bits of their id."""


class Schema:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.records = Table(db, "records", "id", "hash, time, totals")
        self.history = Table(db, "history", "id", "data")
        self.mentions = Table(db, "mentions", "topic, history")
        self.parameters = Versions[Parameters](db, "parameters", "cluster", Parameters)
        self.variables = Versions[str | None](db, "variables", "name", str | None, wide=True)
        self.roles = Versions[Role | None](db, "roles", "name", Role | None)

        self.jobs = Table(
            db,
            "jobs",
            "id",
            "state, owner, project, changed, created",
            indexes=("state", "owner, state", "project, state", "changed, created"),
        )
        self.job_versions = Versions[JobRow](db, "job_versions", "job", JobRow)
        self.terms = Versions[Job](db, "terms", "job", Job, wide=True)
        self.specs = Versions[Task](db, "specs", "job, task", Task, wide=True)
        self.items = Table(db, "items", "job, task, part", "data", wide=True)
        self.tallies = Versions[Tally](db, "tallies", "job, task", Tally)
        # All that a sweep's ended attempts had on a node.
        self.sweep_cores = Versions[set[int]](db, "sweep_cores", "job, task, node", set[int])

        self.runs = Table(db, "runs", "job, state, task, last", "since, changed, data")
        self.former_runs = Table(
            db, "former_runs", "job, until, task, last", "state, since, changed, data"
        )
        # The attempt that an ended instance ended with, and every other attempt that has ended.
        self.attempts = Table(db, "attempts", "job, state, task, ordinal", "ended, node, data")
        self.former_attempts = Table(
            db,
            "former_attempts",
            "job, task, ordinal, ended, dispatched",
            "state, node, until, data",
        )
        # `earliest` is the first of the dispatches, `lowest` the first of the ordinals. An attempt
        # over several nodes also has an `echo` for each of the others.
        self.endings = Table(
            db,
            "endings",
            "job, position, number",
            "node, echo, earliest, cores, task, lowest, data",
            indexes=("node, position, earliest, cores",),
        )

        self.node_versions = Versions[NodeRow](db, "node_versions", "node", NodeRow)
        self.loads = Versions[Load](db, "loads", "node", Load)
        self.standings = Versions[Standing](db, "standings", "node, core", Standing)
        self.allocations = Table(db, "allocations", "job, node, since", "cores")

        self.accounts = Table(db, "accounts", "owner, project", "since")
        self.meters = Table(db, "meters", "owner, project, since", "memory, wait, data")

        self.outputs = Table(
            db,
            "outputs",
            "id",
            "job, task, ordinal, node, serial, stream, attempt, size, ended, locator, tail",
            indexes=("job",),
            unique="job, task, ordinal, node, serial, stream",
        )
        # What is in memory alone between commits.
        self.saved = Table(db, "saved", "kind, name", "data", wide=True)
        self._tables: list[Table] = list(vars(self).values())

    def flush(self) -> None:
        for table in self._tables:
            table.flush()
