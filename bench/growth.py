"""Whether a cost grows faster than its input."""

import time
from collections.abc import Callable, Iterator

from bench.measuring import Row, in_turns, running, seconds
from rota import Cluster, Job, Task
from rota.engine.leader import Leader, Now
from rota.engine.state import State
from rota.model.commands import ApproveNodes, QueueJobs
from rota.model.hardware import Hardware
from rota.model.reports import Heartbeat, Outcome, Report, Result


def huge_sweep() -> Iterator[Row]:
    with running(cores=2) as cluster:
        client = cluster.client

        def submit_and_cancel(count):
            job = client.queue_job(Job(tasks=[Task(["sleep", "60"], sweep=f"1-{count}")]))
            client.cancel_job(job)
            client.wait_for_job(job, timeout=60)

        def mean_ms(count):
            # A shepherd whose last task was brief hears a cancel late, which is every other time.
            return 1000 * seconds(lambda: [submit_and_cancel(count) for _ in range(2)]) / 2

        took = in_turns({n: lambda n=n: mean_ms(n) for n in (10, 10**7)}, turns=21)
    name = "Submit and cancel a sweep of 10,000,000"
    yield Row(name, took[10**7], "of 10", took[10], "ms", at_most=2)


def _distinct(size: int) -> list[Task]:
    return [Task(["work", str(number)], name=f"t{number}") for number in range(size)]


def _fan_in(size: int) -> list[Job]:
    last = Task(["work"], depends_on=[f"t{number}" for number in range(size)])
    return [Job(tasks=[*_distinct(size), last])]


def _chain(size: int) -> list[Job]:
    links = (Task(["work"], name=f"t{n + 1}", depends_on=[f"t{n}"]) for n in range(size))
    return [Job(tasks=[Task(["work"], name="t0"), *links])]


_INPUTS: dict[str, Callable[[int], list[Job]]] = {
    "distinct tasks": lambda size: [Job(tasks=_distinct(size))],
    "tasks that one waits for": _fan_in,
    "tasks in a chain": _chain,
    "items": lambda size: [
        Job(tasks=[Task(["work", "{item}"], items=[f"f{n}" for n in range(size)])])
    ],
    "jobs": lambda size: [Job(tasks=[task]) for task in _distinct(size)],
    "jobs of different sizes": lambda size: [
        Job(tasks=[Task(["work"], memory=f"{number + 1}KiB")]) for number in range(size)
    ],
}


def large_inputs() -> Iterator[Row]:
    """Each input is queued on a paused node, listed, canceled and requeued."""
    with running(cores=2) as cluster:
        client = cluster.client
        client.pause_node("n1")
        for name, make in _INPUTS.items():
            took = {size: _handle_s(client, make(size)) / size * 1e6 for size in (5000, 50_000)}
            yield Row(f"50,000 {name}, each", took[50_000], "of 5,000", took[5000], "µs", at_most=2)


def _handle_s(client: Cluster, jobs: list[Job]) -> float:
    def handle():
        ids = client.queue_jobs(jobs)
        sum(1 for _ in client.list_tasks(ids[0]))
        sum(1 for _ in client.list_jobs(state="queued"))
        client.cancel_jobs(ids)
        client.requeue_jobs(ids)
        client.cancel_jobs(ids)
        client.get_job(ids[-1])

    return seconds(handle)


def many_parents() -> Iterator[Row]:
    took = in_turns({size: lambda size=size: _parent_end_us(size) for size in (1000, 10_000)})
    name = "The end of one of 10,000 jobs that another waits for"
    yield Row(name, took[10_000], "of 1,000", took[1000], "µs", at_most=2)


def _parent_end_us(size: int) -> float:
    leader = Leader(State(), "bench", "admin", Now(0, 0))
    leader.heartbeat("n1", Heartbeat("boot", 0, hardware=Hardware((1,), 1 << 30)))
    leader.command("admin", ApproveNodes(["n1"]))
    child = Job(tasks=[Task("work")], after_jobs=list(range(1, size + 1)))
    leader.command("admin", QueueJobs([*[Job(tasks=[Task("work")])] * size, child]))
    leader.finish()
    start = time.process_time()
    for serial in range(1, size + 1):
        leader.report("n1", Report("boot", results=[Result(serial, Outcome.EXITED, 0)]))
        leader.finish()
    return 1e6 * (time.process_time() - start) / size
