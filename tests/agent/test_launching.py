"""What a task finds when it starts, and what it is told when it cannot."""

import os
import pwd
import sys

import pytest

from rota.model.reports import Outcome, Stream
from tests.support.waiting import until


def variables(node, **options):
    text = node.printed(["env", "-0"], **options)
    return dict(entry.split("=", 1) for entry in text.split("\0") if entry)


def script(folder, name, text, mode=0o755):
    path = folder / name
    path.write_bytes(text)
    path.chmod(mode)
    return path


def test_a_task_reports_its_exit_code_and_both_streams(node):
    result = node.run("echo out; echo err >&2; exit 3")
    assert (result.outcome, result.exit_code, result.detail) == (Outcome.EXITED, 3, "")
    assert node.output(result.serial).tail == b"out\n"
    error = node.output(result.serial, Stream.STDERR)
    assert (error.job, error.task, error.ordinal, error.size, error.tail) == (12, 3, 1, 4, b"err\n")


def test_an_argument_vector_meets_no_shell(node):
    assert node.printed(["echo", "$HOME; *", "{index}"]) == "$HOME; * {index}\n"


def test_a_shell_line_fails_when_any_part_of_a_pipe_does(node):
    assert node.run("false | cat").exit_code == 1


def test_a_killed_task_names_the_signal(node):
    result = node.run("kill -SEGV $$")
    assert (result.outcome, result.exit_code) == (Outcome.SIGNALED, 139)
    assert "SIGSEGV" in result.detail


def test_a_sweep_runs_in_order_with_its_placeholders_filled(node):
    show = 'echo "$0 $1 $FRAME $ROTA_TASK_ID $CCP_TASKINSTANCEID $ROTA_ITEM"'
    first = node.launch_all(
        ["sh", "-c", show, "{index:03}", "{item}"],
        env={"FRAME": "f{index}"},
        count=2,
        batch={"ordinal": 4, "indexes": [10, 20], "items": ["é {index}", "$(b)"]},
    )
    assert node.output(first).tail.decode() == "010 é {index} f10 12.3.10 4 é {index}\n"
    assert node.output(first + 1).tail == b"020 $(b) f20 12.3.20 5 $(b)\n"


def test_a_task_sees_only_its_own_variables(node):
    seen = variables(
        node,
        cores=(1, 2),
        batch={"attempt": 2},
        job={"env": {"A": "job", "B": "job", "ROTA_NODE": "forged"}},
        env={"B": "task"},
        time_s=90,
        previous_exit_code=7,
    )
    account = pwd.getpwuid(os.getuid())
    expected = {
        "A": "job",
        "B": "task",
        "HOME": account.pw_dir,
        "USER": account.pw_name,
        "OMP_NUM_THREADS": "2",
        "CUDA_VISIBLE_DEVICES": "",
        "ROTA_JOB_ID": "12",
        "ROTA_TASK_ID": "12.3",
        "ROTA_ATTEMPT": "2",
        "ROTA_NODE": node.name,
        "ROTA_CORES": "2",
        "CCP_JOBID": "12",
        "CCP_JOBNAME": "demo",
        "CCP_TASKID": "3",
        "CCP_TASKINSTANCEID": "0",
        "CCP_NODES": f"1 {node.name} 2",
        "CCP_NUMCPUS": "2",
        "CCP_COREIDS": "1 2",
        "CCP_RETRY_COUNT": "1",
        "CCP_RUNTIME": "90",
        "CCP_RERUNNABLE": "True",
        "CCP_TASK_PREV_EXITCODE": "7",
        "CCP_CLUSTER_NAME": "test",
        "CCP_WORKDIR": str(node.folder),
    }
    assert {name: seen.get(name) for name in expected} == expected
    others = {name for name in seen if not name.startswith(("ROTA_", "CCP_"))} - set(expected)
    assert others == {"PATH", "PWD", "LOGNAME"}


def test_nothing_of_one_attempt_reaches_the_next(node):
    node.run("true", env={"A": "1"}, stdout="o", batch={"indexes": [5], "items": ["x"]})
    assert not {"A", "CCP_STDOUT", "ROTA_INDEX", "ROTA_ITEM"} & set(variables(node))


def test_a_task_starts_with_more_variables_than_one_variable_can_list(node):
    env = {f"V{number:0200}": "1" for number in range(700)}
    assert node.printed('env | grep -c ^V; echo "[$CCP_ENVLIST]"', env=env) == "700\n[]\n"


def test_a_job_may_choose_its_number_of_threads(node):
    assert variables(node, job={"env": {"OMP_NUM_THREADS": "7"}})["OMP_NUM_THREADS"] == "7"


