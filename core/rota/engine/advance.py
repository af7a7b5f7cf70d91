"""What follows from a change: skipped tasks, ended jobs, their children, and nodes set aside."""

from rota.engine.accounts import missing_grant
from rota.engine.dependencies import broken_runs, reconcile
from rota.engine.requeue import requeue_job
from rota.engine.state import Ending, LiveJob, Node, State
from rota.engine.stopping import stop_job
from rota.engine.turn import Turn
from rota.model import limits
from rota.model.events import JobMoved, NodeMoved, RetriesRefunded, TasksMoved
from rota.model.specs import TaskKind
from rota.model.states import RUNNABLE, JobState, NodeState, TaskState
from rota.model.units import plural


def advance(turn: Turn) -> None:
    state, touched = turn.state, turn.state.touched
    while True:
        if touched.dependants:
            number, task, runs = touched.dependants.popleft()
            job = state.jobs.get(number)
            if job and task in job.tasks and not (job.state.ended or job.fate):
                turn.emit_all(reconcile(job, job.tasks[task], runs))
        elif touched.suspects:
            _review_node(turn, state.nodes[touched.suspects.popitem()[0]])
        elif touched.parents:
            parent, children = touched.parents.popleft()
            for child in dict.fromkeys(children):
                if job := state.jobs.get(child):
                    _review_child(turn, job, parent)
        elif touched.unsettled:
            jobs, touched.unsettled = touched.unsettled, {}
            for number in jobs:
                if job := state.jobs.get(number):
                    _review_job(turn, job)
        else:
            return


def broken_parent(state: State, job: LiveJob) -> int | None:
    for parent in job.terms.after_jobs:
        live = state.jobs.get(parent)
        if live.state.ended if live else parent in state.forgotten:
            return parent
    return None


def _review_child(turn: Turn, job: LiveJob, parent: int) -> None:
    # A review reads all parents, and of those that finish only the last changes anything.
    unfinished = turn.state.jobs.keys()
    if parent not in unfinished and not unfinished.isdisjoint(reversed(job.terms.after_jobs)):
        return
    if job.skipped and job.state.ended and broken_parent(turn.state, job) is None:
        turn.emit_all(requeue_job(turn.state, job))
    turn.state.touched.job(job.id)


def _review_job(turn: Turn, job: LiveJob) -> None:
    state = turn.state
    if job.state in RUNNABLE:
        if job.terms.run_as and (reason := missing_grant(state, job.owner, job.terms.run_as)):
            return turn.emit_all(stop_job(state, job, JobState.FAILED, reason, force=True))
        if job.fatal is not None and (job.open or job.endless):
            reason = f"the job was stopped when task {job.id}.{job.fatal} failed"
            return turn.emit_all(stop_job(state, job, JobState.FAILED, reason))
        if job.state is JobState.QUEUED and (parent := broken_parent(state, job)):
            reason = f"its parent job {parent} did not finish"
            return turn.emit_all(stop_job(state, job, JobState.CANCELED, reason, skipped=True))
        if job.open or _goes_on(job):
            if job.state is JobState.RUNNING and job.deadline <= state.clock:
                reason = f"the job ran past its time limit of {job.terms.time}"
                turn.emit_all(stop_job(state, job, JobState.CANCELED, reason))
            return None
    elif job.state not in (JobState.FINISHING, JobState.CANCELING):
        return None
    if not (job.shares or job.active):
        turn.emit(_final_move(job))
    elif job.state in RUNNABLE and (job.special or job.endless):
        turn.emit(JobMoved(job.id, job.state, JobState.FINISHING))
    return None


def _goes_on(job: LiveJob) -> bool:
    service = job.tasks.get(job.special.get(TaskKind.SERVICE, 0))
    serving = service is not None and service.count < limits.SERVICE_INSTANCES
    return serving or job.terms.run_until_canceled


def _final_move(job: LiveJob) -> JobMoved:
    if job.failed:
        end, reason = JobState.FAILED, f"{plural(job.failed, 'task')} failed"
    elif job.canceled:
        end, reason = JobState.CANCELED, f"{plural(job.canceled, 'task')} did not run to the end"
    else:
        end, reason = JobState.FINISHED, ""
    if job.fate and end is not JobState.FAILED:
        end = job.fate
    return JobMoved(job.id, job.state, end, job.reason or reason, skipped=job.skipped)


def _review_node(turn: Turn, node: Node) -> None:
    state = turn.state
    if node.state is NodeState.DRAINING and not node.shares:
        turn.emit(NodeMoved(node.name, node.state, NodeState.OFFLINE, node.reason, node.forced))
    limit = state.parameters.node_failure_limit
    if node.state is NodeState.ONLINE and 0 < limit <= node.strikes:
        reason = f"it failed {plural(node.strikes, 'task')} that other nodes then finished"
        turn.emit(NodeMoved(node.name, node.state, NodeState.PAUSED, reason))
        for job in list(state.jobs.values()):
            finished, failed = job.tallies.get(node.name, (0, 0))
            if failed and not finished and job.state in RUNNABLE:
                _refund(turn, job, node)


def _refund(turn: Turn, job: LiveJob, node: Node) -> None:
    turn.emit(RetriesRefunded(job.id, node.name))

    def failed_there(ending: Ending) -> bool:
        return ending.state is TaskState.FAILED and ending.history.failed_on == node.name

    exhausted = {
        task.id: runs
        for task in job.tasks.values()
        if (runs := broken_runs(task, task.everything, failed_there))
    }
    if exhausted:
        turn.emit(TasksMoved(job.id, TaskState.FAILED, TaskState.QUEUED, exhausted))
