"""Cluster parameters and variables."""

import msgspec

from rota.engine.decide.decision import Decision, require_admin
from rota.engine.state import State
from rota.model.commands import NoteArchiving, RequireAdmin, SetParameter, SetVariable
from rota.model.events import ArchiveRequested, ParameterSet, VariableSet
from rota.model.field_rules import check_variables
from rota.model.parameters import parameter_name


def on_require_admin(state: State, user: str, command: RequireAdmin) -> Decision:
    require_admin(state, user, "verify, rebuild or archive")
    return Decision([])


def on_note_archiving(state: State, user: str, command: NoteArchiving) -> Decision:
    require_admin(state, user, "archive the log")
    return Decision([ArchiveRequested(command.through, command.forget)])


def on_set_parameter(state: State, user: str, command: SetParameter) -> Decision:
    require_admin(state, user, "set parameters")
    name = parameter_name(command.name)
    changed = state.parameters.changed(name, command.value)
    event = ParameterSet(name, msgspec.to_builtins(getattr(changed, name)))
    return Decision([event] if changed != state.parameters else [])


def on_set_variable(state: State, user: str, command: SetVariable) -> Decision:
    require_admin(state, user, "set cluster-wide variables")
    value = command.value or None
    check_variables({**state.variables, command.name: value or ""})
    changed = state.variables.get(command.name) != value
    return Decision([VariableSet(command.name, value)] if changed else [])
