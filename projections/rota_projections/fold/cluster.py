"""Parameters and variables."""

import msgspec

from rota.model.events import ParameterSet, VariableSet
from rota.model.parameters import Parameters
from rota_projections.fold.ledger import Ledger
from rota_projections.store.tables import pack


def on_parameter_set(ledger: Ledger, event: ParameterSet) -> None:
    values = msgspec.structs.asdict(ledger.settings.parameters) | {event.name: event.value}
    ledger.settings.parameters = msgspec.convert(values, Parameters)
    ledger.tables.parameters.write((0,), ledger.position, ledger.settings.parameters)
    save_settings(ledger)


def on_variable_set(ledger: Ledger, event: VariableSet) -> None:
    ledger.tables.variables.write((event.name,), ledger.position, event.value)


def save_settings(ledger: Ledger) -> None:
    ledger.tables.saved.put(("settings", ""), pack(ledger.settings))
