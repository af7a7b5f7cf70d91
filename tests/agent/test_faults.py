"""Whatever dies or runs out on a node, nothing runs twice and nothing is left behind."""

import fcntl
import shutil
import signal
import subprocess
from contextlib import closing

import psutil
import pytest
from msgspec.structs import replace

from rota.bus import subjects
from rota.model.errors import Conflict
from rota.model.reports import Outcome
from rota_nodeagent.keeper import shut_down
from rota_nodeagent.spool import Spool
from tests.agent.rig import Head, Rig, is_frozen, is_gone, kill
from tests.support.waiting import until

LONG = "setsid sh -c 'echo $$ > apart; exec sleep 600' & echo $$ > main; wait"
GATED = "echo $$ > {name}; until [ -e go ]; do sleep 0.01; done; echo once >> {name}.log; echo done"


def family(node):
    """The running `LONG` task, the process that it set apart, its shepherd and the keeper."""
    main, apart = node.process_of("main"), node.process_of("apart")
    return main, apart, main.parent(), main.parent().parent()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_new_agent_finds_running_tasks_and_can_stop_them(start_node, ending):
    node = start_node()
    serial = node.launch(LONG)
    main, apart, *_ = family(node)
    incarnation = node.heartbeat().incarnation
    node.kill(ending)
    seen = len(node.heartbeats)
    node.start()

    first = node.heartbeats[seen]
    assert (first.incarnation, first.applied, first.held) == (incarnation, serial, [serial])
    assert first.hardware and [usage.serial for usage in first.running] == [serial]
    node.stop(serial, grace_s=60)
    assert node.result(serial).outcome is Outcome.STOPPED
    assert is_gone(main) and is_gone(apart)


def test_a_new_agent_reports_what_ended_while_there_was_none(start_node):
    node = start_node()
    serial = node.launch(GATED.format(name="main"))
    shepherd = node.process_of("main").parent()
    keeper = shepherd.parent()
    node.kill()
    (node.folder / "go").touch()
    until(lambda: is_gone(shepherd) and is_gone(keeper))

    node.start()
    assert node.result(serial).exit_code == 0
    assert node.read(node.output(serial).locator) == b"done\n"
    assert (node.folder / "main.log").read_text() == "once\n"


def test_killing_the_agent_amid_short_tasks_runs_none_twice_and_loses_no_result(start_node):
    node = start_node()
    serials = []
    for _ in range(4):
        for core in range(4):
            indexes = list(range(len(serials) + 1, len(serials) + 41))
            node.launch("echo {index} >> ran", cores=(core,), count=40, batch={"indexes": indexes})
            serials += indexes
        node.result(serials[-160])
        node.kill()
        node.start()
    last = node.heartbeat(lambda heartbeat: heartbeat.applied == serials[-1])
    until(lambda: node.results.keys() >= set(last.held))
    exited = [serial for serial, result in node.results.items() if result.exit_code == 0]
    assert sorted(map(int, (node.folder / "ran").read_text().split())) == sorted(exited)


def test_a_result_is_repeated_until_it_is_logged_and_then_its_journal_goes(start_node):
    node = start_node()
    serial = node.run("true").serial
    node.results.clear()
    node.result(serial)
    node.log(serial)
    node.heartbeat(lambda heartbeat: not heartbeat.held)
    until(lambda: b'"held":[]' in (node.spool / "checkpoint").read_bytes())

    node.kill()
    assert node.start().heartbeat().held == []
    until(lambda: not any((node.spool / "shepherds").iterdir()))


def test_a_killed_shepherds_task_is_lost_only_once_it_is_gone(start_node):
    node = start_node()
    serial = node.launch("echo so far; " + LONG, memory=1 << 30)
    main, apart, shepherd, _ = family(node)
    node.output(serial, ended=False)
    shepherd.kill()
    assert node.result(serial).outcome is Outcome.LOST
    assert not main.is_running() and not apart.is_running()
    assert node.output(serial).tail == b"so far\n"
    assert node.run("true").exit_code == 0


def test_tasks_survive_their_keeper_and_are_still_found_if_the_shepherd_dies_too(start_node):
    node = start_node()
    serial = node.launch(LONG)
    main, apart, shepherd, keeper = family(node)
    kill(keeper)
    assert node.run("true", cores=(1,)).exit_code == 0
    assert not is_gone(main)
    shepherd.kill()
    assert node.result(serial).outcome is Outcome.LOST
    assert is_gone(main) and is_gone(apart)


def test_the_keeper_ends_a_shepherd_that_is_stuck_past_its_lease(start_node):
    node = start_node()
    # Opening a file on which another process holds a lease blocks, as a dead file server would.
    with open(node.folder / "input", "w") as leased:
        usual_handler = signal.signal(signal.SIGIO, signal.SIG_IGN)
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        node.lease = replace(node.lease, duration_s=1)
        node.heartbeat()
        result = until(lambda: (last := node.run("cat", stdin="input")).start_time and last)
    signal.signal(signal.SIGIO, usual_handler)
    assert result.outcome is Outcome.LOST


