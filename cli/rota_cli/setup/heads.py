"""A head's files: what it is, its keys, and the configuration that its services read."""

import shutil
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rota.bus.credentials import Account, Authority
from rota.model.bounded import Name
from rota.model.errors import Conflict, Invalid
from rota.settings import HEAD_FILE, Access, Home, Party, write_private
from rota_cli.local.broker_config import BrokerConfig, Membership
from rota_cli.local.layout import head_layout
from rota_cli.setup.addresses import Address

_SHARED_KEYS = ("operator.nk", *(f"{account}.nk" for account in Account), "ca.key", "ca.pem")


class Head(Struct, frozen=True):
    address: Address
    others: list[Address]
    admin: Name

    @property
    def addresses(self) -> list[Address]:
        """Of all heads, in an order that they agree on."""
        return sorted([self.address, *self.others])

    @classmethod
    def load(cls, folder: Path) -> "Head | None":
        path = folder / HEAD_FILE
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Invalid(f"{path} is damaged ({error}); restore it from a backup") from None


class _Secret(Struct, frozen=True):
    """What the first head gives the other two, so that any of them can lead."""

    first: Head
    keys: dict[str, str]


def provision_head(home: Home, head: Head) -> None:
    """Keeps the keys that are there, and writes all else anew."""
    from rota_cli.setup.certificates import certify_head

    layout = head_layout(home)
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    layout.create()
    authority = Authority(layout.keys)
    certificates = certify_head(layout.keys, [head.address.host, "localhost", "127.0.0.1"])
    membership = None
    if head.others:
        own = head.address.for_heads
        routes = [str(each.for_heads) for each in head.addresses]
        membership = Membership(str(own.bound), routes, authority.derive("routes").hex(), str(own))
    host, port = head.address.bound
    name = f"head{head.addresses.index(head.address) + 1}"
    BrokerConfig(layout.broker, port, name, None, membership, host, certificates).write(authority)

    def access(party: Party, name: str) -> Access:
        urls = [each.url for each in head.addresses]
        return replace(authority.access(party, name, urls), ca=str(certificates.ca))

    access(Party.SERVICE, "head").save(layout.service_access)
    write_private(home.head / HEAD_FILE, msgspec.json.encode(head))
    access(Party.USER, head.admin).save(home.remote_access_file)


def write_secret(home: Home, head: Head) -> Path:
    keys = {name: (head_layout(home).keys / name).read_text() for name in _SHARED_KEYS}
    path = home.head / "heads.secret"
    write_private(path, msgspec.json.encode(_Secret(head, keys)))
    return path


def adopt_secret(home: Home, address: Address, data: bytes) -> Head:
    try:
        secret = msgspec.json.decode(data, type=_Secret)
        keys = {name: secret.keys[name] for name in _SHARED_KEYS}
    except (msgspec.DecodeError, UnicodeDecodeError, KeyError):
        raise Invalid("that is not the heads.secret file of a first head") from None
    if address not in secret.first.others:
        expected = " or ".join(map(str, secret.first.others))
        raise Invalid(f"the first head expects {expected}, not {address}")
    folder = head_layout(home).keys
    if home.has_head:
        if (folder / "ca.pem").read_text() != keys["ca.pem"]:
            raise Conflict(f"{home.head} holds the head of another cluster")
    else:
        shutil.rmtree(folder, ignore_errors=True)  # left by a set-up that failed
    for each in (home.path, home.head):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, text in keys.items():
        write_private(folder / name, text.encode())
    others = [each for each in secret.first.addresses if each != address]
    return Head(address, others, secret.first.admin)
