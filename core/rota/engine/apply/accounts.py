"""Grants, and the names and versions of secrets."""

from rota.engine.state import State
from rota.model.events import AccountGranted, AccountRevoked, SecretsDeleted, SecretSet


def on_account_granted(state: State, event: AccountGranted) -> None:
    grants = state.grants.get(event.user, {})
    if event.default:
        grants = dict.fromkeys(grants, False)
    state.grants[event.user] = grants | {event.account: event.default}


def on_account_revoked(state: State, event: AccountRevoked) -> None:
    del state.grants[event.user][event.account]
    for job in state.jobs.values():
        if (job.owner, job.terms.run_as) == (event.user, event.account) and not job.state.ended:
            state.touched.job(job.id)


def on_secret_set(state: State, event: SecretSet) -> None:
    drop_secret(state, event.user, event.name)
    state.secrets.setdefault(event.user, {})[event.name] = event.version
    state.last_secret = max(state.last_secret, event.version)


def on_secrets_deleted(state: State, event: SecretsDeleted) -> None:
    for name in event.names:
        drop_secret(state, event.user, name)


def drop_secret(state: State, user: str, name: str) -> None:
    if state.secrets.get(user, {}).pop(name, 0):
        state.discards += 1


def forget_user(state: State, user: str) -> None:
    """Nothing of a removed user's passes to a later one of the same name."""
    state.grants.pop(user, None)
    state.secrets.pop(user, None)
    state.departures[user] = state.departures.get(user, 0) + 1
    state.discards += 1
