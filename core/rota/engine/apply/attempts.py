"""Attempts, from their dispatch to their end. The loops here run once for every task."""

from math import inf

from rota.engine.apply.counts import count_ends, standing
from rota.engine.apply.tasks import bury, take, wait
from rota.engine.history import history_after
from rota.engine.room import EMPTY, Room, mask_of
from rota.engine.state import Attempt, Ending, Guest, LiveJob, LiveTask, Node, Slot, State, Stopping
from rota.model.events import (
    AttemptExited,
    AttemptsDispatched,
    AttemptsEnded,
    AttemptsMoved,
    AttemptsStarted,
    GuestEnded,
    GuestStarted,
)
from rota.model.orders import HAND_BACK_S
from rota.model.reports import Outcome, Result
from rota.model.spans import runs_of
from rota.model.specs import CHORES, WORK, TaskKind
from rota.model.states import TASK_MOVES, TaskState


def on_attempts_dispatched(state: State, event: AttemptsDispatched) -> None:
    job, node = state.jobs[event.job], state.nodes[event.node]
    task, others = job.tasks[event.task], tuple(event.others)
    limit = task.spec.time_s
    resources = task.spec.resources or EMPTY.resources

    def slot_on(name: str, cores: tuple[int, ...], gpus: tuple[int, ...]) -> Slot:
        share = job.shares[name]
        slot = share.slots.get(cores)
        if slot is None:
            room = Room(mask_of(cores), mask_of(gpus), event.memory, resources)
            assert not room.cores & ~share.spare.cores, event
            slot = share.slots[cores] = Slot(room, {})
            share.used += room
            job.busy_cores += len(cores)
            job.busy_gpus += len(gpus)
            state.touched.nodes.setdefault(name, False)
        return slot

    for batch in event.attempts:
        assert batch.serial == node.serial + 1, event
        first, cores, gpus = batch.ordinal, batch.cores, batch.gpus
        history = next(each for each, spans in task.waiting.items() if first in spans)
        take(task, history, [(first, first + batch.count - 1)])
        queue = slot_on(node.name, cores, gpus).attempts if cores else {}
        deadline = inf if limit is None else state.clock + limit
        if queue or batch.count > 1:
            deadline += HAND_BACK_S
        for serial in range(batch.serial, batch.serial + batch.count):
            ordinal = first + serial - batch.serial
            attempt = Attempt(
                serial, ordinal, job.id, task.id, node.name, history, cores, gpus, others, deadline
            )
            node.attempts[serial] = task.active[ordinal] = queue[serial] = attempt
        node.serial += batch.count
        job.active += batch.count
        for seat in others:
            slot_on(seat.node, seat.cores, seat.gpus).attempts[attempt.serial] = attempt
        if not cores and not job.admin:
            job.shares[node.name].chore = attempt
    state.touched.orders.setdefault(node.name, [])
    state.touched.job(job.id)


def on_attempts_started(state: State, event: AttemptsStarted) -> None:
    attempts, running = state.nodes[event.node].attempts, TaskState.RUNNING
    for serial in event.serials:
        attempts[serial].state = running


def on_attempts_moved(state: State, event: AttemptsMoved) -> None:
    assert (event.old, event.new) in TASK_MOVES, event
    node = state.nodes[event.node]
    for serial in event.serials:
        attempt = node.attempts[serial]
        assert attempt.state is event.old, event
        attempt.state = event.new
        if event.fate is not None:
            attempt.stopping = Stopping(event.fate, event.reason, event.grace_s)
            state.touched.orders.setdefault(node.name, []).append(serial)
            _stop_guests(state, attempt)


def on_attempt_exited(state: State, event: AttemptExited) -> None:
    attempt = state.nodes[event.node].attempts[event.result.serial]
    attempt.result = event.result
    _stop_guests(state, attempt)


def _stop_guests(state: State, host: Attempt) -> None:
    for guest in (host.guests or {}).values():
        guest.stopping = host.stopping or Stopping(TaskState.CANCELED, "", 1)
        state.touched.orders.setdefault(guest.node, []).append(guest.serial)


