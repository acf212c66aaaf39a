"""One row of the table that `make bench` prints."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Row:
    """`figure` is a ratio of two measurements of one run, or a size. It must be `least` or more,
    or else `most` or less."""

    work: str
    measured: str  # the measurements behind the figure, such as "0.25 s against 2.5 s"
    figure: float
    unit: str  # such as "times as fast" or "MB"
    least: float | None = None
    most: float | None = None

    @property
    def is_met(self) -> bool:
        return (self.least is None or self.figure >= self.least) and (
            self.most is None or self.figure <= self.most
        )


class DisagreementError(Exception):
    """The two sides gave different answers, so their times cannot be compared."""


def timed(work: Callable[[], Result], repeats: int = 1) -> tuple[Result, float]:
    """The result, and the seconds that the quickest run took."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return result, min(seconds)
