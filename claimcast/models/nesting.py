"""An unplanned stay is a stay, so its hazard cannot be the higher of the two.

The two are fitted apart, and noise can put them in the wrong order. Where it does, in a stretch,
their log hazards meet halfway, which is the nearest pair that is possible.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from claimcast.models.hazard_table import CauseHazard
from claimcast.schemas.config import Config

# Room for their death models and daily baselines, which differ a little too.
_MARGIN = 0.01


def nested(hazards: dict[str, CauseHazard], config: Config) -> dict[str, CauseHazard]:
    stays: dict[str | None, list[str]] = {"any": [], "unplanned": []}
    for name in hazards:
        definition = config.episodes[name]
        if definition.stay and not (definition.once or definition.within_days):
            stays[definition.stay].append(name)
    hazards = dict(hazards)
    for wide, narrow in product(stays["any"], stays["unplanned"]):
        whole, part = hazards[wide], hazards[narrow]
        if np.array_equal(whole.stretch, part.stretch):
            # Those not at risk, and stretches with no hazard, give NaN or infinity: no change.
            with np.errstate(divide="ignore", invalid="ignore"):
                excess = _log_totals(part) - _log_totals(whole) + _MARGIN
            half = np.where(np.isfinite(excess), np.maximum(excess, 0), 0) / 2
            hazards[wide] = replace(whole, eta=whole.eta + half)
            hazards[narrow] = replace(part, eta=part.eta - half)
    return hazards


def _log_totals(hazard: CauseHazard) -> np.ndarray:
    return hazard.eta + np.log(np.bincount(hazard.stretch, hazard.baseline))