def on_attempts_ended(state: State, event: AttemptsEnded) -> None:
    assert (event.old, event.new) in TASK_MOVES, event
    job, node = state.jobs[event.job], state.nodes[event.node]
    task, new = job.tasks[event.task], event.new
    before = standing(task)
    ready = state.touched.job(job.id)
    share = job.shares.get(node.name)
    ran = event.results[0].outcome is not Outcome.RETURNED
    moving = state.touched.share(job.id, node.name) if share else {}
    for result in event.results:
        attempt = node.attempts.pop(result.serial)
        assert attempt.state is event.old, event
        del task.active[attempt.ordinal]
        if share and attempt.cores:
            queue = share.slots[attempt.cores].attempts
            del queue[attempt.serial]
            if not queue:
                _vacate(state, job, node.name, attempt.cores)
            elif ran:
                moving[attempt.cores] = None
            for seat in attempt.others:
                _vacate(state, job, seat.node, seat.cores)
        elif share:
            share.chore = None
        if new is not TaskState.FINISHED:
            _set_back(job, task, attempt, result, new)
        elif attempt.history.failed_on:
            _blame(state, job, attempt.history.failed_on, node)
    job.active -= len(event.results)
    _learn(job, task, node, event)
    if new is TaskState.QUEUED:
        ready[task.id] = None
    elif event.results[0].declined and not job.admin and task.spec.kind in CHORES:
        task.done += len(event.results)  # nothing ran on that node, so the job has not failed
    else:
        count_ends(state, job, task, new, runs_of(event.ordinals), len(event.ordinals), before)


def _vacate(state: State, job: LiveJob, node: str, cores: tuple[int, ...]) -> None:
    share = job.shares[node]
    room = share.slots.pop(cores).room
    share.used -= room
    job.busy_cores -= len(cores)
    job.busy_gpus -= room.gpus.bit_count()
    state.touched.share(job.id, node)
    state.touched.nodes.setdefault(node, False)


def _set_back(
    job: LiveJob, task: LiveTask, attempt: Attempt, result: Result, new: TaskState
) -> None:
    history = history_after(attempt, result, task.spec)
    runs = [(attempt.ordinal, attempt.ordinal)]
    if new is TaskState.QUEUED:
        wait(task, history, runs)
    else:
        bury(task, Ending(new, history), runs)
    if history.failures > attempt.history.failures:
        finished, failed = job.tallies.get(attempt.node, (0, 0))
        job.tallies[attempt.node] = (finished, failed + 1)
    if result.declined:
        job.declined[attempt.node] = result.detail
    elif task.spec.kind is TaskKind.PREPARE:
        job.unprepared += (attempt.node,)


def _blame(state: State, job: LiveJob, suspect: str, witness: Node) -> None:
    """An instance failed on one node and finished on another. Flaky jobs are no evidence."""
    finished, failed = job.tallies.get(witness.name, (0, 0))
    if finished >= 2 * failed and suspect != witness.name and not job.tallies.get(suspect, (1,))[0]:
        state.nodes[suspect].strikes += 1
        state.touched.suspects[suspect] = None


def _learn(job: LiveJob, task: LiveTask, node: Node, event: AttemptsEnded) -> None:
    if event.new is TaskState.FINISHED and task.spec.kind is TaskKind.BASIC and not job.admin:
        finished, failed = job.tallies.get(node.name, (0, 0))
        job.tallies[node.name] = (finished + len(event.results), failed)
        node.strikes = 0
    if event.new.ended and task.spec.kind in WORK:
        count = len(event.results)
        times = [result.run_s for result in event.results]
        mean, job.longest_s = sum(times) / count, max(job.longest_s, *times)
        weight = count / (count + 8)
        job.pace_s = mean if job.pace_s is None else job.pace_s + weight * (mean - job.pace_s)


def on_guest_started(state: State, event: GuestStarted) -> None:
    node = state.nodes[event.node]
    host = state.nodes[event.host_node].attempts[event.host_serial]
    seat = next((seat for seat in host.others if seat.node == node.name), host)
    node.serial = event.serial
    node.attempts[event.serial] = guest = Attempt(
        *(event.serial, host.ordinal, host.job, host.task, node.name, host.history),
        *(seat.cores, seat.gpus, (), host.deadline),
        guest=Guest(host.node, host.serial, event.command),
    )
    host.guests = {**(host.guests or {}), event.guest: guest}
    state.touched.orders.setdefault(node.name, [])


def on_guest_ended(state: State, event: GuestEnded) -> None:
    guest = state.nodes[event.node].attempts.pop(event.result.serial).guest
    assert guest is not None
    guest.ended, guest.exit_code = True, event.result.exit_code
    if event.result.declined:
        state.jobs[event.job].declined[event.node] = event.result.detail
