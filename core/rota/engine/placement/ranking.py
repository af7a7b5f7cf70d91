"""Who goes first. This and whether to backfill are all that policies differ in.

The default policy, within a priority:

1. The user who holds the least, and then the one who has been served least lately. This counts for
   growth, for jobs without a time limit, and for users who crowd the cluster or the queue. Applied
   to every job, it makes waits on real traces longer.
2. A job's first cores, before another job's further ones.
3. Jobs that have aged, in arrival order. The others go by their weight, which is their time limit
   times the root of their cores. A job ages once it has waited as long as its weight, or 46 hours.
"""

from math import inf, sqrt
from typing import NamedTuple

from rota.engine.state import LiveJob, State
from rota.model.parameters import Mode, Policy

SHORT_QUEUE, LONG_QUEUE = 3, 32  # a user's waiting jobs
LATELY_S = 3600
LONGEST_YOUTH_S = 46 * 3600  # picked on a real trace; docs/performance.md has its neighbours
UNLIMITED_YOUTH_S = 3600


class Key(NamedTuple):
    tier: int  # nothing in a later tier delays this
    growth: bool
    young: bool
    value: float
    job: int
    place: int  # among the job's own wants


Rank = tuple[int, float, int, Key]
"""A key's tier, the share that its user holds, that user's latest turn, and the key."""


def key_of(state: State, job: LiveJob, limit_s: float, cores: int, place: int) -> tuple[Key, float]:
    """A want's key, and the clock reading at which that will change."""
    parameters = state.parameters
    growth = bool(job.shares) and job.units >= job.size.least
    if growth and parameters.scheduling_mode is Mode.BALANCED:
        due = parameters.priority_bias ** (job.priority / 1000)
        return Key(1, True, False, (job.cores + cores / 2) / due, job.id, place), inf
    if parameters.policy is not Policy.FAIR:
        return Key(-job.priority, False, False, job.arrival, job.id, place), inf
    weight = limit_s * sqrt(cores)
    aged = job.arrival + (UNLIMITED_YOUTH_S if weight == inf else min(weight, LONGEST_YOUTH_S))
    if growth or state.clock >= aged:
        return Key(-job.priority, growth, False, job.arrival, job.id, place), inf
    value = LONGEST_YOUTH_S * 1e6 + job.arrival if weight == inf else weight
    return Key(-job.priority, False, True, value, job.id, place), aged


class Standing(NamedTuple):
    """What a user has, and has had."""

    share: float  # of the cores or of the GPUs, whichever is larger
    queued: int
    served: float  # when, and in which turn of all, it last got or used anything
    turn: int


def rank_of(state: State, job: LiveJob, key: Key, limit_s: float, user: Standing) -> Rank:
    crowding = user.queued > (SHORT_QUEUE if user.share >= 0.5 else LONG_QUEUE)
    neglected = state.clock >= max(user.served, job.arrival) + LONGEST_YOUTH_S
    shared = key.growth or ((limit_s == inf or crowding) and not neglected)
    if not shared or key.tier > 0 or state.parameters.policy is not Policy.FAIR:
        return key.tier, 0, 0, key
    return key.tier, user.share, user.turn if state.clock < user.served + LATELY_S else 0, key


def lapse_of(state: State, job: LiveJob, user: Standing) -> float:
    """The clock reading at which `rank_of` may change though nothing else has."""
    if state.clock < (lately := user.served + LATELY_S):
        return lately
    neglected = max(user.served, job.arrival) + LONGEST_YOUTH_S
    return neglected if state.clock < neglected else inf
