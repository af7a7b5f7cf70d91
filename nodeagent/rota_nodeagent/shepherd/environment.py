"""The variables that a task sees. None comes from the agent's own environment.

From weakest to strongest: the account's, the job's, the task's, and those that Rota sets. They are
built in layers, so that an attempt pays only for what differs from the one before it.
"""

import os
import pwd

from rota.model import limits, traces
from rota.model.orders import Batch, JobLaunches, Launch
from rota_nodeagent import layout
from rota_nodeagent.protocol import Setup
from rota_nodeagent.shepherd.order import Order

_DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
_NO_TIME_LIMIT = 2**31 - 1
_SYSTEM_IDS_PER_JOB = 10_000_000
_LISTING_BYTES = limits.ARGUMENT_BYTES - len("CCP_NODES_CORES=")

Variables = dict[str, str]


def of_account() -> Variables:
    try:
        account = pwd.getpwuid(os.getuid())
        name, home = account.pw_name, account.pw_dir
    except KeyError:  # containers often run under a bare number
        name, home = str(os.getuid()), "/"
    return {"PATH": _DEFAULT_PATH, "HOME": home, "USER": name, "LOGNAME": name}


def of_place(setup: Setup, shepherd: str, cluster: str, batch: Batch) -> Variables:
    """Where the attempt runs."""
    cores = len(batch.cores)
    gpus = ",".join(setup.gpus[gpu] for gpu in batch.gpus)
    variables = {
        layout.AGENT_VARIABLE: setup.task_socket,
        layout.SHEPHERD_VARIABLE: shepherd,
        "ROTA_NODE": setup.node,
        "ROTA_CORES": str(cores),
        "CUDA_VISIBLE_DEVICES": gpus,
        "CCP_CLUSTER_NAME": cluster,
        "CCP_SCHEDULER": cluster,
        "CCP_COREIDS": " ".join(map(str, batch.cores)),
        **of_hosts([(setup.node, cores)]),
    }
    if gpus:
        variables["CCP_GPUIDS"] = ",".join(map(str, batch.gpus))
    return variables


def of_hosts(hosts: list[tuple[str, int]]) -> Variables:
    nodes = _passable(" ".join([str(len(hosts)), *(f"{node} {cores}" for node, cores in hosts)]))
    total = sum(cores for _, cores in hosts)
    return {"CCP_NODES": nodes, "CCP_NODES_CORES": nodes, "CCP_NUMCPUS": str(total)}


def _passable(listing: str) -> str:
    """Empty if it is too long for a variable, for which Linux would refuse to start the task."""
    return listing if len(listing.encode()) <= _LISTING_BYTES else ""


def of_job(job: JobLaunches) -> Variables:
    return {
        "ROTA_JOB_ID": str(job.job),
        "CCP_JOBID": str(job.job),
        "CCP_JOBNAME": job.name,
        "CCP_JOBTYPE": "Admin" if job.admin else "Batch",
    }


def of_task(job: JobLaunches, launch: Launch, attempt: int) -> Variables:
    system_id = job.job * _SYSTEM_IDS_PER_JOB + launch.task
    variables = {
        "ROTA_TASK_ID": f"{job.job}.{launch.task}",
        "ROTA_ATTEMPT": str(attempt),
        "CCP_TASKID": str(launch.task),
        "CCP_TASKSYSTEMID": str(system_id),
        "CCP_TASKCONTEXT": f"{job.job}.{system_id}",
        "CCP_TASKINSTANCEID": "0",
        "CCP_RETRY_COUNT": str(attempt - 1),
        "CCP_RUNTIME": str(_NO_TIME_LIMIT if launch.time_s is None else round(launch.time_s)),
        "CCP_EXCLUSIVE": str(launch.exclusive),
        "CCP_RERUNNABLE": str(launch.rerunnable),
    }
    if job.env or launch.env:
        variables["CCP_ENVLIST"] = _passable(",".join({**job.env, **launch.env}))
    if launch.previous_exit_code is not None:
        variables["CCP_TASK_PREV_EXITCODE"] = str(launch.previous_exit_code)
    if launch.hosts:
        variables |= of_hosts([(host.node, host.cores) for host in launch.hosts])
    return variables


def traceparent(trace: traces.Trace, order: Order, setup: Setup) -> str:
    """The attempt's span, or on a node that makes none, the span that added the job."""
    place = (order.launch.task, order.ordinal, order.batch.attempt)
    if not traces.has_span(*place):
        return traces.unsampled(trace.parent)
    return traces.attempt_span(trace, order.job.job, *place) if setup.makes_spans else trace.parent


def of_instance(job: int, task: int, ordinal: int, index: int, item: str | None) -> Variables:
    variables = {
        "ROTA_TASK_ID": f"{job}.{task}.{index}",
        "ROTA_INDEX": str(index),
        "CCP_TASKINSTANCEID": str(ordinal),
    }
    if item is not None:
        variables["ROTA_ITEM"] = item
    return variables
