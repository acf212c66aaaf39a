"""Inpatient claims merged into stays."""

import numpy as np

from claimcast.histories.history import Rows, Timeline
from claimcast.histories.matching import claims_with
from claimcast.histories.spans import Marks, Spans
from claimcast.schemas.definitions import Stays
from claimcast.schemas.tables import ADMIT_TYPES, CLAIM_TYPES

INPATIENT = 1 + CLAIM_TYPES.index("inpatient")
ELECTIVE = 1 + ADMIT_TYPES.index("elective")

# Discharge statuses: transferred to another hospital, or still a patient; and died.
CONTINUES = (2, 30)
DIED = (20, 40, 41, 42)


class StayFinder:
    def __init__(self, claims: Timeline, settings: Stays) -> None:
        records = claims.records
        self._open_days = settings.open_days
        # One entry more than there are claims, for the -1 of a row with no stay.
        status = np.append(records["discharge"], 0) - 1
        self._continues, self._died = np.isin(status, CONTINUES), np.isin(status, DIED)
        self._admit = records["admit"]
        self._marks = Marks(
            claims,
            chosen=records["type"] == INPATIENT,
            end=records["end"],
            reach=records["end"] + self._continues[:-1],
            flag=claims_with(records, settings.planned),
        )

    def stays(self, rows: Rows) -> Spans:
        return self._marks.spans(rows)

    def is_unplanned(self, stays: np.ndarray) -> np.ndarray:
        admit = self._admit[stays["first"]]
        return np.where(admit == 0, stays["flag"] == 0, admit != ELECTIVE)

    def ended_in_death(self, stays: np.ndarray) -> np.ndarray:
        return self._died[stays["last"]]

    def out_of_hospital_from(self, stays: np.ndarray) -> np.ndarray:
        """The day of discharge or, for a stay left open, the day on which we stop waiting."""
        return stays["end"] + self._open_days * self._continues[stays["last"]]
