"""Who may do what on the bus, as NATS operator-mode JWTs.

Services and JetStream are in the inner account. Users and nodes are in the outer one, and reach the
inner only through service imports, across which the server puts in a reply subject of its own.
Subject permissions alone would let a caller aim a reply at the log.

Each enrolled key's JWT has a signer of its own, and works only while the outer account lists that
signer. So a broker that knows too little refuses a member, and never admits a former one.
"""

import base64
import hashlib
import hmac
import os
import time
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

import msgspec
import nkeys

from rota.bus import subjects
from rota.model.enrolment import Badge
from rota.model.errors import Invalid
from rota.model.ids import check_name
from rota.settings import Access, Party, write_private

_FROM_USERS = (subjects.COMMAND, subjects.QUERY)
_FROM_NODES = (subjects.HEARTBEAT, subjects.REPORT, subjects.OUTPUT, subjects.CALL)
_REPLY_WITHIN_NS = 120 * 10**9  # twice the longest long poll
_ENROLMENT_BYTES = 1 << 20
_NO_MESSAGE_LIMITS = {"subs": -1, "data": -1, "payload": -1}

_CREDS_FILE = """\
-----BEGIN NATS USER JWT-----
{jwt}
------END NATS USER JWT------

-----BEGIN USER NKEY SEED-----
{seed}
------END USER NKEY SEED------
"""


class Account(StrEnum):
    SYSTEM = "system"
    INNER = "inner"
    OUTER = "outer"


class Key:
    """An NKey pair."""

    def __init__(self, seed: str) -> None:
        self.seed = seed
        self._pair = nkeys.from_seed(seed.encode())
        self.public: str = self._pair.public_key.decode()

    @classmethod
    def generate(cls, kind: int = nkeys.PREFIX_BYTE_USER) -> "Key":
        return cls(nkeys.encode_seed(os.urandom(32), kind).decode())

    @classmethod
    def kept_at(cls, path: Path, kind: int = nkeys.PREFIX_BYTE_USER) -> "Key":
        """The key in the file, which is made if it is missing."""
        if not path.exists():
            write_private(path, cls.generate(kind).seed.encode())
        try:
            return cls(path.read_text().strip())
        except (nkeys.NkeysError, ValueError):
            raise Invalid(f"the key in {path} is damaged; restore it from a backup") from None

    def certify(self, subject_key: str, name: str, claims: dict[str, Any], **times: int) -> str:
        """A JWT, signed by this key, that says what another key may do."""
        claims = {
            "iat": int(time.time()),
            "iss": self.public,
            "sub": subject_key,
            "name": name,
            "nats": claims | {"version": 2},
            **times,
        }
        claims["jti"] = hashlib.sha256(msgspec.json.encode(claims)).hexdigest()
        parts = ({"typ": "JWT", "alg": "ed25519-nkey"}, claims)
        signed = b".".join(to_base64(msgspec.json.encode(part)) for part in parts)
        return (signed + b"." + to_base64(self._pair.sign(signed))).decode()


