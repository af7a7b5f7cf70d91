"""The scheduler's metrics. Gauges show committed state, and only the leader reports the cluster."""

from collections import Counter
from functools import cache, partial
from time import monotonic

from opentelemetry.metrics import Meter

from rota.engine.state import State
from rota.model.events import AttemptsDispatched, AttemptsEnded, Event
from rota.model.reports import Outcome
from rota.model.states import RUNNABLE, JobState, NodeState
from rota.telemetry.metrics import Readings, gauge, latency

_CENSUS_S = 0.5  # at least, between two of them
_CENSUS_SHARE = 0.01  # of the time at most, however long the queue is

_GAUGES = {
    "rota.scheduler.leading": ("{scheduler}", "1 while this scheduler leads"),
    "rota.queue.jobs": ("{job}", "Jobs in the queue that are not running"),
    "rota.queue.tasks": ("{task}", "Tasks of queued and running jobs that no node has yet"),
    "rota.jobs": ("{job}", "Jobs that have not ended"),
    "rota.cores": ("{core}", "The cores of all nodes"),
}
_STANDBY: dict[str, Readings] = {"rota.scheduler.leading": {"": 0}}


class Metrics:
    def __init__(self, meter: Meter) -> None:
        self._readings = _STANDBY  # replaced whole, since other threads read it
        self._census_at = 0.0
        for name, (unit, meaning) in _GAUGES.items():
            gauge(meter, name, unit, meaning, partial(self._read, name))
        self.append = latency(meter, "rota.log.append.duration", "To store and sync a record")
        self._dispatch = latency(
            meter, "rota.dispatch.duration", "From a round's start until its tasks are sent out"
        )
        self._ended = meter.create_counter(
            "rota.attempts.ended",
            "{attempt}",
            "Attempts, by the state that they left their task in",
        )

    def see_round(self, state: State, events: list[Event], took_s: float) -> None:
        ended = Counter[str]()
        for event in events:
            if isinstance(event, AttemptsEnded) and event.results[0].outcome != Outcome.RETURNED:
                ended[event.new.value] += len(event.results)
        for name, count in ended.items():
            self._ended.add(count, {"state": name})
        if any(isinstance(event, AttemptsDispatched) for event in events):
            self._dispatch.record(took_s)
        if (began := monotonic()) >= self._census_at:
            self._readings = _census(state)
            self._census_at = began + max(_CENSUS_S, (monotonic() - began) / _CENSUS_SHARE)

    def step_down(self) -> None:
        self._readings, self._census_at = _STANDBY, 0

    def _read(self, name: str) -> Readings:
        return self._readings.get(name, {})


@cache
def metrics_of(meter: Meter) -> Metrics:
    """An instrument lasts as long as its meter, through all of a process's terms as leader."""
    return Metrics(meter)


def _census(state: State) -> dict[str, Readings]:
    jobs = {each.value: 0 for each in JobState if not each.ended}
    waiting = busy = held = free = total = 0
    for job in state.jobs.values():
        if job.state in jobs:
            jobs[job.state] += 1
            busy, held = busy + job.busy_cores, held + job.cores
            if job.state in RUNNABLE:
                waiting += max(job.open - job.active, 0)
    for node in state.nodes.values():
        if node.state is not NodeState.REMOVED:
            total += node.total.cores.bit_count()
            free += node.free.cores.bit_count() if node.usable else 0
    cores = {"busy": busy, "held": held - busy, "free": free, "unavailable": total - held - free}
    return {
        "rota.scheduler.leading": {"": 1},
        "rota.queue.jobs": {"": jobs[JobState.QUEUED]},
        "rota.queue.tasks": {"": waiting},
        "rota.jobs": jobs,
        "rota.cores": cores,
    }
