import json
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import get_args

import pytest
from msgspec.structs import replace

from rota import Job, Task
from rota.bus.credentials import Authority
from rota.model.commands import AnyCommand
from rota.model.queries import AnyQuery
from rota.settings import Access, Party
from rota_cli.setup.certificates import certify_head
from rota_projections.web import protocol, reading
from rota_projections.web.tokens import SealKey, make_token
from tests.support.waiting import until
from tests.web.serving import Web, events, refusal, result


def queue(api, command, **task):
    return result(
        api.post("queue_jobs", json={"jobs": [{"tasks": [{"command": command, **task}]}]})
    )[0]


def wait(api, job_id):
    def ended():
        return result(api.get("watch_job", params={"job_id": job_id}))["end_time"]

    until(ended)


def new_user(cluster, name, folder):
    cluster.client.add_user(name)
    facts = json.loads(cluster.rota("user", "creds", name, "--to", folder, "--json").stdout)
    return Access(facts["servers"], name, facts["creds"])


def test_a_job_is_submitted_once_and_read_back(api):
    job = {"name": "é & <b>", "project": "12", "tasks": [{"command": "true", "sweep": "1-5"}]}
    body = {"jobs": [job], "request_id": "only-once"}
    first = api.post("queue_jobs", json=body)
    (job_id,) = result(first)
    assert result(api.post("queue_jobs", json=body)) == [job_id]
    wait(api, job_id)
    assert refusal(api.post("requeue_jobs", json={"job_ids": [job_id]})) == (409, "conflict")

    wanted = {"project": "12", "states": ["failed", "finished"], "newest_first": True}
    (row,) = result(api.get("list_jobs", params=wanted))["rows"]
    assert (row["name"], row["counters"]["finished_task_count"]) == ("é & <b>", 5)
    for at in (first.json()["position"], row["submit_time"]):
        past = result(api.get("get_job", params={"job_id": job_id, "at": at}))
        assert past["counters"]["finished_task_count"] == 0


def test_every_type_of_request_has_a_route_and_an_entry(web):
    stranger = web.client()
    paths = stranger.get("openapi.json").json()["paths"]
    tags = {kind.__struct_config__.tag for kind in (*get_args(AnyCommand), *get_args(AnyQuery))}
    assert {path.split("/")[2] for path in paths} == tags - {"part"}
    for path, (method,) in paths.items():
        assert refusal(stranger.request(method, web.url + path)) == (401, "unauthorized")


