"""Who may connect: enrolment by token, and which keys the brokers are to let in."""

from collections.abc import Container

from rota.engine.state import State
from rota.model.enrolment import MOST_KEYS, Badge, Bearer, Enrol, Revoked
from rota.model.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge
from rota.model.events import (
    Event,
    KeyAdded,
    KeysRevoked,
    NodeAdded,
    NodeDescribed,
    NodeHealthChanged,
    NodeMoved,
    TokenAdded,
)
from rota.model.states import NodeState

_ANOTHER = "ask an admin for another"


def decide_enrolment(state: State, token_key: str, request: Enrol) -> list[Event]:
    held = state.roster.keys.get(request.key)
    if held and held.token == token_key and held.node == request.node:
        return []  # its answer was lost
    token = state.roster.tokens.get(token_key)
    if token is None:
        raise Forbidden(f"this token has been used or withdrawn; {_ANOTHER}")
    if token.expires <= state.time:
        raise Forbidden(f"this token has expired; {_ANOTHER}")
    if (token.user is None) == (request.node is None):
        raise Forbidden(f"this token is for `rota {'login' if token.user else 'join'}`")
    if held and (held.user, held.node) == (token.user, request.node):
        return []
    check_new_key(state, request.key)
    key = KeyAdded(request.key, token.user, request.node, token_key)
    return [key] if token.user else [*_new_node(state, token, request), key]


def _new_node(state: State, token: TokenAdded, request: Enrol) -> list[Event]:
    name = request.node
    if name is None or request.hardware is None:
        raise Invalid("a node must say what hardware it has")
    before = state.nodes.get(name)
    if before and before.state is not NodeState.REMOVED:
        raise Conflict(
            f"the cluster already has a node {name}; choose another name with --name, "
            f"or have an admin run `rota node remove {name}`"
        )
    if before and (before.attempts or before.shares):
        raise Conflict(f"the tasks of the former {name} are still being stopped; try again soon")
    events: list[Event] = [
        NodeAdded(name, before.id if before else len(state.nodes) + 1),
        NodeDescribed(name, "", request.hardware, before.serial if before else 0),
        NodeHealthChanged(name, reachable=False),
    ]
    if token.approve:
        events.append(NodeMoved(name, NodeState.PENDING, NodeState.ONLINE))
    return events


def check_new_key(state: State, key: str) -> None:
    roster = state.roster
    if key in roster.revoked:
        raise Revoked("this key was revoked; make a new one")
    if key in roster.keys or key in roster.tokens:
        raise Conflict("this key is already in use")
    if len(roster.keys) >= MOST_KEYS:
        raise TooLarge(f"a cluster may have {MOST_KEYS:,} keys; remove old nodes or users")


def revocations(
    state: State, *, users: Container[str] = (), nodes: Container[str] = ()
) -> list[Event]:
    held = state.roster.keys.values()
    keys = [each.key for each in held if each.user in users or each.node in nodes]
    keys += [each.key for each in state.roster.tokens.values() if each.user in users]
    return [KeysRevoked(keys)] if keys else []


def badge_of(state: State, key: str) -> Badge:
    """Still to be signed."""
    if token := state.roster.tokens.get(key):
        return Badge(Bearer.TOKEN, key, key, token.expires)
    held = state.roster.keys.get(key)
    if held is None:
        raise NotFound("there is no such key")
    bearer = Bearer.NODE if held.node else Bearer.USER
    return Badge(bearer, held.node or held.user or "", key, pending=_is_pending(state, held))


def admitted_keys(state: State) -> list[str]:
    return [key for key, held in state.roster.keys.items() if not _is_pending(state, held)]


def _is_pending(state: State, held: KeyAdded) -> bool:
    return held.node is not None and state.nodes[held.node].state is NodeState.PENDING
