"""What placing costs the engine, and how good its schedules are."""

import gc
import os
import random
import time
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from pathlib import Path

from bench.measuring import Row, in_turns
from rota.engine.leader import Leader, Now
from rota.engine.state import State
from rota.model.commands import ApproveNodes, QueueJobs
from rota.model.events import AttemptsDispatched
from rota.model.hardware import Hardware
from rota.model.parameters import Policy
from rota.model.reports import Heartbeat, Outcome, Report, Result
from rota.model.specs import Job, Task
from rota.simulate import read_trace, simulate

STEPS = 2000
FEW_SIZES = (None, "4GiB", "24GiB")
ANY_SIZE = [f"{size}MiB" for size in range(100, 24_000)]


class BusyCluster:
    """Twenty users' jobs of mixed widths, memory and limits. Each start brings a new job."""

    def __init__(self, nodes: int, queued: int, memories: Sequence = FEW_SIZES) -> None:
        self._memories = memories
        self._rng, self._clock = random.Random(1), 0.0
        self._ends: list[tuple[float, str, int]] = []
        self._leader = leader = Leader(State(), "bench", "admin", Now(0, 0))
        names = [f"n{number}" for number in range(nodes)]
        for name in names:
            leader.heartbeat(name, Heartbeat("boot", 0, hardware=Hardware((8, 8), 64 << 30)))
        leader.command("admin", ApproveNodes(names))
        self._owed = queued
        while self._owed:
            self._refill()

    def _refill(self) -> None:
        for _ in range(self._owed):
            choose = self._rng.choice
            keys = {"cores": choose([1, 1, 2, 4, 8, 16]), "memory": choose(self._memories)}
            job = Job(tasks=[Task("work", time=f"{self._rng.randint(1, 600)}m", **keys)])
            self._leader.command(f"user{self._rng.randrange(20)}", QueueJobs([job]))
        self._owed = 0
        self._finish_round()

    def _finish_round(self) -> None:
        jobs = self._leader.state.jobs
        for change in self._leader.finish().changes:
            for event in change.events:
                if isinstance(event, AttemptsDispatched):
                    run_s = jobs[event.job].tasks[1].spec.time_s * self._rng.random()
                    heappush(
                        self._ends, (self._clock + run_s, event.node, event.attempts[0].serial)
                    )
                    self._owed += 1
        list(self._leader.orders(0))

    def microseconds_per_end(self) -> float:
        spent_s, leader = 0.0, self._leader
        for _ in range(STEPS):
            self._clock, node, serial = heappop(self._ends)
            leader.begin(Now(self._clock, self._clock))
            leader.liveness.restart_clocks()  # in place of heartbeats
            self._finish_round()  # for timers, which are no cost of this task
            start = time.process_time()
            leader.report(node, Report("boot", results=[Result(serial, Outcome.EXITED, 0)]))
            self._finish_round()
            spent_s += time.process_time() - start
            self._refill()
        return 1e6 * spent_s / STEPS


def cost_of_one_end() -> Iterator[Row]:
    gc.set_threshold(100_000, 20, 100)  # as in the scheduler
    small, large = BusyCluster(50, 100), BusyCluster(5000, 100_000)
    took = in_turns({"small": small.microseconds_per_end, "large": large.microseconds_per_end})
    name = "One task's end: 100,000 jobs, 5,000 nodes"
    yield Row(name, took["large"], "100 jobs, 50 nodes", took["small"], "µs", at_most=3)
    small, large = BusyCluster(50, 1000, ANY_SIZE), BusyCluster(50, 30_000, ANY_SIZE)
    took = in_turns({"small": small.microseconds_per_end, "large": large.microseconds_per_end}, 1)
    name = "The same, 30,000 jobs of any memory size"
    yield Row(name, took["large"], "1,000 jobs", took["small"], "µs", at_most=2)


def schedules() -> Iterator[Row]:
    """BENCH_TRACE is the path of KTH-SP2, from the Parallel Workloads Archive."""
    if "BENCH_TRACE" not in os.environ:
        return
    trace = read_trace(Path(os.environ["BENCH_TRACE"]))
    easy = simulate(trace, 100, Policy.EASY)
    start = time.process_time()
    fair = simulate(trace, 100)
    took_s = time.process_time() - start
    name = "Mean bounded slowdown"
    yield Row(f"{name}, `easy`", easy.mean_bounded_slowdown, "published", 92.58, "", None, 1.02)
    yield Row(
        name, fair.mean_bounded_slowdown, "`easy`", easy.mean_bounded_slowdown, "", None, 0.497
    )
    yield Row("Mean wait", fair.mean_wait, "`easy`", easy.mean_wait, "s", at_most=1)
    yield Row("Longest wait", fair.max_wait, "allowed", 340_000, "s", at_most=1)
    yield Row("The replay", took_s, "allowed", 30, "s", at_most=1)
