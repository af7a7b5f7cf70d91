from datetime import UTC, datetime

import pytest

from rota.model import events as e
from rota.model import limits
from rota.model import queries as q
from rota.model.errors import Invalid
from rota.model.specs import Task
from tests.formats.story import live
from tests.projections.rig import EPOCH, dispatched, finished, queued, ran, running


def time(position):
    return datetime.fromtimestamp(EPOCH + position, UTC)


def test_the_history_of_a_job_reads_as_a_story(rig):
    rig.log(
        *queued(1, Task("false", sweep="7-8"), name="demo"), actor="alice", request="queue_jobs"
    )
    rig.log(*queued(2, Task("true")), *running(1), *ran(1, 1, new="failed"), *finished(1, "failed"))

    events = rig.history(q.Events(job_id=1, limit=1))

    assert [event.summary for event in events] == [
        "alice submitted job 1 (demo)",
        "job 1 got 2 tasks",
        "job 1 holds 4 cores on n1",
        "job 1 started",
        "task 1.1.7 went to n1",
        "task 1.1.7 started on n1",
        "task 1.1.7 failed on n1 (exit code 1)",
        "job 1 left n1",
        "job 1 failed",
    ]
    first = events[0]
    assert (first.position, first.time, first.type) == (2, time(2), "job_added")
    assert (first.actor, first.request, first.data["owner"]) == ("alice", "queue_jobs", "alice")


def test_events_are_picked_by_task_node_user_type_and_time(rig):
    rig.log(*queued(1, Task("true", sweep="1-9")), actor="alice")
    rig.log(*running(1), dispatched(1, 1, 1, count=2))
    rig.log(e.AllocationChanged(1, "n2", [0]), dispatched(1, 1, 3, node="n2"))
    rig.log(e.VariableSet("A", "b"), actor="root")

    def found(**filters):
        return [(event.position, event.type) for event in rig.history(q.Events(**filters))]

    assert found(task_id="1.1.2") == [(2, "tasks_added"), (3, "attempts_dispatched")]
    assert found(node="n2", after=1) == [(4, "allocation_changed"), (4, "attempts_dispatched")]
    assert found(user="root") == found(since=time(5)) == [(5, "variable_set")]
    assert found(types=["job_moved", "variable_set"]) == [(3, "job_moved"), (5, "variable_set")]
    assert {position for position, _ in found(since=time(2), until=time(3))} == {2, 3}
    with pytest.raises(Invalid, match="did you mean 'job_moved'"):
        found(types=["job_move"])


def test_the_history_of_a_node_or_a_job_has_every_type_of_event_that_names_it(bare_rig):
    rig = bare_rig
    rig.log(e.KeyAdded("UKEY", node="n1"))
    for change in (change for record in live().records for change in record.changes):
        for event in change.events:  # alone in its record, where no other can get it indexed
            rig.log(event)
    rig.start()
    everything = rig.history(q.Events(), "admin")

    for field, option in (("node", "node"), ("job", "job_id")):
        for name in {event.data.get(field) for event in everything} - {None}:
            found = rig.history(q.Events(**{option: name}), "admin")
            assert [x for x in everything if x.data.get(field) == name and x not in found] == []


def test_following_waits_for_the_next_match(rig):
    follow = rig.begin(rig.asking(q.Events(rig.position, job_id=2, wait_s=30)))
    rig.log(*queued(1, Task("true")))

    position = rig.log(*queued(2, Task("true")))

    assert [event.position for event in follow.result().rows] == [position, position]


def test_a_record_too_large_for_a_page_is_read_without_gap_or_repeat(rig):
    jobs = range(1, limits.PAGE_ROWS // 2 + 200)
    rig.log(*(event for job in jobs for event in queued(job, Task("true"))))
    rig.log(e.JobsForgotten([7]))

    events = rig.history(q.Events(after=1))

    assert [event.data["job"] for event in events[:-1]] == [job for job in jobs for _ in "12"]
    assert len(rig.history(q.Events(job_id=7))) == 3


def test_an_event_with_many_items_is_abridged_and_says_how_many(rig):
    rig.log(*queued(1, Task(["cat", "{item}"], items=[f"{n:020}" for n in range(200_000)])))

    (event,) = rig.history(q.Events(types=["tasks_added"]))

    assert (event.data["instance_count"], len(event.data["tasks"][0]["items"])) == (200_000, 10)
    assert rig.ask(q.GetTask("1.1.200000")).item == f"{199_999:020}"
