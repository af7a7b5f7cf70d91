from datetime import UTC, datetime

import pytest

from rota.model import events as e
from rota.model.errors import Forbidden, Invalid, NotFound
from rota.model.queries import ListUsage
from rota.model.records import SCHEDULER, Change
from rota.model.specs import Job, Task
from tests.engine.chance import play
from tests.projections.rig import dispatched, ended, finished, founding, queued, running, started

HOUR = 3600


def time(day, hour=0):
    return datetime(2020, 3, day, hour, tzinfo=UTC)


@pytest.fixture
def spring(bare_heads):
    """Alice holds 4 cores from 22:00 on the 28th to 02:00 on the 30th. Bob waits, then runs 1 h."""

    def log(moment, *events):
        bare_heads.append([Change(SCHEDULER, events)], moment.timestamp())

    log(time(28, 20), *founding(), *queued(1, Task("a"), project="ice"))
    log(time(28, 22), *running(1), dispatched(1, 1), started(1, 1))
    log(time(29, 23), *queued(2, Task("b"), owner="bob", project="ice"))
    usage = {"run_s": 28 * HOUR, "user_s": 20 * HOUR, "kernel_s": HOUR, "memory": 900}
    log(time(30, 2), ended(1, 1, **usage), *finished(1))
    log(time(30, 2), *running(2, cores=[0]), dispatched(2, 2), started(2, 2))
    log(time(30, 3), ended(2, 2, run_s=HOUR, user_s=HOUR, memory=50), *finished(2))
    bare_heads.log_at = log
    bare_heads.start_head("a")
    return bare_heads


def test_usage_is_told_by_user_and_project(spring):
    alice, bob = spring.client("audrey").list_usage()
    (ice,) = spring.client().list_usage("project")

    assert (alice.user, alice.project, alice.core_hours, alice.cpu_hours) == (
        "alice",
        "ice",
        112,
        21,
    )
    assert (alice.cpu_efficiency, alice.peak_memory, alice.max_wait) == (0.75, 900, 2 * HOUR)
    assert (bob.user, bob.jobs, bob.attempts, bob.core_hours) == ("bob", 1, 1, 1)
    assert (ice.user, ice.core_hours, ice.peak_memory) == (None, 113, 900)
    assert (ice.mean_wait, ice.max_wait) == (2.5 * HOUR, 3 * HOUR)


def test_core_hours_fall_into_the_days_of_a_zone_also_when_its_clocks_change(spring):
    def days(**options):
        return [
            row.core_hours for row in spring.client().list_usage("day", user="alice", **options)
        ]

    assert days() == [8, 96, 8]
    assert days(zone="Europe/Paris") == [4, 92, 16]
    assert days(since=time(29, 6), until=time(29, 7)) == [4]


def test_a_running_job_counts_so_far_and_moves_with_its_project(spring):
    spring.log_at(time(31), *queued(3, Task("c"), project="old"), *running(3))
    spring.log_at(time(31, 1), e.JobModified(3, Job(project="new")))

    rows = spring.client().list_usage("project", since=time(31), until=time(31, 3))

    assert [(row.project, row.core_hours) for row in rows] == [("new", 8), ("old", 4)]


def test_users_see_only_their_own_usage(spring):
    assert [row.core_hours for row in spring.client("bob").list_usage("project")] == [1]
    with pytest.raises(Forbidden):
        list(spring.client("bob").list_usage(user="alice"))


def test_a_mistyped_user_is_refused_and_an_idle_one_has_no_usage(heads):
    assert list(heads.client().list_usage(user="audrey")) == []
    with pytest.raises(NotFound, match="no user audry; did you mean 'audrey'"):
        list(heads.client().list_usage(user="audry"))


@pytest.mark.parametrize(
    "options", [{"by": ["day", "week"]}, {"by": "node"}, {"zone": "../x"}, {"zone": "Mars/Base"}]
)
def test_a_report_that_makes_no_sense_is_refused(heads, options):
    with pytest.raises(Invalid):
        list(heads.client().list_usage(**options))


def test_the_days_of_any_history_add_up_to_the_whole_across_pages(bare_heads):
    for number, record in enumerate(play(1, steps=100).records):
        bare_heads.append(record.changes, time(1).timestamp() + number * 5 * HOUR)
    bare_heads.start_head("a")
    at = bare_heads.position

    (whole,) = bare_heads.rows(ListUsage((), at=at), "admin")
    days = bare_heads.rows(ListUsage(("day", "user"), at=at, limit=3), "admin")

    assert whole.core_hours > 0
    for figure in ("core_hours", "cpu_hours", "jobs", "attempts"):
        assert sum(getattr(day, figure) for day in days) == pytest.approx(getattr(whole, figure))
    assert max(day.max_wait or 0 for day in days) == whole.max_wait
