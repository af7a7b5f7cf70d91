"""Attempts. Each lives in memory, and is written once, when it ends, with all of its positions.

These loops run for every task, and are flat on purpose: a call costs a tenth of what one may take.
"""

from rota.model.events import (
    AttemptExited,
    AttemptsDispatched,
    AttemptsEnded,
    AttemptsMoved,
    AttemptsStarted,
    GuestEnded,
    GuestStarted,
)
from rota.model.reports import Outcome, Result
from rota.model.spans import runs_of
from rota.model.states import TaskState
from rota_projections.fold.ledger import Ledger, LiveJob, LiveNode
from rota_projections.fold.meters import meter_of
from rota_projections.fold.runs import cut, open_run
from rota_projections.fold.tasks import add_ending, count
from rota_projections.store.rows import CODES, Attempt, Ending, Guest, Tally, core_bits
from rota_projections.store.tables import NEVER, pack

_QUEUED, _DISPATCHING, _RUNNING = TaskState.QUEUED, TaskState.DISPATCHING, TaskState.RUNNING
_RETURNED = Outcome.RETURNED


def on_attempts_dispatched(ledger: Ledger, event: AttemptsDispatched) -> None:
    job_id, task, name, others = event.job, event.task, event.node, event.others
    job, node = ledger.job(job_id), _node(ledger, name)
    position, time = ledger.position, ledger.time
    of_job, of_node = job.attempts, node.attempts
    before = len(of_node)
    first = following = event.attempts[0].ordinal
    for batch in event.attempts:
        serial, number, cores = batch.serial, batch.attempt, batch.cores
        if batch.ordinal != following:
            cut(ledger, job, task, first, following - 1)
            first = batch.ordinal
        following = batch.ordinal + batch.count
        for ordinal in range(batch.ordinal, following):
            of_job[task, ordinal] = of_node[serial] = attempt = Attempt(
                job_id, task, ordinal, number, name, serial, cores, others, position, time
            )
            serial += 1
    cut(ledger, job, task, first, following - 1)
    count(ledger, job, task, _QUEUED, _DISPATCHING, len(of_node) - before)
    for seat in others:
        ledger.node(seat.node).seats[name, attempt.serial] = attempt


def on_attempts_started(ledger: Ledger, event: AttemptsStarted) -> None:
    attempts, position = _node(ledger, event.node).attempts, ledger.position
    for serial, time in zip(event.serials, event.times, strict=True):
        attempt = attempts[serial]
        attempt.started = position
        attempt.start_time = time
        if attempt.others:
            _mention_seats(ledger, attempt)
    count(ledger, ledger.job(event.job), event.task, _DISPATCHING, _RUNNING, len(event.serials))


def on_attempts_moved(ledger: Ledger, event: AttemptsMoved) -> None:
    attempts = _node(ledger, event.node).attempts
    for serial in event.serials:
        attempt = attempts[serial]
        if event.new is TaskState.FINISHING:
            attempt.finishing = ledger.position
        elif not attempt.canceling:
            attempt.canceling, attempt.stop_reason = ledger.position, event.reason
        _mention_seats(ledger, attempt)
    count(ledger, ledger.job(event.job), event.task, event.old, event.new, len(event.serials))


def on_attempt_exited(ledger: Ledger, event: AttemptExited) -> None:
    _node(ledger, event.node).attempts[event.result.serial].exited = ledger.position
    ledger.topics.add(event.job)


