"""What an unplanned stay is for. The hazard of admission is shared out among these causes."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from claimcast.simulation.hazards import Hazard
from claimcast.simulation.people import People


@dataclass(frozen=True)
class Cause:
    weight: Hazard  # only its size beside the others counts
    diagnoses: tuple[str, ...]  # a stay is billed with one of these lists
    procedures: str = ""
    is_avoidable: bool = True


CAUSES = {
    "sepsis": Cause(
        Hazard(2.6, {"age": 0.2, "diabetes": 0.4, "cancer": 0.6}),
        ("A419 R6520", "A4151 N390", "A419 J189", "A4101 R6521"),
        is_avoidable=False,
    ),
    "gut_infection": Cause(Hazard(0.7), ("A0472 E860", "A084 E860"), is_avoidable=False),
    "pneumonia": Cause(Hazard(2.3, {"copd": 0.5}), ("J189", "J159")),
    "urinary_infection": Cause(Hazard(1.4, {"female": 0.4}), ("N390 E860",)),
    "myocardial_infarction": Cause(
        Hazard(0.8, {"coronary_disease": 1.1, "high_cholesterol": 0.3, "diabetes": 0.3}),
        ("I214 I2510", "I2119 I2510", "I2109 I2510"),
        "027034Z 4A023N7",
    ),
    "stroke": Cause(
        Hazard(0.9, {"atrial_fibrillation": 1.1, "hypertension": 0.4}), ("I639", "I63511", "I619")
    ),
    "hip_fracture": Cause(
        Hazard(1.0, {"age": 0.5, "female": 0.4}), ("S72001A W19XXXA",), "0QS604Z", False
    ),
    "head_injury": Cause(Hazard(0.5, {"age": 0.3}), ("S065X0A W19XXXA",), is_avoidable=False),
    "bleeding": Cause(
        Hazard(0.8, {"atrial_fibrillation": 0.6, "anaemia": 0.6}), ("K922 D62",), "0DJ08ZZ 30233N1"
    ),
    "heart_failure": Cause(
        Hazard(15, {"atrial_fibrillation": 0.3, "anaemia": 0.3}, after="heart_failure"),
        ("I5023 J9601", "I110 I5023", "I5033", "I110 I5033"),
    ),
    "copd": Cause(Hazard(9, after="copd"), ("J441 J9601",), "5A09357"),
    "kidney_injury": Cause(Hazard(4, after="kidney_disease"), ("N179 E875",)),
    "low_sugar": Cause(Hazard(1.5, after="diabetes"), ("E11649",)),
    "neutropenia": Cause(Hazard(2, after="cancer"), ("D701 R5081",)),
    "cancer": Cause(Hazard(6, after="cancer"), ("C7951 G893", "C787"), is_avoidable=False),
}
POSITION = {name: position for position, name in enumerate(CAUSES)}
IS_CHRONIC = np.array([cause.weight.after is not None for cause in CAUSES.values()])


def draw_causes(random: Generator, people: People, who: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Positions in CAUSES."""
    weights = [
        np.broadcast_to(cause.weight.daily(lambda name: people.covariate(name, who, day)), len(who))
        for cause in CAUSES.values()
    ]
    bounds = np.cumsum(weights, axis=0)
    return (bounds < random.random(len(who)) * bounds[-1]).sum(axis=0)
