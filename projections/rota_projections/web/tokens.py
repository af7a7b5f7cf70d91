"""A token is a user's own bus credentials and an expiry, sealed to one web service's key.

Only that service can open it, so a token shows nobody the credentials, and its expiry is fixed.
The key grants nothing by itself, and only the broker can say whether what is inside is good.
"""

import base64
import re
import time
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey, SealedBox

from rota.model.bounded import Name
from rota.model.errors import Invalid
from rota.settings import Access, create_private
from rota_projections.web.refusals import Unauthorized

_PREFIX = "rota1."
_JWT = r"eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+"
_SEED = r"SU[A-Z2-7]{56}"
_REMEMBERED = 1024  # opening costs more than all the rest of a query


class Credentials(Struct, frozen=True, array_like=True):
    user: Name
    jwt: Annotated[str, Meta(pattern=rf"\A{_JWT}\Z")]
    seed: Annotated[str, Meta(pattern=rf"\A{_SEED}\Z")]


class Login(Struct, frozen=True, array_like=True):
    credentials: Credentials
    expiry_time: float

    def check(self) -> None:
        if not time.time() < self.expiry_time:
            raise Unauthorized("the token has expired; `rota web` gives another")


def make_token(access: Access, public_key: str, lifetime_s: float) -> str:
    text = Path(access.creds).read_text(encoding="utf-8-sig", errors="replace")
    jwt, seed = re.search(_JWT, text), re.search(rf"\b{_SEED}\b", text)
    if not (jwt and seed):
        raise Invalid(f"{access.creds} is not a .creds file")
    login = Login(Credentials(access.name, jwt[0], seed[0]), time.time() + lifetime_s)
    sealed = SealedBox(PublicKey(bytes.fromhex(public_key))).encrypt(msgspec.msgpack.encode(login))
    return _PREFIX + base64.urlsafe_b64encode(sealed).decode()


class SealKey:
    """What a service opens tokens with. With a new one, all earlier tokens are void."""

    def __init__(self, secret: bytes | None = None) -> None:
        key = PrivateKey.generate() if secret is None else PrivateKey(secret)
        self.public = bytes(key.public_key).hex()
        self._box = SealedBox(key)
        self._unsealed = lru_cache(_REMEMBERED)(self._unseal)

    @classmethod
    def kept_at(cls, path: Path) -> "SealKey":
        """The key in the file, which is made if it is missing."""
        try:
            return cls(create_private(path, bytes(PrivateKey.generate())))
        except CryptoError:
            raise Invalid(f"{path} is damaged; delete it, which ends all tokens") from None

    def open(self, token: str) -> Login:
        login = self._unsealed(token)
        login.check()
        return login

    def _unseal(self, token: str) -> Login:
        try:
            sealed = base64.urlsafe_b64decode(token.removeprefix(_PREFIX))
            return msgspec.msgpack.decode(self._box.decrypt(sealed), type=Login)
        except (ValueError, CryptoError, msgspec.DecodeError, RecursionError):
            raise Unauthorized("the token is not for this service; see `rota web --help`") from None
