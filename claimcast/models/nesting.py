"""An episode that is a kind of another cannot be the likelier: an unplanned stay is a stay.

They are fitted apart, and noise can put them in the wrong order. Where it does, in a stretch,
their log hazards meet halfway, which is the nearest pair that is possible. Their death models and
daily baselines differ a little too, so the part's risk is then held to the whole's.
"""

from dataclasses import replace
from functools import lru_cache
from graphlib import TopologicalSorter

import numpy as np

from claimcast.models.hazard_table import CauseHazard
from claimcast.schemas.config import Config
from claimcast.schemas.definitions import Episode


def nested(hazards: dict[str, CauseHazard], config: Config) -> dict[str, CauseHazard]:
    pairs = [
        (whole, part)
        for whole, part in _pairs(tuple((name, config.episodes[name]) for name in hazards))
        if np.array_equal(hazards[whole].stretch, hazards[part].stretch)
    ]
    names = {name for pair in pairs for name in pair}
    eta = {name: hazards[name].eta for name in names}
    # Those not at risk, and stretches with no hazard, give NaN or infinity: no change.
    with np.errstate(divide="ignore", invalid="ignore"):
        level = {n: np.log(np.bincount(hazards[n].stretch, hazards[n].baseline)) for n in names}
        for whole, part in pairs:
            excess = eta[part] - eta[whole] + (level[part] - level[whole])
            half = np.where(np.isfinite(excess), np.maximum(excess, 0), 0) / 2
            eta[whole], eta[part] = eta[whole] + half, eta[part] - half
    return hazards | {name: replace(hazards[name], eta=eta[name]) for name in names}


def hold_under_wholes(risks: dict[str, np.ndarray], config: Config) -> None:
    """In place, where both have a risk."""
    for whole, part in _pairs(tuple((name, config.episodes[name]) for name in risks)):
        np.copyto(risks[part], risks[whole], where=risks[whole] < risks[part])


@lru_cache(maxsize=16)
def _pairs(episodes: tuple[tuple[str, Episode], ...]) -> list[tuple[str, str]]:
    """(whole, part), with the widest first. Those on an anchor's clock are not compared."""
    plain = {name: episode for name, episode in episodes if not episode.after}
    wholes = {
        name: [other for other, whole in plain.items() if _holds(whole, name, part)]
        for name, part in plain.items()
    }
    order = TopologicalSorter(wholes).static_order()
    return [(whole, part) for part in order for whole in wholes[part]]


def _holds(whole: Episode, name: str, part: Episode) -> bool:
    # With a gap, a part can start inside the whole without starting it.
    if whole.once or whole.gap_days:
        return False
    if not (whole.stay and part.stay):
        return name in whole.any_of
    if whole.is_narrowed_by_codes:
        return False
    return part.is_narrowed_by_codes if whole.stay == part.stay else whole.stay == "any"
