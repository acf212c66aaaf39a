"""Where each patient stood on a day: alive, covered, and at risk of which episodes."""

from dataclasses import dataclass

import numpy as np

from claimcast.histories.episodes import EpisodeFinder
from claimcast.histories.history import Histories, Rows, Timeline
from claimcast.histories.spans import Marks, Spans
from claimcast.schemas.config import Config
from claimcast.schemas.days import NEVER
from claimcast.schemas.definitions import Episode
from claimcast.schemas.status import Status


@dataclass(frozen=True, eq=False, repr=False)
class Standing:
    """What was known on each row's day."""

    rows: Rows
    birth: np.ndarray
    sex: np.ndarray
    death: np.ndarray  # NEVER unless it had happened
    coverage: Spans
    stays: Spans
    episodes: dict[str, Spans]
    general_status: np.ndarray  # what holds for every episode: AT_RISK if alive and covered
    status: dict[str, np.ndarray]

    def clock(self, definition: Episode) -> np.ndarray:
        """The time on the episode's clock: days since discharge for a readmission, else 0."""
        if not definition.within_days:
            return np.zeros(len(self.rows), np.int32)
        return self.rows.day - self.stays.latest()["end"]


class StandingFinder:
    def __init__(self, histories: Histories, config: Config) -> None:
        self.histories = histories
        self._episodes = EpisodeFinder(histories, config)
        self._coverage = _coverage_marks(histories)

    def on(self, rows: Rows) -> Standing:
        stays, episodes = self._episodes.find(rows)
        last_stay, coverage = stays.latest(), self._coverage.spans(rows)
        record = self.histories.patient_records(rows)
        facts = self.histories.patients.records
        birth, sex, death = (
            np.append(facts[name], missing)[record]
            for name, missing in (("start", NEVER), ("sex", 0), ("death", NEVER))
        )
        # A hospital's bill often tells of a death before the enrolment file does.
        died_in_hospital = self._episodes.stay_finder.ended_in_death(last_stay)
        death = np.minimum(death, np.where(died_in_hospital, last_stay["end"], NEVER))
        death[death > rows.day] = NEVER

        general = np.full(len(rows), Status.AT_RISK, np.int8)
        if self.histories.tracks_coverage:
            general[coverage.latest()["end"] < rows.day] = Status.NOT_COVERED
        general[birth > rows.day] = Status.NOT_COVERED
        general[record < 0] = Status.AWAITING_PATIENT
        general[death != NEVER] = Status.DEAD
        status = {
            name: np.where(
                general == Status.AT_RISK,
                self._episode_status(definition, rows.day, episodes[name].latest(), last_stay),
                general,
            )
            for name, definition in self._episodes.definitions.items()
        }
        return Standing(rows, birth, sex, death, coverage, stays, episodes, general, status)

    def _episode_status(
        self, definition: Episode, day: np.ndarray, last: np.ndarray, last_stay: np.ndarray
    ) -> np.ndarray:
        status = np.full(len(day), Status.AT_RISK, np.int8)
        if definition.within_days:
            status[day >= last_stay["end"] + definition.within_days] = Status.OUTSIDE_WINDOW
        if definition.stay:
            at_risk_from = self._episodes.stay_finder.out_of_hospital_from(last_stay)
        else:
            at_risk_from = last["end"] + definition.gap_days
        status[day < at_risk_from] = Status.IN_EPISODE
        if definition.once:
            status[last["first"] >= 0] = Status.ALREADY_HAD
        return status


class _FirstRecord:
    """Stands in for coverage where there is none: one open span from the first record."""

    def __init__(self, timelines: list[Timeline]) -> None:
        self._marks = []
        for timeline in timelines:
            endless = np.full(len(timeline.since), NEVER)
            self._marks.append(Marks(timeline, endless > 0, endless, endless))

    def spans(self, rows: Rows) -> Spans:
        spans = np.concatenate([marks.spans(rows).all for marks in self._marks])
        ordered = Spans(spans[np.lexsort((spans["start"], spans["row"]))], len(rows))
        return ordered[ordered.is_first()]


def _coverage_marks(histories: Histories) -> Marks | _FirstRecord:
    if not histories.tracks_coverage:
        return _FirstRecord([histories.claims, histories.observations, histories.episodes])
    start, end = histories.coverage.records["start"], histories.coverage.records["end"]
    return Marks(histories.coverage, chosen=end >= start, end=end, reach=end + 1)
