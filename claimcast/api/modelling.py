"""Training, recalibrating and predicting."""

import logging
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import polars as pl

from claimcast.api.inputs import ConfigSource, Data, ModelSource, as_date, as_model, as_tables, load
from claimcast.errors import ClaimcastError
from claimcast.histories.history import Histories, Rows
from claimcast.models import recalibration, training
from claimcast.models.folder import check_destination, save_model
from claimcast.models.mismatches import mismatches
from claimcast.models.model import Model
from claimcast.models.prediction_tables import curve_frame, prediction_frame
from claimcast.schemas.config import Config
from claimcast.schemas.days import to_day
from claimcast.schemas.tables import Tables, without_strays

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

# A day this far past the newest record is worth a warning: feeds and extracts come monthly at most.
_STALE_DAYS = 45
_LONE_RECORD_DAYS = 180


def train(
    data: Data,
    out: Path | str | None = None,
    *,
    episodes: Sequence[str] | None = None,
    until: date | str | None = None,
    config: ConfigSource = None,
    embeddings: Path | str | None = None,
    first_episode: bool = False,
) -> Model:
    """Fit a model, and save it in the folder `out` if one is given.

    `embeddings` is a GloVe or word2vec file to use in place of vectors trained on the data.
    """
    if out:
        check_destination(Path(out))
    vectors = None
    if embeddings:
        from claimcast.embeddings.pretrained import load_vectors

        vectors = load_vectors(Path(embeddings))
    tables, settings = load(data, config)
    if first_episode:
        settings = settings.changed("training", first_episode=True)
    _check_attributes(settings, tables)
    names = [episodes] if isinstance(episodes, str) else episodes
    model = training.train(tables, settings, names, _end_of(tables, until), vectors)
    if out:
        save_model(model, out)
    return model


def recalibrate(
    data: Data,
    model: ModelSource,
    out: Path | str | None = None,
    *,
    since: date | str | None = None,
    until: date | str | None = None,
) -> Model:
    """Adjust a model's level, slope and tiers to the data, from the day `since` if one is given."""
    if out:
        check_destination(Path(out))
    model, tables = as_model(model), as_tables(data)
    first = as_date(since) if since else None
    adjusted = recalibration.recalibrate(model, tables, first, _end_of(tables, until))
    if out:
        save_model(adjusted, out)
    return adjusted


def predict(data: Data, model: ModelSource, as_of: date | str | None = None) -> "pd.DataFrame":
    """A row for each patient and episode, from what was received by `as_of` (the data's end)."""
    return Forecast(data, model, as_of).predictions().to_pandas()


def curves(
    data: Data, model: ModelSource, as_of: date | str | None = None, step_days: int | None = None
) -> "pd.DataFrame":
    """The hazard table of each patient and episode at risk, a row a step."""
    return Forecast(data, model, as_of).curves(step_days).to_pandas()


class Forecast:
    """Data and a model, read once for either table."""

    def __init__(self, data: Data, model: ModelSource, as_of: date | str | None) -> None:
        self.model = as_model(model)
        tables = as_tables(data)
        self.as_of = _default_day(tables) if as_of is None else _end_of(tables, as_of)
        self._histories = Histories.from_tables(tables)
        self._rows: Rows = self._histories.known_on(to_day(self.as_of))
        for mismatch in mismatches(self.model, self._histories, to_day(self.as_of)):
            logger.warning(mismatch)

    def apply(self, work: Callable[[Histories, Rows], Result]) -> list[Result]:
        """`work` on each part of the patients."""
        return [work(self._histories, self._rows)]

    def predictions(self) -> pl.DataFrame:
        return prediction_frame(self.model, self._histories, self._rows)

    def curves(self, step_days: int | None) -> pl.DataFrame:
        if step_days is not None and step_days < 1:
            raise ClaimcastError("A step lasts one day at least.")
        return curve_frame(self.model, self._histories, self._rows, step_days)


def _default_day(tables: Tables) -> date:
    end, last_two = tables.extract_end(), tables.record_days().tail(2)
    if len(last_two) == 2 and last_two[1] == end and (end - last_two[0]).days > _LONE_RECORD_DAYS:
        raise ClaimcastError(
            f"One record comes {(end - last_two[0]).days} days after all the others, so the day to "
            "predict for is not clear. Mend its date if it is mistyped, or give --as-of."
        )
    return end


def _end_of(tables: Tables, asked: date | str | None) -> date:
    if asked is None:
        return tables.extract_end()
    day = as_date(asked)
    newest = max(without_strays(tables.record_days()).tail(1), default=None)
    if newest and (day - newest).days > _STALE_DAYS:
        logger.warning(
            "The data's newest record is of %s, %d days before %s. Those days count as days with "
            "no care, which lowers the risks if the extract simply ends there.",
            newest,
            (day - newest).days,
            day,
        )
    return day


def _check_attributes(config: Config, tables: Tables) -> None:
    for name in (*config.features.attributes, *config.output.attributes):
        if name not in tables.attributes:
            raise ClaimcastError(
                f"The configuration names the attribute {name!r}, but the patients table has "
                f"{', '.join(tables.attributes) or 'none'}."
            )