@pytest.mark.parametrize(
    ("method", "path", "body", "expected", "words"),
    [
        ("GET", "get_job?job_id=999999", None, (404, "not_found"), "no job 999999"),
        ("GET", "get_job?job_id=x", None, (400, "invalid"), "job_id"),
        ("GET", "get_job?job_id=1&job_id=2", None, (400, "invalid"), "twice"),
        ("GET", "get_job?jobid=1", None, (400, "invalid"), "did you mean 'job_id'"),
        ("GET", "get_jab", None, (404, "not_found"), "did you mean 'get_job'"),
        ("GET", "cancel_jobs?job_ids=1", None, (405, "method_not_allowed"), "POST"),
        ("GET", "watch_job/stream?job_id=999999", None, (404, "not_found"), "no job"),
        ("POST", "cancel_jobs", b"{", (400, "invalid"), "truncated"),
        ("POST", "set_parameter", b'{"value":' + b"[" * 10**5, (400, "invalid"), "nested"),
        ("POST", "cancel_jobs", b'{"type":"requeue_jobs"}', (400, "invalid"), "type"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_refusal_has_its_status_and_names_the_cause(api, method, path, body, expected, words):
    response = api.request(method, path, content=body, headers={"Content-Type": "application/json"})
    assert refusal(response) == expected
    assert words in response.json()["error"]["message"]


def test_a_token_has_its_users_rights_until_the_user_is_removed(cluster, web, api, tmp_path):
    job_id = queue(api, "echo private")
    wait(api, job_id)
    alice = web.client(web.token(new_user(cluster, "alice", tmp_path)))
    assert result(alice.get("get_identity")) == {"user": "alice", "role": "user"}
    assert result(alice.get("get_job", params={"job_id": job_id}))["terms"] is None
    assert refusal(alice.get("list_output", params={"job_id": job_id})) == (403, "forbidden")
    assert refusal(alice.post("pause_nodes", json={"nodes": ["n1"]})) == (403, "forbidden")

    with alice.stream("GET", "events/stream") as response:
        cluster.client.remove_user("alice")
        *_, last = events(response)
    assert (last["event"], last["data"]["error"]["code"]) == ("refusal", "unauthorized")
    assert refusal(alice.get("get_identity")) == (401, "unauthorized")


def test_only_a_good_token_is_taken(cluster, web, token, tmp_path):
    admin = cluster.home.user_access()
    bob = new_user(cluster, "bob", tmp_path)
    bad_tokens = {
        "expired": web.token(admin, lifetime_s=-1),
        "cut": token[:-8],
        "for another service": make_token(admin, SealKey().public, 60),
        "of another cluster": web.token(Authority(tmp_path).access(Party.USER, admin.name, [])),
        "under another's name": web.token(replace(bob, name=admin.name)),
    }
    client = web.client()
    for flaw, bad in bad_tokens.items():
        response = client.get("get_identity", headers={"Authorization": f"Bearer {bad}"})
        assert refusal(response) == (401, "unauthorized"), flaw
    assert token not in web.log.read_text()


def test_a_stream_ends_when_its_token_expires(cluster, web, api):
    def streamed():
        start = time.monotonic()
        brief = web.token(cluster.home.user_access(), lifetime_s=next(lifetimes))
        with api.stream(
            "GET", "events/stream", headers={"Authorization": f"Bearer {brief}"}
        ) as response:
            if response.status_code != 200:  # it expired on the way
                return None
            for number, event in enumerate(events(response)):
                assert time.monotonic() - start < 60
                api.post("set_variable", json={"name": "NEWS", "value": str(number)})
                last = event
            return last

    lifetimes = iter((0.3, 2, 10))
    assert "expired" in until(streamed)["data"]["error"]["message"]


def test_a_stream_resumes_after_a_restart_without_gap_or_repeat(cluster, token):
    with Web(cluster.env) as web:
        api = web.client(token)
        job_id = queue(api, "true", sweep="1-40")
        wanted = {"job_id": job_id, "limit": 7}
        with api.stream("GET", "watch_tasks/stream", params=wanted) as response:
            first = next(event for event in events(response) if event["data"]["result"]["rows"])
            web.stop()
        web.start()
        headers = {"Last-Event-ID": first["id"]}
        with api.stream("GET", "watch_tasks/stream", params=wanted, headers=headers) as response:
            *rest, last = events(response)
    indexes = [row["index"] for event in (first, *rest) for row in event["data"]["result"]["rows"]]
    assert sorted(indexes) == list(range(1, 41))
    assert last["event"] == "done"


@pytest.mark.parametrize("tls", [False, True])
def test_a_stop_drops_a_waiting_request_and_logs_no_error(cluster, token, tmp_path, tls):
    job_id = cluster.client.add_job(Job(tasks=[Task("true")]))
    files = certify_head(tmp_path, ["127.0.0.1"])
    trust = ssl.create_default_context(cafile=files.ca)
    options = ("--tls-cert", files.certificate, "--tls-key", files.key) if tls else ()
    with Web(cluster.env, *options) as web:
        plain = socket.create_connection(("127.0.0.1", web.port))
        with trust.wrap_socket(plain, server_hostname="127.0.0.1") if tls else plain as waiting:
            target = f"/api/watch_job?job_id={job_id}&wait_s=30"
            head = f"GET {target} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}"
            waiting.sendall(f"{head}\r\n\r\n".encode())
            later = web.client(token, verify=trust).get("get_job", params={"job_id": job_id})
            assert result(later)["state"] == "configuring"
            web.stop()
            assert waiting.recv(1) == b""
    assert '"error"' not in web.log.read_text()


def test_streams_follow_a_job_and_its_events(api):
    job_id = queue(api, "sleep 600")
    with api.stream("GET", "watch_job/stream", params={"job_id": job_id}) as response:
        news = events(response)
        assert next(news)["data"]["result"]["end_time"] is None
        api.post("cancel_jobs", json={"job_ids": [job_id]})
        *_, ended, _ = news
    assert ended["data"]["result"]["state"] == "canceled"

    wanted = {"job_id": job_id, "after": 0, "limit": 1}
    with api.stream("GET", "events/stream", params=wanted) as response:
        first = next(events(response))
    with api.stream(
        "GET", "events/stream", params=wanted, headers={"Last-Event-ID": first["id"]}
    ) as response:
        second = next(events(response))
    rows = [row for event in (first, second) for row in event["data"]["result"]["rows"]]
    assert rows == result(api.get("events", params={"job_id": job_id}))["rows"][: len(rows)]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.invalid"},
        {"Host": "127.0.0.1.rebound.invalid", "Origin": "http://127.0.0.1.rebound.invalid"},
    ],
)
def test_another_site_is_refused_even_with_a_token(api, headers):
    response = api.post("new_command_id", headers=headers)
    assert refusal(response) == (403, "forbidden")
    assert "access-control-allow-origin" not in response.headers


def test_a_ticket_buys_its_token_once(web, api, token):
    body, stranger = {"ticket": result(api.post("session/ticket"))}, web.client()
    assert result(stranger.post("session/token", json=body)) == token
    assert refusal(stranger.post("session/token", json=body)) == (401, "unauthorized")


def test_bodies_and_heads_are_bounded(api):
    pieces = (b" " * 65536 for _ in range(reading.BODY_BYTES // 65536 + 1))
    assert refusal(api.post("queue_jobs", content=pieces)) == (413, "too_large")
    assert refusal(api.post("session/token", content=b" " * 2000)) == (413, "too_large")
    assert api.get("get_status", headers={"Padding": "x" * protocol.HEAD_BYTES}).status_code == 431


def test_a_command_too_large_for_one_message_gets_through(api):
    job = {"tasks": [{"command": "true", "items": [f"{n:01000}" for n in range(3000)]}]}
    (job_id,) = result(api.post("add_jobs", json={"jobs": [job]}))
    assert result(api.get("get_job", params={"job_id": job_id}))["counters"]["task_count"] == 3000


def test_connections_past_the_limit_are_turned_away(cluster):
    def status(stack):
        connection = socket.create_connection(("127.0.0.1", web.port), timeout=60)
        stack.enter_context(connection).sendall(
            b"GET /api/session/key HTTP/1.1\r\nHost: localhost\r\n\r\n"
        )
        try:
            return connection.recv(100)[9:12]
        except ConnectionResetError:  # it was closed with the request unread
            return b"503"

    with Web(cluster.env) as web, ExitStack() as later:
        with ExitStack() as held:
            for _ in range(protocol.MOST_CONNECTIONS):
                held.enter_context(socket.create_connection(("127.0.0.1", web.port), timeout=60))
            assert status(held) == b"503"
        until(lambda: status(later) == b"200")


def test_commands_that_start_at_once_agree_on_the_key(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        keys = pool.map(SealKey.kept_at, [tmp_path / "web.key"] * 8)
    assert len({key.public for key in keys}) == 1
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [
        ("web.key", 0o600)
    ]


def test_it_leaves_loopback_only_with_tls(cluster, tmp_path):
    refused = cluster.rota("serve", "web", "--host", "0.0.0.0", check=False)
    assert (refused.returncode, "needs --tls-cert" in refused.stderr) == (2, True)

    files = certify_head(tmp_path, ["127.0.0.1"])
    with Web(cluster.env, "--tls-cert", files.certificate, "--tls-key", files.key) as web:
        trusting = cluster.env | {"SSL_CERT_FILE": str(files.ca)}
        token = cluster.rota("web", "--token", "--url", web.url, env=trusting).stdout.strip()
        api = web.client(token, verify=ssl.create_default_context(cafile=files.ca))
        assert result(api.get("get_identity", headers={"Host": "head"}))["role"] == "admin"
        untrusted = cluster.rota("web", "--token", "--url", web.url, check=False)
    assert (untrusted.returncode, untrusted.stdout) == (3, "")
    assert "set SSL_CERT_FILE" in untrusted.stderr
