"""Choosing the feature space from training histories. Outcomes play no part."""

from collections import Counter

import msgspec
import numpy as np

from claimcast.embeddings.table import EmbeddingTable
from claimcast.features.builder import FeatureBuilder
from claimcast.features.shapes import fit_ramps
from claimcast.features.space import FeatureSpace
from claimcast.features.vocabulary import count_patients, fit_vocabulary
from claimcast.histories.history import Histories
from claimcast.histories.standing import Standing
from claimcast.schemas.config import Config, Features
from claimcast.schemas.days import NEVER

_LEAST_LOOKBACK_DAYS = 730
_MOST_ATTRIBUTE_VALUES = 200


def fit_space(
    histories: Histories, sample: Standing, embeddings: EmbeddingTable, config: Config
) -> FeatureSpace:
    """`sample` holds typical rows, which place the knots of the measures."""
    claims, settings = histories.claims.final(), config.features
    lookback = settings.lookback_days or _reach(histories, int(sample.rows.day.max()))
    results = histories.observations.records
    codes, patients = count_patients(results.patient, results["code"])
    commonest = np.argsort(-patients, kind="stable")[: settings.max_observations]
    space = FeatureSpace(
        vocabulary=fit_vocabulary(claims, embeddings, settings),
        windows=(*sorted({days for days in settings.windows if days < lookback}), lookback),
        observations=np.sort(codes[commonest[patients[commonest] >= settings.min_patients]]),
        attributes=_attribute_values(histories, settings),
        ramps=[],
        conditions=config.conditions,
        social_needs=config.social_needs,
    )
    measures = FeatureBuilder(space, histories).measures(sample)
    ramps = [ramp for name, values in measures.items() for ramp in fit_ramps(name, values)]
    return msgspec.structs.replace(space, ramps=ramps)


def _reach(histories: Histories, last_day: int) -> int:
    """How far back training looks. A model has learnt nothing of older records."""
    first_day = min(
        timeline.records["start"].min(initial=last_day)
        for timeline in (histories.claims, histories.observations, histories.episodes)
    )
    return max(_LEAST_LOOKBACK_DAYS, last_day - int(first_day) + 1)


def _attribute_values(histories: Histories, settings: Features) -> list[str]:
    if not settings.attributes:
        return []
    patients = Counter(
        f"{name}={value}"
        for attributes in histories.attributes(histories.known_on(NEVER - 1))
        for name, value in attributes.items()
        if name in settings.attributes
    )
    commonest = patients.most_common(_MOST_ATTRIBUTE_VALUES)
    return sorted(value for value, count in commonest if count >= settings.min_patients)
