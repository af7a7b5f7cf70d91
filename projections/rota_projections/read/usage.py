"""What attempts use: sampled by heartbeats while they run, and final from the log after."""

from collections.abc import Iterable

from rota.model.queries import GetJobUsage, GetTaskUsage
from rota.model.reports import LiveUsage, Result
from rota.model.views import Usage
from rota_projections.read.attempts import attempts_of, live_in_job
from rota_projections.read.jobs import job_counters
from rota_projections.read.moment import Moment
from rota_projections.read.specs import resolve
from rota_projections.store.rows import Attempt, Tally
from rota_projections.store.tables import NEVER

_MOST_PIDS = 200_000  # in one reply


def samples(moment: Moment, attempt: Attempt) -> list[tuple[str, LiveUsage]]:
    """The latest from the attempt's own node and from those of its guests."""
    if attempt.ended or not moment.live:
        return []
    places = [(attempt.node, attempt.serial), *((g.node, g.serial) for g in attempt.guests)]
    found = ((name, moment.ledger.nodes[name].samples.get(serial)) for name, serial in places)
    return [(name, sample) for name, sample in found if sample]


def used(moment: Moment, attempt: Attempt) -> tuple[float, float, int]:
    """User time, kernel time and memory, with its guests'."""
    position, result = moment.position, attempt.result
    if result and attempt.ended <= position and not attempt.guests:
        return result.user_s, result.kernel_s, result.memory
    parts: list[LiveUsage | Result] = [sample for _, sample in samples(moment, attempt)]
    ends = [(attempt.ended, result), *((guest.ended, guest.result) for guest in attempt.guests)]
    parts += [each for ended, each in ends if each and ended <= position]
    total = summed(parts)
    return total.user_s, total.kernel_s, total.memory


def summed(parts: Iterable[LiveUsage | Result | Tally]) -> Tally:
    total = Tally()
    for part in parts:
        total.user_s += part.user_s
        total.kernel_s += part.kernel_s
        total.memory += part.memory
    return total


def live_in_task(moment: Moment, job_id: int, task: int) -> list[Attempt]:
    return list(live_in_job(moment, job_id, (task, 0), (task, NEVER)))


def sampled(moment: Moment, attempts: Iterable[Attempt]) -> Tally:
    return summed(sample for attempt in attempts for _, sample in samples(moment, attempt))


def held_nodes(moment: Moment, job_id: int) -> dict[int, int]:
    """The cores that the job holds on each node, by the node's id."""
    condition = "job = ? AND since <= ? GROUP BY node"
    rows = moment.tables.allocations.select(
        "node, cores, max(since)", condition, job_id, moment.position
    )
    return {node: cores for node, cores, _ in rows if cores}


def get_job_usage(moment: Moment, query: GetJobUsage) -> Usage:
    """The nodes are those that it holds or, if none, the most that it ever held on each."""
    row = moment.job(query.job_id)
    condition = "job = ? AND since <= ? AND cores GROUP BY node"
    held = held_nodes(moment, row.id) or dict(
        moment.tables.allocations.select("node, max(cores)", condition, row.id, moment.position)
    )
    nodes = {name: held[node.id] for name, node in moment.ledger.nodes.items() if node.id in held}
    counts, job = job_counters(moment, row), moment.ledger.jobs.get(row.id)
    totals = (counts.total_user_time, counts.total_kernel_time, counts.total_memory)
    return _usage(moment, totals, nodes, job.attempts.values() if job else ())


def get_task_usage(moment: Moment, query: GetTaskUsage) -> Usage:
    """An instance's is that of its latest attempt.

    A sweep's nodes are those of its live attempts or, if it has none, of all that it has had.
    """
    specs, task, ordinal = resolve(moment, query.task_id)
    nodes: dict[str, set[int]] = {}
    if ordinal is None:
        attempts = live_in_task(moment, specs.job.id, task)
        if not attempts:
            nodes = _sweep_cores(moment, specs.job.id, task)
        total = summed([specs.tally(task) or Tally(), sampled(moment, attempts)])
        totals = (total.user_s, total.kernel_s, total.memory)
    else:
        attempts = attempts_of(moment, specs.job.id, (task, ordinal))[-1:]
        totals = used(moment, attempts[0]) if attempts else (0, 0, 0)
    for attempt in attempts:
        for name, cores in attempt.cores_by_node().items():
            nodes.setdefault(name, set()).update(cores)
    return _usage(moment, totals, {name: len(cores) for name, cores in nodes.items()}, attempts)


def _sweep_cores(moment: Moment, job_id: int, task: int) -> dict[str, set[int]]:
    table, latest = moment.tables.sweep_cores, "job = ? AND task = ? AND since <= ? GROUP BY node"
    rows = table.select("node, data, max(since)", latest, job_id, task, moment.position)
    had = {node: table.unpack(data) for node, data, _ in rows}
    return {name: had[node.id] for name, node in moment.ledger.nodes.items() if node.id in had}


def _usage(
    moment: Moment,
    totals: tuple[float, float, int],
    nodes: dict[str, int],
    attempts: Iterable[Attempt],
) -> Usage:
    processes = listed = 0
    pids: dict[str, list[int]] = {}
    for attempt in attempts:
        for name, sample in samples(moment, attempt):
            processes += sample.processes
            listed += len(sample.pids)
            if listed <= _MOST_PIDS:
                pids.setdefault(name, []).extend(sample.pids)
    return Usage(*totals, nodes, processes, pids)
