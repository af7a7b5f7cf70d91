"""`rota exec`: run a command now on many nodes, outside the queue."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import asdict

from rota.model import limits
from rota.model.specs import Task
from rota.model.states import JobState, TaskState
from rota_cli.attending import Attendant, follow
from rota_cli.connection import connect
from rota_cli.display.output import Printer
from rota_cli.display.tables import print_json_lines
from rota_cli.display.text import escaped, say, write_all
from rota_cli.job_options import JOB_OPTIONS, TASK_OPTIONS, chosen, command_of, declared

if TYPE_CHECKING:
    from rota.client.executions import ExecutionResult

_OPTIONS = [
    *(option for option in JOB_OPTIONS if option.key == "on"),
    *(option for option in TASK_OPTIONS if option.key in ("time", "cwd", "env")),
]


@click.command(context_settings={"allow_interspersed_args": False})
@declared(_OPTIONS)
@click.option("--group", metavar="GROUP", help="Use only the nodes of this group.")
@click.option("--fold", is_flag=True, help="Wait for all, and print equal outputs once.")
@click.option("--json", "as_json", is_flag=True, help="Print each node's result as JSON.")
@click.argument("command", nargs=-1, type=click.UNPROCESSED, required=True)
def exec(
    command: Sequence[str], group: str | None, fold: bool, as_json: bool, **given: Any
) -> None:
    """Run a command now on every node, outside the queue. For admins.

    It starts in the home directory, and each line of output starts with its node's name.
    Ctrl-C stops the command everywhere. The exit status is 1 unless it succeeded on all nodes.

    \b
    rota exec -- uptime
    rota exec --group gpu --fold -- 'nvidia-smi -L | wc -l'
    """
    keys = chosen(_OPTIONS, given)
    nodes = keys.pop("on", ())
    if nodes and group:
        raise click.UsageError("give --on or --group, not both")
    if fold and as_json:
        raise click.UsageError("give --fold or --json, not both")
    task = Task(command_of(command), group=group, **keys)
    cluster = connect(following=True)
    with Attendant(cluster) as attendant:
        started = attendant.start(lambda: cluster.execute_command(task, nodes, wait=False).id)
        results = cluster.wait_for_command(started, page_size=limits.OUTPUT_READ_BYTES)
        if as_json:
            for result in results:
                texts = {"stdout": result.stdout, "stderr": result.stderr}
                decoded = {name: data.decode(errors="replace") for name, data in texts.items()}
                print_json_lines([asdict(result) | decoded])
        elif fold:
            _print_folded(results)
        else:
            printer = Printer(tag=lambda piece: piece.node)
            follow(cluster, started, printer)
            printer.free_line()
        job = cluster.wait_for_job(started)
    if job.state is not JobState.FINISHED:
        troubles: dict[str, list[str]] = {}
        for each in cluster.list_tasks(started, state=(TaskState.FAILED, TaskState.CANCELED)):
            troubles.setdefault(each.reason or each.state, []).append(each.name)
        for reason, names in troubles.items():
            say(f"{','.join(names)}: {escaped(reason)}")
        sys.exit(1)


def _print_folded(results: Iterable["ExecutionResult"]) -> None:
    """Outputs that were cut may differ further on, so they are never folded."""
    alike: dict[tuple[bytes, bytes, str], list[str]] = {}
    for result in results:
        if result.stdout or result.stderr:
            key = result.stdout, result.stderr, "" if result.complete else result.node
            alike.setdefault(key, []).append(result.node)
    for (out, err, cut), nodes in sorted(alike.items(), key=lambda group: min(group[1])):
        click.echo(f"--- {','.join(sorted(nodes))} ({len(nodes)})")
        for file, data in ((sys.stdout, out), (sys.stderr, err)):
            write_all(file, data + b"\n" if data[-1:] not in b"\n" else data)
        if cut:
            say(f"the output of {cut} is cut at 1MiB; without --fold all of it is printed")
