"""The simulator's true hazards. The figures are invented, at a plausible size."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from claimcast.schemas.days import to_day

START_DATE, END_DATE = date(2022, 1, 1), date(2025, 12, 31)
START, END = to_day(START_DATE), to_day(END_DATE)
YEAR = 365.25


@dataclass(frozen=True)
class Hazard:
    """yearly * exp(sum of log ratio * covariate), from the day after the state `after` begins.

    `age` is in decades past 75, by calendar year, and `frailty` is the log of a person's own
    multiplier. Events are drawn against the hazard on the last day, so only `female` may have a
    negative log ratio.
    """

    yearly: float
    log_ratios: Mapping[str, float] = field(default_factory=dict)
    after: str | None = None

    def daily(self, covariate: Callable[[str], np.ndarray]) -> np.ndarray:
        log_ratio = sum(value * covariate(name) for name, value in self.log_ratios.items())
        rate = self.yearly / YEAR * np.exp(log_ratio)
        return rate * covariate(self.after) if self.after else rate


# What a person has for life. No claim shows frailty: its mean is 1 and its variance 0.4.
FRAILTIES, FRAILTY_SHARES = (0.4, 0.7, 1.0, 1.6, 3.0), (0.2, 0.31, 0.27, 0.16, 0.06)
SOCIAL_SHARES = {"hardship": 0.14, "lives_alone": 0.28}

# States that last once they begin. Each depends only on those above it.
ONSETS = {
    "hypertension": Hazard(0.080, {"age": 0.2}),
    "high_cholesterol": Hazard(0.055),
    "obesity": Hazard(0.020),
    "depression": Hazard(0.010, {"female": 0.5}),
    "diabetes": Hazard(0.025, {"female": -0.2}),
    "kidney_disease": Hazard(0.020, {"age": 0.3, "diabetes": 0.9}),
    "heart_failure": Hazard(0.011, {"age": 0.5, "diabetes": 0.5, "kidney_disease": 0.5}),
    "copd": Hazard(0.012, {"age": 0.2}),
    "cancer": Hazard(0.007, {"age": 0.3}),
    "coronary_disease": Hazard(0.009, {"female": -0.4, "high_cholesterol": 0.5, "diabetes": 0.4}),
    "atrial_fibrillation": Hazard(0.008, {"age": 0.5, "heart_failure": 1.3}),
    "anaemia": Hazard(0.007, {"age": 0.3, "kidney_disease": 0.9, "heart_failure": 0.8}),
    "cataract": Hazard(0.075, {"age": 0.5, "female": 0.2}),
    "biometry": Hazard(0.220, {"age": 0.3}, after="cataract"),
    "arthritis": Hazard(0.025, {"age": 0.2, "female": 0.3, "obesity": 0.6}),
    "joint_injection": Hazard(0.150, after="arthritis"),
    "joint_work_up": Hazard(0.025, {"obesity": 0.4, "joint_injection": 1.8}, after="arthritis"),
}

# The only states that act on death and admission, directly or through each other.
ILLNESSES = ("diabetes", "kidney_disease", "heart_failure", "copd", "cancer")

DEATH = Hazard(
    0.016,
    {
        "age": 0.8,
        "female": -0.3,
        "kidney_disease": 0.4,
        "heart_failure": 0.8,
        "copd": 0.6,
        "cancer": 1.0,
    },
)
ADMISSION = Hazard(
    0.080,
    {
        "age": 0.3,
        "frailty": 1.0,
        "hardship": 0.5,
        "diabetes": 0.3,
        "kidney_disease": 0.5,
        "heart_failure": 1.0,
        "copd": 0.7,
        "cancer": 0.5,
    },
)
# The share of those admissions that end in death, on top of DEATH.
FATAL_SHARE = 0.04

# Added to ADMISSION for a time after an unplanned stay, and fixed on the day of discharge.
# `congestion` is standard normal after a stay for heart failure, where BNP shows it, and else 0.
RELAPSE = Hazard(
    0.600,
    {
        "heart_failure_stay": 0.6,
        "congestion": 0.4,
        "nursing_facility": 0.5,
        "kidney_disease": 0.4,
        "anaemia": 0.4,
        "atrial_fibrillation": 0.3,
        "hardship": 0.4,
        "lives_alone": 0.3,
    },
)
RELAPSE_DAYS = 30
# The share of relapses after a stay for a chronic illness that are for the same one.
SAME_CAUSE_SHARE = 0.6

# Added to ADMISSION too, as infarctions and strokes in equal shares. The deficit is in tens of
# true eGFR under 60, and the loss is that of the past year, up to 12.
KIDNEY_STRAIN = Hazard(0.010, {"egfr_deficit": 0.4, "egfr_loss": 0.13}, after="kidney_disease")

# Visits that end at home.
EMERGENCY = Hazard(
    0.170, {"frailty": 1.0, "hardship": 0.6, "heart_failure": 0.4, "copd": 0.5, "depression": 0.4}
)
INFECTION = Hazard(0.240, {"frailty": 0.5, "diabetes": 0.4, "copd": 0.3, "cancer": 0.5})

OPERATION = Hazard(0.210)
# It multiplies the hazard of the operation's family.
COMPLICATION = Hazard(1.0, {"age": 0.2, "frailty": 0.4, "diabetes": 0.5, "obesity": 0.4})
COMPLICATION_DAYS = 30

# After biometry this share have surgery, with each of these waits as likely as another.
SURGERY_SHARE = 0.9
SURGERY_WAITS = range(7, 43)

HAZARDS = {
    **ONSETS,
    "death": DEATH,
    "unplanned_admission": ADMISSION,
    "relapse": RELAPSE,
    "kidney_strain": KIDNEY_STRAIN,
    "emergency": EMERGENCY,
    "infection": INFECTION,
    "complication": COMPLICATION,
}


def age_covariate(birth_year: np.ndarray, day: np.ndarray | int) -> np.ndarray:
    year = np.searchsorted(_NEW_YEARS, day, side="right") + 1969
    return (year - birth_year - 75) / 10


_NEW_YEARS = np.array([to_day(date(year, 1, 1)) for year in range(1970, 2100)])
