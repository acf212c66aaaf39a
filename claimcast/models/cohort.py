"""A data set made ready to learn from: landmarks, who was at risk on them, and what followed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import TypeVar

import numpy as np
import polars as pl
from scipy import special

from claimcast.features.builder import CHUNK_ROWS
from claimcast.histories.history import Histories, Rows, patient_day_keys
from claimcast.histories.standing import Standing, StandingFinder
from claimcast.models.follow_up import (
    Cause,
    FollowUp,
    Outcomes,
    grid_key,
    grid_spacing,
    patient_draws,
    run_out_days,
)
from claimcast.schemas.config import Config
from claimcast.schemas.days import to_day
from claimcast.schemas.tables import Tables

Result = TypeVar("Result")

# Past this many, landmarks are set further apart: there are then events enough.
_MOST_LANDMARKS = 1_200_000
# The log-normal spread of drawn delays: a tenth of claims take 2.8 times the median or more.
_LAG_SPREAD = 0.8
# Follow-up supports a risk while this many patients remain, or a tenth of them if that is fewer.
_LEAST_FOLLOWED = 50


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The rows of one episode, or of death. Several episodes may share one `rows` object."""

    rows: Rows
    outcomes: Outcomes
    spacing: int

    def supported_days(self) -> int:
        """The last day of follow-up that enough patients reach."""
        usable = self.outcomes.usable
        if not usable.any():
            return 0
        longest = np.zeros(self.rows.patient.max() + 1, np.int32)
        np.maximum.at(longest, self.rows.patient[usable], self.outcomes.exit[usable])
        longest = np.sort(longest[longest > 0])
        return int(longest[-min(_LEAST_FOLLOWED, -(-len(longest) // 10))])

    def typical_rows(self, most: int) -> Rows:
        """An even spread of the rows at risk."""
        usable = np.flatnonzero(self.outcomes.usable)
        return self.rows[usable[:: max(1, -(-len(usable) // most))]]

    def count(self, cause: Cause, within: int) -> int:
        """Distinct events: several landmarks may see the same one."""
        outcomes = self.outcomes
        seen = outcomes.usable & (outcomes.cause == cause) & (outcomes.exit <= within)
        day = self.rows.day + outcomes.exit - outcomes.entry
        return len(np.unique(patient_day_keys(self.rows.patient[seen], day[seen])))


class Cohort:
    def __init__(self, tables: Tables, config: Config, until: date | None) -> None:
        self.config, self.until = config, until or tables.extract_end()
        tables = tables.known_on(self.until)
        self.run_out_days = run_out_days(tables)
        self.final = Histories.from_tables(tables)
        # Who was at risk, and the features, come from these. Outcomes come from the final ones.
        self.histories = self.final
        if config.training.lag_days and tables.claims["received_date"].has_nulls():
            self.histories = Histories.from_tables(with_drawn_lag(tables, config))
        self.last_day = to_day(self.until) - self.run_out_days
        self._standing = StandingFinder(self.histories, config)

    def standing(self, rows: Rows) -> Standing:
        return self._standing.on(rows)

    def apply(
        self, work: Callable[[Histories, Rows], Result], rows: Rows, description: str
    ) -> list[Result]:
        """`work` on each shard's histories and its part of `rows`, which are in order of patient."""
        return [work(self.histories, rows)]

    def chunks(self, rows: Rows, size: int = CHUNK_ROWS) -> Iterator[Standing]:
        for start in range(0, max(len(rows), 1), size):
            yield self.standing(rows[start : start + size])

    def landmarks(
        self, config: Config, first_day: int | None = None
    ) -> dict[str | None, Landmarks]:
        """For each of `config.training.episodes` and, under None, for death alone."""
        follow_up, seed = FollowUp(self.final, config, self.last_day), config.training.seed
        by_window: dict[object, list[str | None]] = {None: [None]}
        for episode in config.training.episodes:
            by_window.setdefault(grid_key(config.episodes[episode]), []).append(episode)
        found: dict[str | None, Landmarks] = {}
        for window, names in by_window.items():
            if window:
                spacing = grid_spacing(
                    config.episodes[str(names[0])], config.training.landmark_days
                )
                rows = follow_up.grid(names[0], spacing, seed)
            else:
                spans = follow_up.final.coverage.all
                days = np.maximum(np.minimum(spans["end"], self.last_day) - spans["start"], 0)
                spacing = max(config.training.landmark_days, int(days.sum()) // _MOST_LANDMARKS)
                rows = follow_up.landmarks(spacing, seed)
            if first_day is not None:
                rows = rows[rows.day >= first_day]
            parts = [
                [follow_up.outcomes(standing, name) for name in names]
                for standing in self.chunks(rows, size=16 * CHUNK_ROWS)
            ]
            for name, outcomes in zip(names, zip(*parts, strict=True), strict=True):
                found[name] = Landmarks(rows, Outcomes.joined(outcomes), spacing)
        return found


def with_drawn_lag(tables: Tables, config: Config) -> Tables:
    """Claims with no received date get a seeded one, so that training sees histories whose newest
    claims are missing, as a live feed's are. Versions of one claim share a delay."""
    claims = tables.claims
    keys = claims["patient_id"] + "/" + claims["replaces"].fill_null(claims["claim_id"])
    normal = special.ndtri(patient_draws(keys, f"lag {config.training.seed}").clip(1e-6, 1 - 1e-6))
    delay = np.round(config.training.lag_days * np.exp(_LAG_SPREAD * normal)).astype(np.int32)
    drawn = (claims["end_date"].cast(pl.Int32) + pl.Series(delay)).cast(pl.Date)
    delayed = claims.with_columns(claims["received_date"].fill_null(drawn))
    return tables.map(lambda name, frame: delayed if name == "claims" else frame)