class Authority:
    """A cluster's signing keys, kept in a folder and made on first use."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._signers: dict[str, Key] = {}
        self._operator = Key.kept_at(folder / "operator.nk", nkeys.PREFIX_BYTE_OPERATOR)
        self._accounts = {
            account: Key.kept_at(folder / f"{account}.nk", nkeys.PREFIX_BYTE_ACCOUNT)
            for account in Account
        }

    def account_key(self, account: Account) -> str:
        return self._accounts[account].public

    def operator_jwt(self) -> str:
        claims = {"type": "operator", "system_account": self.account_key(Account.SYSTEM)}
        return self._operator.certify(self._operator.public, "rota", claims)

    def derive(self, purpose: str) -> bytes:
        """A secret that every head arrives at, and that is stored nowhere."""
        return hmac.digest(self._operator.seed.encode(), purpose.encode(), "sha256")

    def account_jwt(self, account: Account, enrolled: Iterable[str] = (), issued: int = 1) -> str:
        """By default it looks so old that a broker keeps any that it has been sent."""
        offers = {
            Account.INNER: [
                *(("service", subjects.every(each)) for each in _FROM_USERS + _FROM_NODES),
                ("service", subjects.every(subjects.ENROL)),
                ("stream", subjects.every(subjects.ORDERS)),
                ("stream", subjects.ROLL_CALL),
            ],
            Account.OUTER: [("service", subjects.every(subjects.SPOOL))],
        }
        limits = _NO_MESSAGE_LIMITS | {"conn": -1, "imports": -1, "exports": -1, "wildcards": True}
        if account is Account.INNER:
            # JetStream, with no limit of the account's own: 2.10 stores the message that goes
            # over one and then removes it, which leaves a hole in the log. A server's is safe.
            limits |= {"disk_storage": -1, "mem_storage": -1, "streams": -1, "consumer": -1}
        claims: dict[str, Any] = {"type": "account", "limits": limits}
        if account in offers:
            (other,) = offers.keys() - {account}
            claims["exports"] = [
                {"type": kind, "subject": subject}
                | ({"response_threshold": _REPLY_WITHIN_NS} if kind == "service" else {})
                for kind, subject in offers[account]
            ]
            claims["imports"] = [
                {"type": kind, "subject": subject, "account": self.account_key(other)}
                for kind, subject in offers[other]
            ]
        if signers := [self._signer(key).public for key in enrolled]:
            claims["signing_keys"] = signers
        return self._operator.certify(self.account_key(account), account, claims, iat=issued)

    def sign(self, badge: Badge) -> Badge:
        """A token stays able to connect until it expires, since the scheduler judges each use."""
        claims = {"type": "user"} | _NO_MESSAGE_LIMITS | _rights(Party(badge.bearer), badge.name)
        if badge.expires:
            expiry = int(badge.expires) + 1
            jwt = self._accounts[Account.OUTER].certify(badge.key, badge.name, claims, exp=expiry)
        else:
            claims["issuer_account"] = self.account_key(Account.OUTER)
            jwt = self._signer(badge.key).certify(badge.key, badge.name, claims)
        return msgspec.structs.replace(badge, jwt=jwt)

    def issue(self, party: Party, name: str, public_key: str) -> str:
        """A JWT that cannot be revoked, for whoever holds the signing keys anyway."""
        account = Account.INNER if party is Party.SERVICE else Account.OUTER
        return self._user_jwt(account, name, public_key, _rights(party, check_name(name)))

    def access(self, party: Party, name: str, servers: Sequence[str]) -> Access:
        """Credentials for a party on this machine, kept beside the signing keys."""
        key = Key.generate()
        jwt = self.issue(party, name, key.public)
        return Access(list(servers), name, self._keep(f"{party}-{name}", jwt, key), party=party)

    def system_access(self, servers: Sequence[str]) -> Access:
        """Credentials for asking the broker about itself."""
        key = Key.generate()
        jwt = self._user_jwt(Account.SYSTEM, "system", key.public, {})
        return Access(list(servers), "system", self._keep("system", jwt, key), party=Party.SERVICE)

    def _signer(self, key: str) -> Key:
        if key not in self._signers:
            seed = nkeys.encode_seed(self.derive(f"signer of {key}"), nkeys.PREFIX_BYTE_ACCOUNT)
            self._signers[key] = Key(seed.decode())
        return self._signers[key]

    def _user_jwt(self, account: Account, name: str, key: str, rights: dict[str, Any]) -> str:
        claims = {"type": "user"} | _NO_MESSAGE_LIMITS | rights
        return self._accounts[account].certify(key, name, claims)

    def _keep(self, stem: str, jwt: str, key: Key) -> str:
        path = self._folder / f"{stem}.creds"
        write_creds(path, jwt, key)
        return str(path)


def write_creds(path: Path, jwt: str, key: Key) -> None:
    """Writes the standard file that any NATS client connects with."""
    write_private(path, creds_text(jwt, key.seed).encode())


def creds_text(jwt: str, seed: str) -> str:
    return _CREDS_FILE.format(jwt=jwt, seed=seed)


def _rights(party: Party, name: str) -> dict[str, Any]:
    """Allow lists only: deny rules have been bypassed before."""

    def own(*prefixes: str) -> list[str]:
        return [subjects.of(prefix, name) for prefix in prefixes]

    inbox = f"{subjects.inbox(party, name)}.>"
    match party:
        case Party.USER:
            return {"pub": {"allow": own(*_FROM_USERS)}, "sub": {"allow": [inbox]}}
        case Party.NODE:
            heard = [*own(subjects.ORDERS, subjects.SPOOL), subjects.ROLL_CALL, inbox]
            return {
                "pub": {"allow": own(*_FROM_NODES)},
                "sub": {"allow": heard},
                "resp": {"max": 1, "ttl": _REPLY_WITHIN_NS},  # to answer spool reads
            }
        case Party.TOKEN:
            few = {"subs": 1, "payload": _ENROLMENT_BYTES}
            return {"pub": {"allow": own(subjects.ENROL)}, "sub": {"allow": [inbox]}} | few
        case Party.SERVICE:
            return {}


def to_base64(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def from_base64(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


def claims_of(jwt: str) -> dict[str, Any]:
    """Unchecked. What is no JWT claims nothing."""
    try:
        return msgspec.json.decode(from_base64(jwt.split(".")[1]), type=dict[str, Any])
    except (IndexError, ValueError):
        return {"iat": 0, "nats": {}}
