"""Users and their roles."""

from rota.model.events import KeyAdded, UserAdded, UserRemoved
from rota.model.records import node_actor
from rota_projections.fold.cluster import save_settings
from rota_projections.fold.ledger import Ledger


def on_user_added(ledger: Ledger, event: UserAdded) -> None:
    ledger.settings.roles[event.user] = event.role
    ledger.tables.roles.write((event.user,), ledger.position, event.role)
    save_settings(ledger)


def on_user_removed(ledger: Ledger, event: UserRemoved) -> None:
    del ledger.settings.roles[event.user]
    ledger.tables.roles.write((event.user,), ledger.position, None)
    save_settings(ledger)


def on_key_added(ledger: Ledger, event: KeyAdded) -> None:
    if event.node:  # which may not have been added yet
        ledger.topics.add(node_actor(event.node))
