"""Signs that data is of another kind than a model was trained on."""

from collections.abc import Iterator

import numpy as np

from claimcast.features.measures import YEAR
from claimcast.histories.history import Histories
from claimcast.models.model import Model
from claimcast.models.profiling import billed_tokens
from claimcast.schemas.codes import text_of

_MORE_UNKNOWN = 0.25
_PATIENTS_TO_EXPECT_RESULTS = 200
_SPARE_YEARS = 10


def mismatches(model: Model, histories: Histories, day: int) -> Iterator[str]:
    yield from _codes(model, histories)
    yield from _observations(model, histories)
    yield from _ages(model, histories, day)


def _codes(model: Model, histories: Histories) -> Iterator[str]:
    tokens, profile = billed_tokens(histories, model.features), model.profile
    usual = profile.unknown_codes / max(profile.unknown_codes + profile.code_counts.sum(), 1)
    if len(tokens) and (unknown := (tokens < 0).mean()) > usual + _MORE_UNKNOWN:
        yield (
            f"The model knows neither the code nor a parent for {unknown:.0%} of the codes billed, "
            "so its risks cannot be trusted here."
        )


def _observations(model: Model, histories: Histories) -> Iterator[str]:
    needed = model.features.observations
    of_labs = [code for lab in model.features.labs.values() for code in lab.codes]
    is_known = np.isin(histories.observations.records["code"], [*needed, *of_labs])
    if not is_known.all():
        # A long name is kept only as a hash.
        names = [name for name in map(text_of, needed) if not name.startswith("#")]
        yield (
            "Observations that count for nothing, as the model does not know their code: "
            f"{(~is_known).sum():,}." + bool(names) * f" It knows {', '.join(names[:10])}."
        )
    elif len(needed) and not len(is_known) and len(histories) >= _PATIENTS_TO_EXPECT_RESULTS:
        yield "The model was trained with observations, and this data has none of them."


def _ages(model: Model, histories: Histories, day: int) -> Iterator[str]:
    knots = [ramp.end for ramp in model.features.ramps if ramp.measure == "age/years"]
    ages = (day - histories.patients.records["start"][histories.patients.counts_on(day)]) / YEAR
    if knots and (young := (ages < min(knots) - _SPARE_YEARS).sum()):
        yield (
            f"Patients far younger than any that the model learnt from: {young:,}. They are scored "
            f"as if aged {min(knots):.0f}, so their risks cannot be trusted."
        )
