"""The cluster at one position, as one caller may see it."""

from bisect import bisect_left, bisect_right
from datetime import UTC, datetime
from typing import overload

from rota.model.errors import Forbidden, Invalid, NotFound
from rota.model.states import Role
from rota_projections.fold.ledger import Ledger
from rota_projections.store.rows import JobRow


class Moment:
    def __init__(
        self, ledger: Ledger, caller: str, position: int | None = None, live: bool = True
    ) -> None:
        """`live` adds what heartbeats tell. Rights are always those of the present."""
        self.ledger = ledger
        self.tables = ledger.tables
        self.caller = caller
        self.position = ledger.position if position is None else position
        self.is_past = self.position < ledger.position
        self.live = live
        self.role = ledger.settings.roles.get(caller, Role.USER)

    def may_see(self, job: JobRow) -> bool:
        return job.owner == self.caller or self.role is not Role.USER

    def find_job(self, job_id: int) -> JobRow | None:
        job = self.ledger.jobs.get(job_id)
        if job and job.row.changed <= self.position:
            return job.row
        return self.tables.job_versions.at((job_id,), self.position)

    def job(self, job_id: int) -> JobRow:
        if job := self.find_job(job_id):
            return job
        raise self.missing(f"job {job_id}")

    def private_job(self, job_id: int, what: str) -> JobRow:
        job = self.job(job_id)
        if not self.may_see(job):
            raise Forbidden(f"{what} of job {job_id} is for its owner, admins and auditors")
        return job

    def missing(self, what: str) -> NotFound:
        if self.is_past:
            return NotFound(f"there was no {what} at position {self.position}")
        return NotFound(f"there is no {what}")


def record_at(ledger: Ledger, position: int) -> tuple[str, float]:
    """A record's hash and time."""
    if position == ledger.position:
        return ledger.mark.hash, ledger.time
    return ledger.tables.records.first("hash, time", "id = ?", position) or ("", 0.0)


def check_zone(*times: datetime | None) -> None:
    for time in times:
        if time and time.tzinfo is None:
            raise Invalid(f"{time.isoformat()} has no time zone; end it with Z or an offset")


def position_at(ledger: Ledger, time: datetime, *, inclusive: bool = True) -> int:
    """The last position up to `time`, or before it. Record times never go backwards."""
    check_zone(time)
    search = bisect_right if inclusive else bisect_left
    positions = range(1, ledger.position + 1)
    return search(positions, time, key=lambda position: when(record_at(ledger, position)[1]))


@overload
def when(time: float) -> datetime: ...
@overload
def when(time: float | None) -> datetime | None: ...
def when(time: float | None) -> datetime | None:
    return None if time is None else datetime.fromtimestamp(time, UTC)
