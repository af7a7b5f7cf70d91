"""How users and nodes come to hold credentials. Only public keys ever cross the bus."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from rota.model.bounded import Name
from rota.model.errors import Forbidden
from rota.model.hardware import Hardware
from rota.model.requests import Command, Request
from rota.model.states import Role

PublicKey = Annotated[str, Meta(pattern=r"^U[A-Z2-7]{55}$(?!\n)")]

LONGEST_TOKEN_S = 90 * 86400
MOST_KEYS = 10_000
"""Each is listed in one JWT, which brokers take up to 1 MiB of."""


class Revoked(Forbidden):
    """The key was revoked, and stays so for ever."""

    code = "revoked"


class Bearer(StrEnum):
    USER = "user"
    NODE = "node"
    TOKEN = "token"


class Badge(Struct, frozen=True, omit_defaults=True):
    """What a key may connect as. The JWT says so to the broker, and is useless without the key."""

    bearer: Bearer
    name: str
    key: str
    expires: float | None = None
    pending: bool = False  # the broker refuses it until its node is approved
    jwt: str = ""


class AddUser(Command[None], frozen=True):
    """Adds a user, or changes a user's role. `reset` revokes all of their keys and tokens."""

    user: Name
    role: Role | None = None
    reset: bool = False


class RemoveUsers(Command[None], frozen=True):
    """Cancels these users' jobs, revokes their keys and tokens, and cuts their connections."""

    users: Annotated[list[Name], Meta(max_length=MOST_KEYS)]


class AddKey(Command[None], frozen=True):
    """Lets whoever holds a key connect as a user."""

    user: Name
    key: PublicKey


class AddToken(Command[None], frozen=True):
    """Lets whoever holds a key log in once as `user` or, without one, join any number of nodes."""

    key: PublicKey
    lifetime_s: Annotated[float, Meta(gt=0, le=LONGEST_TOKEN_S)]
    user: Name | None = None
    approve: bool = False  # the nodes that join with it


class WithdrawJoinTokens(Command[None], frozen=True):
    """Ends every join token. Nodes that have joined stay."""


class GetBadge(Command[Badge], frozen=True):
    """The JWT of a key or a token. It changes nothing, but only the scheduler can sign."""

    key: PublicKey


class Enrol(Request[Badge], frozen=True):
    """All that a token can ask: credentials for a new key. It is safe to repeat."""

    key: PublicKey
    node: Name | None = None
    hardware: Hardware | None = None


UserCommand = AddUser | RemoveUsers | AddKey | AddToken | WithdrawJoinTokens | GetBadge
