"""The newcomer's side of `rota login` and `rota join`. Its private key never leaves the machine."""

import asyncio
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from rota.bus import subjects
from rota.bus.connection import Bus
from rota.bus.credentials import Key, write_creds
from rota.model.enrolment import Badge, Enrol, Revoked
from rota.model.errors import Busy, Conflict, Unreachable
from rota.model.requests import Reply
from rota.settings import Access, Home, Party, write_private
from rota_cli.local.layout import NodeFolder
from rota_cli.local.provisioning import save_config
from rota_cli.setup.tokens import Token
from rota_nodeagent.config import NodeConfig

_PATIENCE_S = 30
_ANSWER_S = 5


def refuse_beside_local_cluster(home: Home) -> None:
    if home.is_supervised:
        raise Conflict(
            f"a local cluster is running in {home.path}; stop it with `rota down`, "
            "or set ROTA_HOME to another folder"
        )


def log_in(home: Home, token: Token) -> Access:
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)  # fails before the token is spent
    key = Key.generate()
    badge = _enrol(home, token, Enrol(key.public))
    access = _keep(home.path / "remote", token, badge.name, Party.USER, badge.jwt, key)
    access.save(home.remote_access_file)
    return access


def join_node(home: Home, token: Token, name: str, config: NodeConfig) -> Badge:
    """A node that is a member already stays as it is. One that was removed gets a new key."""
    from rota_nodeagent.hardware import describe, find_cpus

    node = NodeFolder(home.joined / name)
    if node.access.exists() and _trusted(Access.load(node.access)) != token.ca:
        raise Conflict(f"{name} belongs to another cluster; `rota down`, then delete {node.path}")
    hardware = describe(config, find_cpus(config))
    for folder in (home.path, home.joined):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    key_file = node.path / "node.nk"
    key = Key.kept_at(key_file)
    try:
        badge = _enrol(home, token, Enrol(key.public, name, hardware))
    except Revoked:
        key_file.unlink()
        key = Key.kept_at(key_file)
        badge = _enrol(home, token, Enrol(key.public, name, hardware))
    save_config(node, config)
    _keep(node.path, token, name, Party.NODE, badge.jwt, key).save(node.access)
    return badge


def _trusted(access: Access) -> str | None:
    return Path(access.ca).read_text() if access.ca else None


def _keep(folder: Path, token: Token, name: str, party: Party, jwt: str, key: Key) -> Access:
    creds, ca = folder / f"{party}.creds", folder / "ca.pem"
    write_creds(creds, jwt, key)
    if token.ca:
        write_private(ca, token.ca.encode())
    return Access(token.servers, name, str(creds), str(ca) if token.ca else None, party)


def _enrol(home: Home, token: Token, request: Enrol) -> Badge:
    key = Key(token.seed)
    with TemporaryDirectory(dir=home.path) as scratch:
        access = _keep(Path(scratch), token, key.public, Party.TOKEN, token.jwt, key)
        return asyncio.run(_ask(access, request))


async def _ask(access: Access, request: Enrol) -> Badge:
    try:
        bus = await Bus.connect(access)
    except Unreachable as problem:
        raise Unreachable(_diagnosis(str(problem), access)) from None
    subject, deadline = subjects.of(subjects.ENROL, access.name), time.monotonic() + _PATIENCE_S
    try:
        while True:
            try:
                answer = await bus.request(subject, msgspec.json.encode(request), _ANSWER_S)
                reply = msgspec.json.decode(answer, type=Reply[Badge])
                reply.raise_error()
                assert reply.result
                return reply.result
            except (Busy, Unreachable) as problem:
                if time.monotonic() > deadline:
                    advice = "see `rota status` on the head"
                    raise Unreachable(f"no scheduler answered ({problem}); {advice}") from None
            await asyncio.sleep(0.1)
    finally:
        await bus.close()


def _diagnosis(problem: str, access: Access) -> str:
    if os.fspath(access.creds) in problem:
        return "the head refused the token: it has expired, or it is for another cluster"
    if "certificate" in problem or "secure connection" in problem:
        return f"{problem}\nWhat answers there is not the head that this token names."
    return f"{problem}\nCheck that the head is running, and that no firewall closes its port."
