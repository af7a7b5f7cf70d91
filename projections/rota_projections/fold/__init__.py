"""Folds records into the ledger. Events say all that happened, so this is arithmetic alone.

The result depends on the records and on nothing else, so every replica gives the same answers.
"""

from collections.abc import Callable
from typing import Any, get_type_hints

from rota.model import events as e
from rota.model.records import Entry
from rota_projections.fold import attempts, cluster, history, jobs, nodes, tasks, users
from rota_projections.fold.ledger import Ledger, Topic
from rota_projections.fold.meters import write_meters
from rota_projections.store.tables import pack

_FOLDS: dict[type, Callable[[Ledger, Any], None]] = {
    get_type_hints(function)["event"]: function
    for module in (attempts, cluster, jobs, nodes, tasks, users)
    for name, function in vars(module).items()
    if name.startswith("on_")
}
_IN_HISTORY_ALONE = (
    *(e.EpochStarted, e.CommandRefused, e.ArchiveRequested, e.TokenAdded, e.KeysRevoked),
    *(e.AccountGranted, e.AccountRevoked, e.SecretSet, e.SecretsDeleted),
)
_FOLDS |= dict.fromkeys(_IN_HISTORY_ALONE, lambda ledger, event: None)


def fold(ledger: Ledger, entry: Entry) -> set[Topic]:
    """Folds one record, and tells what it was about."""
    ledger.position, ledger.time = entry.mark.position, entry.record.time
    ledger.endings = 0
    news: set[Topic] = set()
    for number, part in enumerate(history.parts(entry.record)):
        topics = ledger.topics = set()
        for happening in part:
            kind = type(happening.event)
            _FOLDS[kind](ledger, happening.event)
            topics.add(kind)
        history.keep(ledger, number, part)
        news |= topics
    jobs.write_versions(ledger, news)
    write_meters(ledger)
    ledger.tables.records.add((ledger.position, entry.mark.hash, ledger.time, pack(ledger.totals)))
    ledger.mark = entry.mark
    return news