def test_a_task_sees_only_its_gpus(node):
    seen = variables(node, batch={"gpus": (1,)}, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    assert seen["CUDA_VISIBLE_DEVICES"] == "GPU-b"


def test_a_task_starts_with_default_signals_and_three_descriptors(node):
    status = node.printed(["cat", "/proc/self/status"]).splitlines()
    masks = {line[:6]: int(line[7:], 16) for line in status if line[:6] in ("SigBlk", "SigIgn")}
    reserved_by_libc = 0b11 << 31
    assert masks["SigBlk"] == masks["SigIgn"] & ~reserved_by_libc == 0
    listing_itself = "3"
    assert node.printed(["ls", "/proc/self/fd"]).split() == ["0", "1", "2", listing_itself]


def test_a_task_that_unblocks_its_output_does_not_affect_the_next(node):
    node.run([sys.executable, "-Sc", "import os; os.set_blocking(1, False)"])
    assert node.printed([sys.executable, "-Sc", "import os; print(os.get_blocking(1))"]) == "True\n"


def test_tasks_are_pinned_unless_the_node_is_overcommitted(start_node):
    cpus = sorted(os.sched_getaffinity(0))
    show = [sys.executable, "-Sc", "import os; print(*sorted(os.sched_getaffinity(0)))"]
    pinning = start_node(cores=None)
    seen = [pinning.printed(show, cores=(core,)) for core in range(min(2, len(cpus)))]
    assert len(set(seen)) == len(seen) and all(int(cpu) in cpus for cpu in seen)
    assert pinning.printed(show, cores=()).split() == list(map(str, cpus))
    assert start_node(cores=len(cpus) + 1).printed(show).split() == list(map(str, cpus))


def test_working_directories_may_be_relative_and_have_spaces(node):
    (node.folder / "two words" / "12").mkdir(parents=True)
    assert node.printed("pwd", cwd="two words/${CCP_JOBID}") == f"{node.folder}/two words/12\n"
    assert node.printed(["pwd"], cwd="/") == "/\n"


def test_a_program_is_looked_up_on_the_tasks_path(node):
    script(node.folder, "greet", b"#!/bin/sh\necho hello\n")
    assert node.printed("greet", env={"PATH": str(node.folder)}) == "hello\n"
    assert node.run("greet").exit_code == 127


@pytest.mark.parametrize(
    ("command", "options", "exit_code", "words"),
    [
        ("no-such-program", {}, 127, "'no-such-program': it is not on the PATH"),
        ("./absent", {}, 127, "there is no '{folder}/absent'"),
        ("./plain", {}, 126, "'./plain': Permission denied"),
        ("./windows", {}, 127, "Windows line endings"),
        ("./orphan", {}, 127, "its interpreter '/no/python' is missing"),
        ("./headless", {}, 126, "a script needs a first line"),
        ([""], {}, 126, "cannot run ''"),
        (["true", "x" * 200_000], {}, 126, "Argument list too long"),
        ("true", {"cwd": "gone"}, 127, "working directory '{folder}/gone'"),
        ("true", {"cwd": "x" * 4000}, 126, "File name too long"),
        ("true", {"stdin": "gone"}, 127, "'{folder}/gone' as stdin"),
        ("true", {"stderr": "gone/log"}, 127, "stderr: there is no directory '{folder}/gone'"),
    ],
)
def test_a_task_that_cannot_start_says_why(node, command, options, exit_code, words):
    script(node.folder, "plain", b"#!/bin/sh\n", mode=0o644)
    script(node.folder, "windows", b"#!/bin/sh\r\necho\r\n")
    script(node.folder, "orphan", b"#!/no/python\n")
    script(node.folder, "headless", b"echo\n")
    result = node.run(command, **options)
    assert (result.outcome, result.exit_code) == (Outcome.NOT_LAUNCHED, exit_code)
    assert words.format(folder=node.folder) in result.detail


def test_streams_can_be_files(node):
    (node.folder / "in-5").write_text("data\n")
    (node.folder / "12-5.out").write_text("from an earlier, longer run\n")
    paths = {"stdin": "in-{index}", "stdout": "${ROTA_JOB_ID}-{index}.out", "stderr": "${HOME}"}
    assert node.run("cat; echo oops >&2", batch={"indexes": [5]}, **paths).exit_code == 0
    assert (node.folder / "12-5.out").read_text() == "data\n"
    assert (node.folder / "${HOME}").read_text() == "oops\n"


def test_both_streams_can_share_a_file(node):
    node.run("echo one; echo two >&2; echo three", stdout="log", stderr="./log")
    assert (node.folder / "log").read_text() == "one\ntwo\nthree\n"


def test_standard_input_is_empty_by_default(node):
    assert node.printed("wc -c") == "0\n"


def test_a_fifo_as_input_blocks_the_task_and_not_its_shepherd(node):
    os.mkfifo(node.folder / "fifo")
    assert node.run("cat", stdin="fifo", time_s=0.05).outcome is Outcome.TIMED_OUT
    serial = node.launch("cat", stdin="fifo")
    until(lambda: serial in node.started)
    (node.folder / "fifo").write_text("through\n")
    assert node.output(serial).tail == b"through\n"