def test_past_its_lease_a_node_freezes_then_kills_the_revoked_and_thaws_the_rest(start_node):
    node = start_node()
    given_away = node.launch(LONG, cores=(0,))
    kept = node.launch(GATED.format(name="kept"), cores=(1,))
    node.launch(GATED.format(name="only"), cores=(2,), rerunnable=False)
    main, apart, *_ = family(node)
    kept_process, only = node.process_of("kept"), node.process_of("only")

    usual, node.lease = node.lease, replace(node.lease, duration_s=0.001)
    until(lambda: all(map(is_frozen, (main, apart, kept_process))))
    assert not is_frozen(only)
    node.kill()
    node.lease = replace(usual, revoked=[given_away])
    node.start()

    until(lambda: is_gone(main) and is_gone(apart))
    (node.folder / "go").touch()
    assert (node.result(kept).exit_code, node.result(kept).thawed) == (0, True)
    node.heartbeat(lambda heartbeat: given_away not in heartbeat.held)
    assert given_away not in node.results


def test_a_new_spool_is_a_new_incarnation_and_the_old_ones_tasks_end(start_node):
    node = start_node()
    node.launch(LONG)
    processes = family(node)
    before = node.heartbeat().incarnation
    node.kill()
    shutil.rmtree(node.spool)
    until(lambda: all(map(is_gone, processes)))
    node.forget_orders()
    assert node.start().heartbeat().incarnation != before


def test_after_a_reboot_nothing_is_held(start_node):
    node = start_node()
    serial = node.run("echo kept").serial
    before = node.heartbeat().incarnation
    node.kill()
    ledger = node.spool / "ledger"
    ledger.write_text(ledger.read_text().replace(before.partition("/")[0], "an earlier boot"))
    node.forget_orders()
    after = node.start().heartbeat()
    assert (after.incarnation != before, after.applied, after.held) == (True, 0, [])
    assert node.read(node.output(serial).locator) == b"kept\n"


def test_shutting_a_node_down_leaves_no_process_and_its_tasks_lost(start_node):
    node = start_node()
    serial = node.launch(LONG)
    processes = family(node)
    node.kill()
    shut_down(node.spool)
    assert all(map(is_gone, processes))
    assert node.start().result(serial).outcome is Outcome.LOST


def test_a_spool_has_one_agent(start_node):
    with pytest.raises(Conflict, match="another agent"):
        Spool(start_node().spool)


def test_a_spool_may_be_deeper_than_a_socket_address(start_node, tmp_path):
    assert start_node(spool=tmp_path / ("deep " * 40) / "spool").printed("echo hi") == "hi\n"


def test_a_roll_call_brings_a_heartbeat_with_the_hardware(node):
    seen = len(node.heartbeats)
    node.head.loop.call_soon_threadsafe(node.head.bus.publish, subjects.ROLL_CALL, b"")
    until(lambda: any(heartbeat.hardware for heartbeat in node.heartbeats[seen:]))


def test_garbage_on_the_bus_harms_nothing(node):
    async def send_garbage():
        for data in (b"", b"\xff", b"[" * 100_000, b'{"epoch": "x"}'):
            node.head.bus.publish(subjects.of(subjects.ORDERS, node.name), data)

    node.head.call(send_garbage())
    assert node.run("true").exit_code == 0


def test_a_result_outlasts_a_broker_outage(broker, tmp_path):
    with closing(Head(broker)) as head, closing(Rig(head, tmp_path)) as node:
        serial = node.start().launch(GATED.format(name="main"))
        main = node.process_of("main")
        broker.kill()
        (node.folder / "go").touch()
        until(lambda: is_gone(main))
        broker.start()
        assert node.result(serial).exit_code == 0


def test_with_too_few_descriptors_attempts_are_handed_back_with_the_reason(start_node):
    node = start_node(cores=16, wrapper=["prlimit", "--nofile=40"])
    wait = "until [ -e go ]; do sleep 0.05; done; echo done"
    serials = [node.launch(wait, cores=(core,)) for core in range(16)]
    assert node.result(serials[-1]).outcome is Outcome.RETURNED
    assert any("Too many open files" in heartbeat.trouble for heartbeat in node.heartbeats)
    (node.folder / "go").touch()
    assert node.result(serials[0]).exit_code == 0
    assert node.output(serials[0]).tail == b"done\n"


def test_tasks_keep_the_usual_limit_on_descriptors(start_node):
    node = start_node(wrapper=["prlimit", "--nofile=100:200"])
    assert psutil.Process(node.process.pid).rlimit(psutil.RLIMIT_NOFILE) == (200, 200)
    assert node.printed("ulimit -n") == "100\n"


@pytest.fixture
def mounted_disk(tmp_path):
    """Unlike `small_disk`, it has a path that survives being resolved, as a spool's is."""
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "rota-test", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_spool_loses_no_result_says_why_and_recovers(mounted_disk, start_node):
    node = start_node(spool=mounted_disk / "spool")
    quiet = node.launch("echo $$ > quiet; until [ -e go ]; do sleep 0.01; done", cores=(0,))
    loud = node.launch(GATED.format(name="loud"), cores=(1,))
    node.process_of("quiet"), node.process_of("loud")
    with pytest.raises(OSError, match="No space"):
        (mounted_disk / "filler").write_bytes(bytes(3 << 20))

    refused = node.run("touch ran", cores=(2,))
    assert refused.outcome is Outcome.RETURNED and not (node.folder / "ran").exists()
    node.heartbeat(lambda heartbeat: "the spool is full" in heartbeat.trouble)
    (node.folder / "go").touch()
    assert (node.result(quiet).outcome, node.result(quiet).exit_code) == (Outcome.EXITED, 0)
    assert node.result(loud).exit_code == 141
    assert "could not store its output: No space left" in node.result(loud).detail

    (mounted_disk / "filler").unlink()
    node.heartbeat(lambda heartbeat: not heartbeat.trouble)
    assert node.printed("echo again", cores=(2,)) == "again\n"
