"""The usage report. Its cost follows the accounts and periods in it, and barely the work done."""

import time
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

from rota.model.accounting import Grouping, UsageRow, parse_zone
from rota.model.errors import Forbidden, Invalid
from rota.model.queries import ListUsage
from rota.model.states import Role
from rota.model.views import Page
from rota_projections.fold.meters import reading
from rota_projections.read.cluster import check_user
from rota_projections.read.moment import Moment, check_zone, position_at, record_at, when
from rota_projections.read.pages import Place, cursor_to
from rota_projections.store.rows import Meter

Account = tuple[str, str]

_PERIODS = {Grouping.DAY, Grouping.WEEK, Grouping.MONTH}
_ENOUGH_READINGS = 1000  # a page takes no further period after this many


def list_usage(moment: Moment, query: ListUsage, start: Place) -> Page[UsageRow]:
    """A page holds whole periods. Its cursor counts the periods, and fixes the report's end."""
    accounts = _accounts(moment, query)
    logged = record_at(moment.ledger, moment.position)[1]
    now_ms = start[1] or int(1000 * (max(logged, time.time()) if moment.live else logged)) + 1
    rows: list[UsageRow] = []
    readings = 0
    for number, period in enumerate(_periods(moment, query, min(now_ms / 1000, 1e11))):
        if number < start[0]:
            continue
        if readings >= _ENOUGH_READINGS or len(rows) >= query.limit:
            return Page(rows, moment.position, cursor_to(moment, (number, now_ms, 0)))
        rows += _rows(moment, query, accounts, *period)
        readings += len(accounts) + 1
    return Page(rows, moment.position)


def _accounts(moment: Moment, query: ListUsage) -> list[Account]:
    user = query.user
    if moment.role is Role.USER:
        if user not in (None, moment.caller):
            raise Forbidden(f"the usage of {user} is for {user}, admins and auditors")
        user = moment.caller
    wanted = "since <= ?1 AND owner = coalesce(?2, owner) AND project = coalesce(?3, project)"
    values = (moment.position, user, query.project)
    accounts = moment.tables.accounts.select("owner, project", wanted, *values).fetchall()
    if user and user != moment.caller and not accounts:
        check_user(moment, user)
    return accounts


def _periods(moment: Moment, query: ListUsage, now: float) -> Iterator[tuple[datetime, datetime]]:
    """Only as far as the log goes, either way."""
    lengths = _PERIODS.intersection(query.by)
    if len(lengths) > 1:
        raise Invalid("a report is by day, week or month, and not by several of them")
    check_zone(query.start, query.end)
    zone = parse_zone(query.zone)
    first = when(record_at(moment.ledger, 1)[1] if moment.position else now)
    start, end = max(first, query.start or first), min(when(now), query.end or when(now))
    while start < end:
        stop = min(end, _following(start.astimezone(zone), *lengths)) if lengths else end
        yield start.astimezone(UTC), stop.astimezone(UTC)
        start = stop


def _following(start: datetime, length: Grouping) -> datetime:
    """The midnight at which the next period begins."""
    day: date = start.date()
    if length is Grouping.MONTH:
        day = (day.replace(day=1) + timedelta(days=31)).replace(day=1)
    else:
        day += timedelta(days=7 - day.weekday() if length is Grouping.WEEK else 1)
    return datetime(day.year, day.month, day.day, tzinfo=start.tzinfo).astimezone(UTC)


def _rows(
    moment: Moment, query: ListUsage, accounts: list[Account], start: datetime, end: datetime
) -> Iterator[UsageRow]:
    ledger = moment.ledger
    low, high = (
        min(position_at(ledger, each, inclusive=False), moment.position) for each in (start, end)
    )
    within = "owner = ? AND project = ? AND since > ? AND since <= ?"
    totals: dict[tuple[str | None, str | None], Meter] = {}
    for account in accounts:
        old, new = (reading(ledger, account, position) or Meter() for position in (low, high))
        if old == new and not new.cores:
            continue
        user = account[0] if Grouping.USER in query.by else None
        project = account[1] if Grouping.PROJECT in query.by else None
        total = totals.setdefault((user, project), Meter())
        total.core_s += new.core_s_at(end.timestamp()) - old.core_s_at(start.timestamp())
        total.jobs += new.jobs - old.jobs
        total.attempts += new.attempts - old.attempts
        total.cpu_s += new.cpu_s - old.cpu_s
        total.busy_s += new.busy_s - old.busy_s
        total.wait_s += new.wait_s - old.wait_s
        peaks = ledger.tables.meters.first("max(memory), max(wait)", within, *account, low, high)
        total.memory = max(total.memory, peaks[0] or 0)
        total.longest_wait_s = max(total.longest_wait_s, peaks[1] or 0)
    for group in sorted(totals):
        yield _row(start, end, *group, totals[group])


def _row(
    start: datetime, end: datetime, user: str | None, project: str | None, total: Meter
) -> UsageRow:
    return UsageRow(
        start,
        end,
        user,
        project,
        total.jobs,
        total.attempts,
        core_hours=total.core_s / 3600,
        cpu_hours=total.cpu_s / 3600,
        cpu_efficiency=total.cpu_s / total.busy_s if total.busy_s > 0 else None,
        peak_memory=total.memory,
        mean_wait=total.wait_s / total.jobs if total.jobs else None,
        max_wait=total.longest_wait_s if total.jobs else None,
    )
