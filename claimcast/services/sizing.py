"""What a deployment needs, from measured costs. `claimcast check` prints it for a user's data.

`python -m claimcast.services.sizing` prints the table in docs/sizing.md.
"""

from math import ceil
from typing import NamedTuple


class Costs(NamedTuple):
    """Of one update, for a member with MEASURED_RECORDS claims."""

    episodes: int
    claim_us: float  # a worker's time from a claim to its commit, waits included
    rescoring_us: float
    redis_us: float
    worker_megabytes: float
    stored_update_bytes: float
    index_bytes: float
    published_bytes: float  # on a broker's disk


# As `python -m benchmarks.worker` prints them.
SIX = Costs(
    episodes=6,
    claim_us=922,
    rescoring_us=754,
    redis_us=239,
    worker_megabytes=412,
    stored_update_bytes=2556,
    index_bytes=2545,
    published_bytes=1738,
)
ALL = Costs(
    episodes=13,
    claim_us=1669,
    rescoring_us=1482,
    redis_us=438,
    worker_megabytes=449,
    stored_update_bytes=3749,
    index_bytes=4893,
    published_bytes=3448,
)
MEASURED_RECORDS = 100

# A history in Redis: the allocator rounds its size up, and its key and its mark come on top.
_ROUNDING, _MEMBER_BYTES = 1.09, 230
_HOURS = 2  # for a night's events and the day's rescoring together
_PRIMARY_BYTES = 25e9  # a larger one is slow to copy to a new replica
_HEADROOM = 1.5  # for Redis's copy-on-write while it saves
_LEAST_PARTITIONS, _EVENT_DAYS = 12, 30
_UNCOMPACTED_DAYS = 2


class Demand(NamedTuple):
    members: int
    records: int  # held in all their histories
    record_bytes: float  # of one, packed
    events_a_day: float
    event_bytes: float  # of one, as JSON

    @property
    def history_bytes(self) -> float:
        return _ROUNDING * self.records * self.record_bytes + _MEMBER_BYTES * self.members


def costs_of(episodes: int) -> Costs:
    """On the line through the two measurements. Fewer episodes than six count as six."""
    along = max(0, (episodes - SIX.episodes) / (ALL.episodes - SIX.episodes))
    pairs = zip(SIX[1:], ALL[1:], strict=True)
    return Costs(episodes, *(six + along * (most - six) for six, most in pairs))


class Sizing(NamedTuple):
    demand: Demand
    costs: Costs

    @property
    def event_seconds(self) -> float:
        """If no two of a batch's events are one member's, which is the worst case."""
        return self._seconds(self.demand.events_a_day, self.costs.claim_us)

    @property
    def rescoring_seconds(self) -> float:
        return self._seconds(self.demand.members, self.costs.rescoring_us)

    @property
    def workers(self) -> int:
        return max(1, ceil((self.event_seconds + self.rescoring_seconds) / 3600 / _HOURS))

    @property
    def redis_bytes(self) -> float:
        each = self.costs.stored_update_bytes + self.costs.index_bytes
        return self.demand.history_bytes + self.demand.members * each

    @property
    def primaries(self) -> int:
        """A cluster has three at least."""
        needed = ceil(self.redis_bytes / _PRIMARY_BYTES)
        return 1 if needed <= 1 else max(3, needed)

    def lines(self) -> dict[str, str]:
        demand, costs = self
        updates = demand.members + demand.events_a_day
        published = updates * costs.published_bytes
        kept = demand.members * costs.published_bytes + _UNCOMPACTED_DAYS * published
        growth = 365 * demand.events_a_day * demand.record_bytes * _ROUNDING
        node = _size(_HEADROOM * self.redis_bytes / self.primaries)
        return {
            "A day's events, on one worker": _time(self.event_seconds),
            "Daily rescoring, on one worker": _time(self.rescoring_seconds),
            f"Workers, to do both in {_HOURS} hours": (
                f"{self.workers}, with {_size(1e6 * costs.worker_megabytes)} each"
            ),
            "Partitions": str(max(_LEAST_PARTITIONS, self.workers)),
            "Redis: histories": _size(demand.history_bytes),
            "Redis: latest updates": _size(demand.members * costs.stored_update_bytes),
            "Redis: worklist index": _size(demand.members * costs.index_bytes),
            "Redis: growth in a year, unpruned": _size(growth),
            "Redis: processor time a day": _time(self._seconds(updates, costs.redis_us)),
            "Redis nodes, half of them replicas": f"{2 * self.primaries}, with {node} each",
            f"Events topic: {_EVENT_DAYS} days, uncompressed": (
                _size(_EVENT_DAYS * demand.events_a_day * demand.event_bytes)
            ),
            "Risks topic: written a day": _size(published),
            "Risks topic: kept": _size(kept),
        }

    def _seconds(self, updates: float, microseconds: float) -> float:
        """Only part of the cost grows with a history, so past the measured length it is a bound."""
        length = self.demand.records / max(self.demand.members, 1) / MEASURED_RECORDS
        return updates * microseconds / 1e6 * max(1, length)


def _size(count: float) -> str:
    unit, scale = ("GB", 1e9) if count >= 1e9 else ("MB", 1e6)
    return f"{count / scale:,.{0 if count >= 10 * scale else 1}f} {unit}"


def _time(seconds: float) -> str:
    return f"{seconds / 60:,.0f} min" if seconds >= 120 else f"{ceil(seconds)} s"


def design_table() -> str:
    """Five million members with 100 claims each, and three million claims a night."""
    demand = Demand(5_000_000, 500_000_000, 60, 3_000_000, 300)
    six, most = (Sizing(demand, costs).lines() for costs in (SIX, ALL))
    rows = [
        ("", f"{SIX.episodes} episodes", f"All {ALL.episodes} built-in episodes"),
        ("---",) * 3,
        *((name, six[name], most[name]) for name in six),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    print(design_table())
