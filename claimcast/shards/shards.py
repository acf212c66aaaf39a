"""Something of each of several groups of patients, and work on it group by group.

Work must survive pickling: a module's function, or a `partial` of one. Results come in the shards'
order whichever finishes first, so sums over them round alike on any engine.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from claimcast.histories.history import Rows
from claimcast.shards.engines import Engine, Job, ThisMachine, in_memory

Shard = TypeVar("Shard")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False, repr=False)
class Shards(Generic[Shard]):
    engine: Engine
    jobs: list[Job]

    @staticmethod
    def of(*contents: Result) -> "Shards[Result]":
        return Shards(ThisMachine(), [Job(in_memory(content)) for content in contents])

    def __len__(self) -> int:
        return len(self.jobs)

    def then(self, work: Callable[[Shard], Result]) -> "Shards[Result]":
        """Nothing runs until `results` or `kept` is called, and then it runs each time."""
        return self.then_each([work] * len(self))

    def then_each(self, works: Sequence[Callable[[Shard], Result]]) -> "Shards[Result]":
        jobs = [job.then(work) for job, work in zip(self.jobs, works, strict=True)]
        return Shards(self.engine, jobs)

    def results(self, description: str) -> Iterator[Shard]:
        return self.engine.run(self.jobs, description)

    def kept(self, description: str) -> "Shards[Shard]":
        """With the work so far done once, and its results held by the engine."""
        return replace(self, jobs=[Job(held) for held in self.engine.keep(self.jobs, description)])

    def map(self, work: Callable[[Shard], Result], description: str) -> Iterator[Result]:
        return self.then(work).results(description)

    def total(self, work: Callable[[Shard], Result], description: str) -> Result:
        results: Iterator[Any] = self.map(work, description)
        return sum(results, next(results))


@dataclass(frozen=True, eq=False, repr=False)
class Numbered(Generic[Shard]):
    """Shards whose patients are numbered through: shard s has `bounds[s]:bounds[s + 1]`."""

    shards: Shards[Shard]
    bounds: np.ndarray

    def then(self, work: Callable[[Shard], Result]) -> "Numbered[Result]":
        return Numbered(self.shards.then(work), self.bounds)

    def kept(self, description: str) -> "Numbered[Shard]":
        return Numbered(self.shards.kept(description), self.bounds)

    def positions(self, rows: Rows) -> list[slice]:
        """Each shard's part of rows that are in order of patient."""
        if (np.diff(rows.patient) < 0).any():
            raise ValueError("the rows are not in order of patient")
        return [slice(*ends) for ends in pairwise(np.searchsorted(rows.patient, self.bounds))]

    def on(self, rows: Rows, work: Callable[[Shard, Rows], Result]) -> Shards[Result]:
        """`work` on each shard and its part of the rows, in its own numbering."""
        parts = zip(self.positions(rows), self.bounds, strict=False)
        own = [Rows(rows.patient[at] - first, rows.day[at]) for at, first in parts]
        return self.shards.then_each([partial(_on_rows, work, some) for some in own])


def _on_rows(work: Callable[[Shard, Rows], Result], rows: Rows, shard: Shard) -> Result:
    return work(shard, rows)