def on_attempts_ended(ledger: Ledger, event: AttemptsEnded) -> None:
    job_id, task, reason = event.job, event.task, event.reason
    job, node = ledger.job(job_id), _node(ledger, event.node)
    position, time, state, node_id = ledger.position, ledger.time, CODES[event.new], node.id
    of_job, of_node, samples = job.attempts, node.attempts, node.samples
    final = event.new is not _QUEUED
    add = ledger.tables.attempts.add if final else ledger.tables.former_attempts.add
    user_s = kernel_s = 0.0
    memory, earliest = 0, position
    cores: set[int] = set()
    meter = meter_of(ledger, job.row)
    ran, busy_s, peak = meter.attempts, meter.busy_s, meter.memory
    for result in event.results:
        attempt = of_node.pop(result.serial)
        ordinal = attempt.ordinal
        del of_job[task, ordinal]
        attempt.ended = position
        attempt.end_time = time
        attempt.fate = state
        attempt.result = result
        attempt.reason = reason
        user_s += result.user_s
        kernel_s += result.kernel_s
        memory += result.memory
        if result.outcome is not _RETURNED:
            ran += 1
            busy_s += result.run_s * (len(attempt.cores) or 1)
            if result.memory > peak:
                peak = result.memory
        cores.update(attempt.cores)
        if attempt.dispatched < earliest:
            earliest = attempt.dispatched
        if samples:
            _drop_sample(job, node, result)
        if attempt.others:
            _leave_seats(ledger, attempt, event.new)
            busy_s += result.run_s * sum(len(seat.cores) for seat in attempt.others)
        if final:
            add((job_id, state, task, ordinal, position, node_id, pack(attempt)))
        else:
            key = (job_id, task, ordinal, position, attempt.dispatched)
            add((*key, state, node_id, position, pack(attempt)))

    sweep = count(ledger, job, task, event.old, event.new, len(event.results))
    _add_usage(job, sweep, user_s, kernel_s, memory)
    if sweep and ran > meter.attempts:
        _add_sweep_cores(ledger, (job_id, task, node_id), cores)
    meter.attempts, meter.busy_s, meter.memory = ran, busy_s, peak
    meter.cpu_s += user_s + kernel_s
    ending = pack(Ending(task, event.new, event.ordinals))
    lowest = min(event.ordinals)
    add_ending(ledger, job_id, (node_id, False, earliest, core_bits(cores), task, lowest, ending))
    if not final:
        for span in runs_of(event.ordinals):
            open_run(ledger, job, task, span, _QUEUED, tried=True)


def on_guest_started(ledger: Ledger, event: GuestStarted) -> None:
    host = _node(ledger, event.host_node).attempts[event.host_serial]
    host.guests += (Guest(event.node, event.serial),)
    ledger.node(event.node).guests[event.serial] = host
    ledger.topics.add(event.job)


def on_guest_ended(ledger: Ledger, event: GuestEnded) -> None:
    job, node, result = ledger.job(event.job), ledger.node(event.node), event.result
    _node(ledger, event.host_node)
    for guest in node.guests.pop(result.serial).guests:
        if (guest.node, guest.serial) == (event.node, result.serial):
            guest.ended, guest.result = ledger.position, result
    _drop_sample(job, node, result)
    sweep = count(ledger, job, event.task, None, _RUNNING, 0)
    _add_usage(job, sweep, result.user_s, result.kernel_s, result.memory)
    meter_of(ledger, job.row).cpu_s += result.user_s + result.kernel_s


def _node(ledger: Ledger, name: str) -> LiveNode:
    ledger.unsaved_attempts.add(name)
    return ledger.node(name)


def _mention_seats(ledger: Ledger, attempt: Attempt) -> None:
    for seat in attempt.others:
        ledger.node(seat.node)


def _leave_seats(ledger: Ledger, attempt: Attempt, state: TaskState) -> None:
    ending = pack(Ending(attempt.task, state, [attempt.ordinal]))
    for seat in attempt.others:
        node = ledger.node(seat.node)
        del node.seats[attempt.node, attempt.serial]
        place = (node.id, True, attempt.dispatched, core_bits(seat.cores))
        add_ending(ledger, attempt.job, (*place, attempt.task, attempt.ordinal, ending))
        if attempt.task in ledger.jobs[attempt.job].sweeps:
            _add_sweep_cores(ledger, (attempt.job, attempt.task, node.id), set(seat.cores))


def _add_sweep_cores(ledger: Ledger, key: tuple[int, int, int], cores: set[int]) -> None:
    table = ledger.tables.sweep_cores
    known = ledger.sweep_cores.get(key) or table.at(key, NEVER)
    if known is None or not cores <= known:
        known = cores.union(known or ())
        table.add((*key, ledger.position, pack(sorted(known))))
    ledger.sweep_cores[key] = known


def _drop_sample(job: LiveJob, node: LiveNode, result: Result) -> None:
    if sample := node.samples.pop(result.serial, None):
        job.count_sample(sample, -1)


def _add_usage(
    job: LiveJob, sweep: Tally | None, user_s: float, kernel_s: float, memory: int
) -> None:
    for tally in (job.row.tally, sweep):
        if tally:
            tally.user_s += user_s
            tally.kernel_s += kernel_s
            tally.memory = min(tally.memory + memory, NEVER)  # a node may report any peak
