"""Tokens: all that a new member needs to find the cluster, trust it and enrol, as one word."""

import re
import sys
import time
import zlib
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from rota.bus.credentials import Key, from_base64, to_base64
from rota.model.enrolment import AddToken, GetBadge
from rota.model.errors import Forbidden, Invalid
from rota.settings import Access
from rota_cli.display.text import say, shown
from rota_cli.setup.addresses import Address

if TYPE_CHECKING:
    from rota.client.cluster import Cluster

_PREFIX = "rota1"
_MOST_BYTES = 64 * 1024


class Token(Struct, frozen=True, array_like=True):
    verb: str  # "join" or "login"
    expires: float
    issuer: str
    servers: list[str]
    ca: str | None  # the certificate itself; a local cluster has none
    seed: str
    jwt_parts: list[bytes]  # decoded, which compresses far better

    @property
    def jwt(self) -> str:
        return b".".join(map(to_base64, self.jwt_parts)).decode()

    def at(self, address: Address | None) -> "Token":
        """For a head that is reached by another way. It must still show the same certificate."""
        return msgspec.structs.replace(self, servers=[address.url]) if address else self

    def __str__(self) -> str:
        return _PREFIX + to_base64(zlib.compress(msgspec.msgpack.encode(self), 9)).decode()

    @classmethod
    def parse(cls, text: str) -> "Token":
        """It may have been wrapped, or come with the rest of its command line."""
        found = re.search(rf"{_PREFIX}([\w-]+)", "".join(text.split()), re.ASCII)
        if not found:
            raise Invalid(f"that is not a token; one begins with {_PREFIX!r}")
        try:
            inflating = zlib.decompressobj()
            packed = inflating.decompress(from_base64(found[1]), _MOST_BYTES)
            if inflating.eof:
                return msgspec.msgpack.decode(packed, type=cls)
        except (zlib.error, ValueError):
            pass
        raise Invalid("the token is damaged or cut short; copy all of it again")


def read_token(words: Sequence[str], verb: str) -> Token:
    if words and tuple(words) != ("-",):
        text = " ".join(words)
    elif sys.stdin.isatty():
        say("paste the token, then press Enter")
        text = sys.stdin.readline()
    else:
        text = sys.stdin.buffer.read(_MOST_BYTES).decode("ascii", errors="ignore")
    token = Token.parse(text)
    if token.verb != verb:
        raise Invalid(f"this token is for `rota {token.verb}`, not `rota {verb}`")
    if token.expires <= time.time():
        when = shown(datetime.fromtimestamp(token.expires))
        raise Forbidden(f"this token expired at {when}; ask an admin for another")
    return token


def make_token(
    cluster: "Cluster",
    access: Access,
    lifetime_s: float,
    *,
    user: str | None = None,
    approve: bool = False,
) -> Token:
    """Its private key is made here, so the cluster never sees it."""
    key = Key.generate()
    cluster.send(AddToken(key.public, lifetime_s, user, approve))
    badge = cluster.send(GetBadge(key.public))
    return Token(
        verb="login" if user else "join",
        expires=badge.expires or 0,
        issuer=access.name,
        servers=access.servers,
        ca=Path(access.ca).read_text() if access.ca else None,
        seed=key.seed,
        jwt_parts=[from_base64(part) for part in badge.jwt.split(".")],
    )
