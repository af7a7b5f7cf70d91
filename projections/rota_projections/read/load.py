"""The cluster's load over time, sampled from the counters that each record keeps.

The cost follows the number of points, not of records. A mean is exact where its interval has few
records, and is otherwise taken from evenly spaced ones.
"""

from bisect import bisect_right
from datetime import datetime
from itertools import pairwise
from time import time as wall_time

from rota.model.chart_views import LoadHistory, LoadPoint
from rota.model.queries import GetLoadHistory
from rota_projections.fold.ledger import Ledger, unpack_totals
from rota_projections.read.cluster import cluster_counters
from rota_projections.read.moment import Moment, check_zone, record_at, when

_SAMPLES_PER_POINT = 8

_Sample = tuple[float, tuple[int, ...]]
"""A record's time, and the levels from then on, in the order of a `LoadPoint`."""


def get_load_history(moment: Moment, query: GetLoadHistory) -> LoadHistory:
    ledger = moment.ledger
    now = max(wall_time(), ledger.time)
    if not ledger.position:
        return LoadHistory([], None, when(now))
    first = record_at(ledger, 1)[1]
    start = max(_seconds(query.since, first), first)
    span_s = min(_seconds(query.until, now), now) - start
    edges = [start + span_s * number / query.points for number in range(query.points + 1)]
    edges = sorted(set(edges)) if span_s > 0 else []

    points = []
    before = _last_by(ledger, start, 0)
    for begin, end in pairwise(edges):
        last = _last_by(ledger, end, before)
        steps = range(_SAMPLES_PER_POINT + 1)
        positions = {before + (last - before) * step // _SAMPLES_PER_POINT for step in steps}
        samples = [_sample(ledger, position) for position in sorted(positions)]
        points.append(LoadPoint(when(end), last, *_means(samples, begin, end)))
        before = last
    return LoadHistory(points, when(first), when(now))


def _seconds(time: datetime | None, default: float) -> float:
    check_zone(time)
    return time.timestamp() if time else default


def _last_by(ledger: Ledger, time: float, known: int) -> int:
    positions = range(1, ledger.position + 1)
    return bisect_right(positions, time, known, key=lambda each: record_at(ledger, each)[1])


def _sample(ledger: Ledger, position: int) -> _Sample:
    time, totals = ledger.tables.records.first("time, totals", "id = ?", position)
    counters = cluster_counters(unpack_totals(totals))
    return time, (
        counters.total_number_of_processors,
        counters.number_of_busy_processors,
        counters.number_of_queued_jobs,
        counters.number_of_queued_tasks,
    )


def _means(samples: list[_Sample], begin: float, end: float) -> list[float]:
    times = [begin, *(time for time, _ in samples[1:]), end]
    shares = [(later - time) / (end - begin) for time, later in pairwise(times)]
    return [
        round(sum(share * level for share, level in zip(shares, levels, strict=True)), 3)
        for levels in zip(*(levels for _, levels in samples), strict=True)
    ]
