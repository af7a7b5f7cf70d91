"""Users, keys and tokens.

The first user set the cluster up and holds its signing keys, so no revocation could keep them out.
They stay an admin, and so there always is one.
"""

from rota.engine.decide.decision import Decision, require_admin
from rota.engine.roster import badge_of, check_new_key, revocations
from rota.engine.state import State
from rota.engine.stopping import stop_job
from rota.model.enrolment import (
    MOST_KEYS,
    AddKey,
    AddToken,
    AddUser,
    GetBadge,
    RemoveUsers,
    WithdrawJoinTokens,
)
from rota.model.errors import Conflict, NotFound, TooLarge, suggestion
from rota.model.events import Event, KeyAdded, KeysRevoked, TokenAdded, UserAdded, UserRemoved
from rota.model.states import JobState, Role


def on_add_user(state: State, user: str, command: AddUser) -> Decision:
    require_admin(state, user, "manage users")
    name, before = command.user, state.users.get(command.user)
    role = command.role or before or Role.USER
    if role is not Role.ADMIN:
        _spare_first_admin(state, name)
    events: list[Event] = [] if role is before else [UserAdded(name, role)]
    if command.reset:
        events += revocations(state, users={name})
    return Decision(events)


def on_remove_users(state: State, user: str, command: RemoveUsers) -> Decision:
    require_admin(state, user, "manage users")
    names = dict.fromkeys(command.users)
    for name in names:
        _require_user(state, name)
        _spare_first_admin(state, name)
    events: list[Event] = []
    for job in state.jobs.values():
        ending = job.state.ended or job.fate or job.state is JobState.FINISHING
        if job.owner in names and not ending:
            events += stop_job(state, job, JobState.CANCELED, f"its owner was removed by {user}")
    return Decision([*events, *revocations(state, users=names), *map(UserRemoved, names)])


def on_add_key(state: State, user: str, command: AddKey) -> Decision:
    require_admin(state, user, "add keys")
    _require_user(state, command.user)
    check_new_key(state, command.key)
    return Decision([KeyAdded(command.key, user=command.user)])


def on_add_token(state: State, user: str, command: AddToken) -> Decision:
    require_admin(state, user, "make tokens")
    if command.user:
        _require_user(state, command.user)
    check_new_key(state, command.key)
    if sum(token.expires > state.time for token in state.roster.tokens.values()) >= MOST_KEYS:
        raise TooLarge(f"a cluster may have {MOST_KEYS:,} tokens that have not expired")
    expires = state.time + command.lifetime_s
    return Decision([TokenAdded(command.key, expires, command.user, command.approve)])


def on_withdraw_join_tokens(state: State, user: str, command: WithdrawJoinTokens) -> Decision:
    require_admin(state, user, "withdraw tokens")
    keys = [token.key for token in state.roster.tokens.values() if token.user is None]
    return Decision([KeysRevoked(keys)] if keys else [])


def on_get_badge(state: State, user: str, command: GetBadge) -> Decision:
    require_admin(state, user, "have keys signed")
    return Decision([], badge_of(state, command.key))


def _require_user(state: State, name: str) -> None:
    if name not in state.users:
        hint = suggestion(name, state.users) or "; `rota user add` adds one"
        raise NotFound(f"there is no user {name!r}{hint}")


def _spare_first_admin(state: State, name: str) -> None:
    if name == next(iter(state.users)):
        alone = sum(role is Role.ADMIN for role in state.users.values()) == 1
        why = "is the last admin" if alone else "set the cluster up and holds its signing keys"
        raise Conflict(f"{name} {why}, and so stays an admin")
