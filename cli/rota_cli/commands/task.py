"""`rota task`: look at tasks and sweep instances, and add, cancel or rerun them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import click
import msgspec

from rota.model.ids import TaskId
from rota.model.specs import Job
from rota.model.states import TaskState
from rota.model.units import format_duration, format_size
from rota.model.views import AttemptView, TaskView
from rota_cli import logs, options
from rota_cli.connection import connect
from rota_cli.display import summaries
from rota_cli.display.tables import Columns, pages_of, print_json, print_listing, print_record
from rota_cli.display.text import command_line
from rota_cli.job_building import build_tasks
from rota_cli.job_options import JOINING_OPTIONS, describing

one_task = click.argument("task_id", metavar="TASK", type=options.TASK)
many_tasks = click.argument(
    "task_ids", metavar="TASK...", type=options.TASK, nargs=-1, required=True
)

_OUTCOME: Columns[TaskView | AttemptView] = {
    "STATE": lambda row: row.state,
    "NODE": lambda row: row.node,
    "EXIT": lambda row: row.exit_code,
    "TIME": summaries.elapsed,
    "CPU": lambda row: format_duration(row.user_time + row.kernel_time) if row.start_time else "",
    "MEMORY": lambda row: format_size(row.memory) if row.memory else "",
    "REASON": lambda row: row.reason,
}
_TASKS: Columns[TaskView] = {
    "ID": lambda task: task.id,
    "NAME": lambda task: task.name or task.item,
    **_OUTCOME,
}
_ATTEMPTS: Columns[AttemptView] = {
    "ATTEMPT": lambda attempt: attempt.attempt,
    **_OUTCOME,
    "STATE": lambda attempt: "requeued" if attempt.state is TaskState.QUEUED else attempt.state,
}


@click.group(cls=options.Verbs)
def task() -> None:
    """Look at tasks, and add, cancel or rerun them.

    12.3 is the third task of job 12, and 12.3.500 is the instance of its sweep with index 500.
    """


@task.command("list")
@click.argument("job_id", metavar="[JOB]", type=options.JOB, required=False)
@options.state_option(TaskState)
@click.option("--node", metavar="NODE", help="Only those that ran there.")
@options.since_option
@options.reading
def list_(job_id: int | None, as_json: bool, **filters: Any) -> None:
    """List a job's tasks, or those that are on a node.

    \b
    rota task list 12 --state failed
    rota task list --node n3 --at 02:14
    """
    if job_id is None and filters["node"] is None:
        raise click.UsageError("give a job, or --node")
    print_listing(pages_of(connect().list_tasks(job_id, **filters)), _TASKS, as_json)


@task.command()
@one_task
@options.reading
def show(task_id: str, as_json: bool, at: int | datetime | None) -> None:
    """Show a task, with each of its attempts."""
    cluster = connect()
    found = cluster.get_task(task_id, at=at)
    if as_json:
        print_json(found)
        return
    spec = msgspec.to_builtins(found.spec) or {}
    fields = {
        "task": found.id,
        "name": found.name,
        "state": found.state,
        "reason": found.reason,
        "command": command_line(found.command or spec.get("command")),
        "item": found.item,
        "instances": found.counters and summaries.tasks_text(found.counters),
        "node": found.node,
        "exit code": found.exit_code,
        "started": found.start_time,
        "ended": found.end_time,
        "elapsed": summaries.elapsed(found),
        **summaries.usage_fields(cluster.get_task_resource_usage(task_id, at=at)),
    }
    print_record(fields | {key: value for key, value in spec.items() if key not in fields})
    if len(found.attempts) > 1:
        click.echo()
        print_listing([found.attempts], _ATTEMPTS, as_json=False)


@task.command("logs")
@one_task
@logs.options
def logs_(task_id: str, **given: Any) -> None:
    """Print what a task printed.

    \b
    rota task logs 12.3.500 --stream stderr
    """
    logs.print_logs(TaskId.parse(task_id).job, task_id, **given)


@task.command()
@click.argument("job_id", metavar="JOB", type=options.JOB)
@describing(*JOINING_OPTIONS)
def add(job_id: int, **given: Any) -> None:
    """Add tasks to a job that has not finished, and print their ids.

    \b
    job=$(rota submit --draft --name build)
    rota task add $job --name compile -- make
    rota task add $job --depends-on compile -- make test
    rota job submit $job
    """
    tasks = build_tasks(given, lambda: connect().get_job(job_id).terms or Job())
    click.echo("\n".join(connect().add_tasks(job_id, tasks)))


@task.command()
@many_tasks
@options.reason_option
def cancel(task_ids: Sequence[str], reason: str) -> None:
    """Stop tasks or single instances. What depends on them is skipped."""
    connect().cancel_tasks(task_ids, reason)


@task.command()
@many_tasks
@options.requeuing
def requeue(task_ids: Sequence[str], **changes: Any) -> None:
    """Rerun tasks that failed or were canceled, and what was skipped for them."""
    connect().requeue_tasks(task_ids, **changes)
