"""The README and the pages whose examples no other test runs."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from rota import Job, Task
from rota_cli.main import rota
from rota_nodeagent.config import load_config
from tests.support.waiting import until
from tests.telemetry.collector import Collector

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def block(page, words):
    """The page's one shell example that has these words."""
    (found,) = [each for each in blocks(page, "sh") if words in each]
    return found


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture
def shell(cluster, tmp_path):
    def run(script):
        path = f"{Path(sys.executable).parent}:{tmp_path}:{os.environ['PATH']}"
        options = {"env": cluster.env | {"PATH": path}, "cwd": tmp_path, "text": True}
        done = subprocess.run(["bash", "-ec", script], capture_output=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def program(path, line):
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


def test_the_readme_s_examples_run(cluster, shell, tmp_path, monkeypatch, capsys):
    program(tmp_path / "render", "echo frame $1")
    (tmp_path / "a b").touch()
    (tmp_path / "files.txt").write_text("a b\n")
    (tmp_path / "job.toml").write_text('[[tasks]]\ncommand = "true"\n')
    assert "frame 1000\n" in shell(blocks("README.md", "sh")[1].replace("rota web\n", ""))
    assert (tmp_path / "a b.gz").exists()

    monkeypatch.setenv("ROTA_HOME", str(cluster.home.path))
    exec(*blocks("README.md", "python"), {})
    assert capsys.readouterr().out == "100\n"


def test_the_examples_of_secrets_run(shell, tmp_path):
    program(tmp_path / "fetch", "echo fetching with $API_TOKEN")
    program(tmp_path / "psql", "echo asking with $PGPASSWORD")
    (tmp_path / "token.txt").write_text("one\n")
    script = blocks("docs/accounts-and-secrets.md", "sh")[-1]
    printed = shell(f"echo two | rota secret set staging\n{script}")
    assert "fetching with one\nasking with two\n" in printed


def test_the_examples_of_usage_run(shell, tmp_path):
    script = block("docs/audit.md", "rota usage")
    shell(f"rota run --project sky -- true\n{script}")
    assert ",sky,1,1," in (tmp_path / "usage.csv").read_text()


def test_the_examples_of_grants_run(shell):
    users = "rota user add ann; rota user add ann_lee"
    assert "ann.lee" in shell(f"{users}\n{block('docs/accounts-and-secrets.md', 'grant')}")


def test_the_examples_of_job_files_run(cluster, shell, tmp_path):
    for suffix in ("toml", "json", "xml"):
        (text,) = blocks("docs/job-files.md", suffix)
        (tmp_path / f"job.{suffix}").write_text(text.replace("1000", "3").replace("GiB", "0MiB"))
    program(tmp_path / "render", "touch $2.png")
    program(tmp_path / "ffmpeg", "echo encoding *.png")
    script = block("docs/job-files.md", "--dry-run").replace(" 12 ", " $job ")
    printed = shell(f"touch a.txt b.txt; job=$(rota submit --file job.json)\n{script}")
    assert printed.startswith("encoding 0001.png 0002.png 0003.png\n")
    assert 'name = "pack"' in printed
    until((tmp_path / "b.txt.gz").exists)


def test_the_examples_of_parameters_run(shell):
    assert shell(block("docs/scheduling.md", "rota config")).startswith("solver=4, viewer=10\n")


def test_the_examples_of_the_past_and_the_archive_run(cluster, shell, tmp_path):
    job = cluster.client.wait_for_job(cluster.client.queue_job(Job(tasks=[Task("true")]))).id
    script = "".join(block("docs/audit.md", words) for words in ("--at", "--through", "--expect"))
    for printed, ours in {
        " 12": f" {job}",
        "n3": "n1",
        "02:14": '"1ms ago"',
        "4711": str(cluster.client.get_status().position),
        '--through "30d ago"': "",
        "backup/": "$ROTA_HOME/",
    }.items():
        script = script.replace(printed, ours)
    said = shell(f"hash=$(rota audit verify | sed -n 's/^hash //p')\n{script}")
    assert "the archive is sound" in said
    assert f"job {job} finished" in said
    assert (tmp_path / "rota.db").exists()


@needs("curl")
def test_the_examples_of_http_run(cluster, shell):
    command = [*cluster.command, "serve", "web", "--port", "0"]
    with subprocess.Popen(command, env=cluster.env, stderr=subprocess.PIPE, text=True) as web:
        try:
            port = re.search(r"http://127.0.0.1:(\d+)", web.stderr.readline())[1]
            printed = shell(block("docs/http.md", "curl").replace("7682", port))
        finally:
            web.terminate()
    assert '"error"' not in printed
    assert "event: done" in printed


@needs("jq")
def test_the_examples_with_jq_run(shell):
    assert '"queue_jobs"' in shell(block("docs/bus.md", "jq"))
    script = block("docs/telemetry.md", "jq")
    assert " info leading, in epoch 1\n" in shell(f"cd $ROTA_HOME/logs\n{script}")


def test_the_example_of_tracing_runs(shell):
    script = re.sub("rota down.*", "", block("docs/telemetry.md", "TRACEPARENT"))
    with Collector() as collector:
        url = collector.variables["OTEL_EXPORTER_OTLP_ENDPOINT"]
        printed = shell(script.replace("http://127.0.0.1:4318", url))
        (span,) = until(lambda: collector.spans)
    assert printed.startswith(f"00-{span.trace}-")


def test_the_example_of_a_node_s_configuration_loads(tmp_path):
    (tmp_path / "node.toml").write_text(*blocks("docs/nodes.md", "toml"))
    assert load_config(tmp_path / "node.toml").groups == ["render"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_options_exist(page):
    for line in re.findall(
        r"^(?:\$ |sudo )?rota (\w.*)", "".join(blocks(page, "(?:sh|console)")), re.M
    ):
        words, command = shlex.split(re.split(r"[;|&<>\\]| -- ", line)[0], comments=True), rota
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        assert command, line
        known = {name for option in command.params for name in option.opts}
        assert {word for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path
