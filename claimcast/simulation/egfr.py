"""Everyone's true eGFR, month by month, and what a laboratory makes of it.

No one family of models is right for it: a decline may speed up, the slope wanders, injuries leave
steps, and the noise is heavy-tailed and grows with the level.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from claimcast.schemas.days import NEVER
from claimcast.simulation.hazards import END, KIDNEY_STRAIN, START, YEAR
from claimcast.simulation.people import People

STEP, STEPS_A_YEAR = 30, 12
# From a year before the data, for the slope, to two years after, for the care that looks ahead.
DAYS = np.arange(START - STEP * STEPS_A_YEAR, END + 730, STEP)

AGEING_LOSS = 0.8
# The subtypes of kidney disease: the share of each, and the eGFR that it loses in a year on top of
# ageing, before and after a turn that comes within four years.
SUBTYPES = {
    "stable": (0.45, 0.0, 0.0),
    "slow": (0.25, 2.5, 2.5),
    "rapid": (0.15, 8.0, 6.5),
    "late": (0.15, 0.5, 9.0),
}
# Before it is diagnosed, every subtype loses at least this.
EARLY_LOSS = 3.0
INJURIES_A_YEAR, MEAN_INJURY = 0.12, 4.0
LOWEST = 4.0


@dataclass(frozen=True, eq=False, repr=False)
class Kidneys:
    egfr: np.ndarray  # by person and each of DAYS, with straight lines between
    subtype: np.ndarray  # a position in SUBTYPES; -1 with no kidney disease
    onset: np.ndarray

    def on(self, who: np.ndarray, day: np.ndarray) -> np.ndarray:
        step, rest = np.divmod(day - DAYS[0], STEP)
        before, after = self.egfr[who, step], self.egfr[who, step + 1]
        return before + (after - before) * rest / STEP

    def falls_to(self, who: np.ndarray, level: np.ndarray) -> np.ndarray:
        """The first day on which each one is under their level, or NEVER."""
        is_under = self.egfr[who] < level[:, None]
        step = np.maximum(is_under.argmax(axis=1), 1)
        before, after = self.egfr[who, step - 1], self.egfr[who, step]
        part = np.clip((before - level) / np.maximum(before - after, 1e-9), 0, 1)
        day = DAYS[step - 1] + np.ceil(part * STEP).astype(np.int64)
        return np.where(is_under.any(axis=1), day, NEVER)

    def strain(self, who: np.ndarray, day: np.ndarray) -> np.ndarray:
        """The hazard a day that kidney disease adds. It changes once a step."""
        step = np.clip((day - DAYS[0]) // STEP, STEPS_A_YEAR, len(DAYS) - 1)
        level = self.egfr[who, step]
        known = {
            "egfr_deficit": np.maximum(60 - level, 0) / 10,
            "egfr_loss": np.clip(self.egfr[who, step - STEPS_A_YEAR] - level, 0, 12),
            "kidney_disease": self.onset[who] < day,
        }
        return KIDNEY_STRAIN.daily(known.__getitem__)


def draw_kidneys(random: Generator, people: People) -> Kidneys:
    count, onset = len(people), people.onsets["kidney_disease"]
    who = np.flatnonzero(onset != NEVER)
    shares, first_loss, later_loss = np.array(list(SUBTYPES.values())).T
    subtype = np.full(count, -1)
    subtype[who] = kind = random.choice(len(SUBTYPES), len(who), p=shares)

    since = np.where(onset == NEVER, START, np.maximum(onset, START))
    turn = since[who] + random.integers(4 * 365, size=len(who))
    disease = np.where(turn[:, None] > DAYS, first_loss[kind, None], later_loss[kind, None])
    disease = np.where(onset[who, None] > DAYS, np.maximum(disease, EARLY_LOSS), disease)
    loss = AGEING_LOSS + random.normal(0, 0.5, (count, 1)) + _wandering(random, count)
    loss[who] += disease * random.lognormal(0, 0.25, (len(who), 1))
    lost = loss * STEP / YEAR
    is_injured = random.random((len(who), len(DAYS))) < INJURIES_A_YEAR * STEP / YEAR
    lost[who] += is_injured * random.exponential(MEAN_INJURY, is_injured.shape)

    level = np.clip(random.normal(81, 9, count), 66, 110)
    prevalent, new = random.triangular(5, 38, 59, len(who)), random.uniform(52, 59, len(who))
    level[who] = np.where(onset[who] < START, prevalent, new)
    total = np.cumsum(lost, axis=1)
    by_then = total[np.arange(count), (since - DAYS[0]) // STEP]
    return Kidneys(np.maximum((level + by_then)[:, None] - total, LOWEST), subtype, onset)


def _wandering(random: Generator, count: int) -> np.ndarray:
    """A loss a year that drifts about zero, with a memory of some eight months."""
    memory, spread = 0.88, 1.5
    drift = random.normal(0, spread, (len(DAYS), count))
    for step in range(1, len(DAYS)):
        drift[step] = memory * drift[step - 1] + np.sqrt(1 - memory**2) * drift[step]
    return drift.T


def measure(random: Generator, egfr: np.ndarray) -> np.ndarray:
    noise = (0.8 + 0.04 * egfr) * random.standard_t(6, len(egfr))
    return np.maximum(egfr + noise, 2)
