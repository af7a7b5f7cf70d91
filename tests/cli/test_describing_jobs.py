"""From options to a job, and bad usage. None of this needs a cluster, so it runs in process."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from rota import Job, Task
from rota.settings import Home
from rota_cli import options
from rota_cli.job_options import JOB_OPTIONS, JOINING_OPTIONS
from rota_cli.main import rota

FILE = """
name = "from-file"
project = "p"
[[tasks]]
command = "work"
cores = 2
env = { A = "1", B = "2" }
[[tasks]]
command = "set-up"
kind = "prepare"
"""


def invoke(line, *more, input=None):
    result = CliRunner().invoke(rota, [*line.split(), *more], input, catch_exceptions=False)
    assert not Home.find().is_supervised
    return result


def dry_run(line, *more, input=None):
    result = invoke(f"submit --dry-run {line}", *more, input=input)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_a_name_with_a_placeholder_also_names_each_instance_of_a_sweep():
    assert dry_run("--sweep 1-3 --name f{index} -- true")["tasks"][0]["name"] == "f{index}"
    assert "name" not in dry_run("--sweep 1-3 --name frames -- true")["tasks"][0]


def test_several_arguments_are_a_vector_and_one_is_a_shell_line():
    assert dry_run("-- /bin/ls -l") == {"name": "ls", "tasks": [{"command": ["/bin/ls", "-l"]}]}
    assert dry_run("--", "KEY=private ls | wc") == {"tasks": [{"command": "KEY=private ls | wc"}]}


def test_options_after_the_program_are_its_own():
    assert dry_run("ls --time atime")["tasks"] == [{"command": ["ls", "--time", "atime"]}]


def test_options_set_their_keys(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINE", "a=b")
    job = dry_run(
        "--name n --job-time 1h --time 5m --after-job 1,2 --after-job 3 --order-by -Cores"
        " --on a,b --group g --licence l=2 --exclusive --memory 1G,2G --no-rerun --cwd out"
        " --env MINE --env X=1,2 --sweep 1-3 -- x"
    )
    (task,) = job.pop("tasks")
    assert job == {
        "name": "n",
        "time": "1h",
        "after_jobs": [1, 2, 3],
        "order_by": "-Cores",
        "on": ["a", "b"],
        "groups": ["g"],
        "licences": {"l": 2},
        "exclusive": True,
    }
    assert task == {
        "command": "x",
        "time": "5m",
        "memory": ["1G", "2G"],
        "rerunnable": False,
        "cwd": f"{tmp_path}/out",
        "env": {"MINE": "a=b", "X": "1,2"},
        "sweep": "1-3",
    }


def test_every_option_has_a_key_and_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    for table, spec in ((JOB_OPTIONS, Job), (JOINING_OPTIONS, Task)):
        for option in table:
            assert option.key in spec.__struct_fields__
            assert f"`{option.flag}`" in manual


def test_a_list_reads_the_same_however_it_was_saved():
    job = dry_run("--each - -- gzip {item}", input="\ufeffcafé\r\n\r\nb c\r\n".encode())
    assert job["tasks"][0]["items"] == ["café", "b c"]


def test_a_relative_directory_stays_in_the_scratch_folder_that_a_file_asks_for():
    job = dry_run("--file - --cwd sub", input=f'download = ["out"]{FILE}')
    assert [task["cwd"] for task in job["tasks"]] == ["sub", "sub"]


def test_options_override_a_file():
    job = dry_run("--file - --name mine --cores 3 --env B=x", input=FILE)
    assert (job["name"], job["project"]) == ("mine", "p")
    assert job["tasks"] == [
        {"command": "work", "cores": 3, "env": {"A": "1", "B": "x"}},
        {"command": "set-up", "kind": "prepare", "env": {"B": "x"}},
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run", "give a command"),
        ("run --file - -- x", "takes no command"),
        ("run --file - --sweep 1-2", "takes no command, --sweep"),
        ("run --file - --spread --memory 1G", "--memory: memory cannot go with spread"),
        ("run --file missing.toml", "missing.toml"),
        ("run --each missing.txt -- x", "missing.txt"),
        ("run --time 10:30 -- x", "--time: '10:30' has no units"),
        ("run --job-time 5 -- x", "--job-time: '5' has no unit"),
        ("run --sweep 9-1 -- x", "--sweep: the range '9-1' runs backwards"),
        ("run --sweep 1-9 --stdout out -- x", "--stdout: every instance would write"),
        ("run --each - -- cat<{item}", 'write "$ROTA_ITEM"'),
        ("run --env NO_SUCH_VARIABLE -- x", "--env: 'NO_SUCH_VARIABLE' is not set"),
        ("run --cores 0 -- x", "--cores: "),
        ("run --priority hihgest -- x", "did you mean 'highest'"),
        ("run --on , -- x", "--on: the list is empty"),
        ("run --download f --cwd / -- x", "--cwd: a job with upload or download works in a scr"),
        ("run --file - --upload f --cwd /", "--cwd: a job with upload or download works in a scr"),
        ("run --stdin - -- x", "a file on the node"),
        ("submit --draft --cores 2", "no tasks for these options"),
        ("jbo list", "did you mean 'job'"),
        ("job cancle 1", "did you mean 'cancel'"),
        ("job show 1.2", "it names a task of job 1"),
        ("job list --state runing", "did you mean 'running'"),
        ("job list --at yesterdayish", "is not a time"),
        ("job modify 1", "say what to change"),
        ("task show 1", "is not a task id"),
        ("task list", "give a job, or --node"),
        ("audit events --type job_mved", "did you mean 'job_moved'"),
        ("exec --on a --group b -- x", "not both"),
    ],
)
def test_bad_usage_names_the_cause_and_starts_no_cluster(line, message):
    result = invoke(line, input=FILE)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_times_are_read_towards_the_past_or_the_future():
    now = datetime.now(UTC)
    assert options.PAST("2030-01-31T18:00Z") == datetime(2030, 1, 31, 18, tzinfo=UTC)
    assert round((now - options.PAST("3h ago")) / timedelta(hours=1)) == 3
    assert round((options.FUTURE("3h") - now) / timedelta(hours=1)) == 3
    past, future = options.PAST("2:14"), options.FUTURE("02:14")
    assert past <= datetime.now(UTC) and now <= future
    assert (past.hour, past.minute) == (future.hour, future.minute) == (2, 14)


def all_commands(group=rota, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield (*path, name), command
        if isinstance(command, click.Group):
            yield from all_commands(command, (*path, name))


def test_every_command_has_help_whose_examples_name_real_options():
    commands = dict(all_commands())
    for path, command in commands.items():
        assert command.help, path
        for words in map(
            str.split, re.findall(r"\brota (.*?)(?: -- |[`|)]|$)", command.help, re.M)
        ):
            used = commands.get(tuple(words[:2])) or commands[words[0],]
            flags = {flag for option in used.params for flag in option.opts}
            assert {word for word in words if word.startswith("--")} <= flags, words


def test_a_shell_completes_commands_and_states():
    def complete(line):
        env = {
            "_ROTA_COMPLETE": "bash_complete",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        return CliRunner().invoke(rota, env=env, prog_name="rota").stdout.split()

    assert complete("rota job req") == ["plain,requeue"]
    assert complete("rota job list --state fa") == ["plain,failed"]
    assert "_ROTA_COMPLETE" in invoke("completion zsh").stdout
