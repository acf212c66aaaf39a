"""What every rival is given: a bounded sample of training rows, and the rows to predict."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from claimcast.evaluation.censoring import Observed
from claimcast.evaluation.questions import Panel
from claimcast.features.builder import CHUNK_ROWS, FeatureBatch, FeatureBuilder
from claimcast.features.space import FeatureSpace
from claimcast.histories.history import Rows
from claimcast.models.cohort import Landmarks
from claimcast.models.follow_up import Cause, Outcomes, patient_draws
from claimcast.models.sampling import sample_rows

MOST_ROWS = 45_000
VALIDATION_SHARE = 0.2
_MEAN_DAYS = 365
_PATIENTS_AT_FULL_DENSITY = 50_000


@dataclass(frozen=True, eq=False, repr=False)
class Inputs:
    person: np.ndarray  # age and sex
    use: np.ndarray  # of care, and past episodes
    embedded: np.ndarray  # the mean vector of the past year's codes
    matrix: sparse.csr_array  # the model's own features; empty if no rival needs them


@dataclass(frozen=True, eq=False, repr=False)
class Contest:
    """One episode. `landmarks` are all the training rows, and `sample` says which were kept."""

    landmarks: Observed
    sample: np.ndarray
    weight: np.ndarray
    outcomes: Outcomes
    is_validation: np.ndarray  # held out by patient, for tuning
    train: Inputs
    test: Inputs
    test_clock: np.ndarray
    window: int | None
    seed: int

    @property
    def observed(self) -> Observed:
        return self.landmarks[self.sample]


class Trainer:
    """Draws the rivals' rows from the training patients."""

    def __init__(self, panel: Panel, space: FeatureSpace, with_matrix: bool) -> None:
        self._panel, self._space, self._with_matrix = panel, space, with_matrix
        self._seed, spacing = panel.config.training.seed, panel.config.training.landmark_days
        spacing *= 1 + len(panel.histories) // _PATIENTS_AT_FULL_DENSITY
        self._landmarks = panel.spread([], panel.follow_up.landmarks(spacing, self._seed))
        draws = patient_draws(panel.histories.patient_ids, f"rivals {self._seed}")
        self._is_validation = draws < VALIDATION_SHARE

    def contest(self, episode: str, test: Inputs, test_clock: np.ndarray) -> Contest:
        panel = self._panel
        window = panel.config.episodes[episode].within_days
        questions = panel.at_discharge(episode) if window else self._landmarks
        outcomes, landmarks = panel.outcomes(questions, episode)
        ends = (window,) if window else panel.config.output.horizons
        random = np.random.default_rng(self._seed)
        asked = Landmarks(questions.rows, outcomes, panel.config.training.landmark_days)
        sample, weight = sample_rows(asked, Cause.EPISODE, ends, MOST_ROWS, random)
        rows = questions.rows[sample]
        return Contest(
            landmarks,
            sample,
            weight,
            outcomes[sample],
            self._is_validation[rows.patient],
            self.inputs(panel, rows),
            test,
            test_clock,
            window,
            self._seed,
        )

    def inputs(self, panel: Panel, rows: Rows) -> Inputs:
        builder = FeatureBuilder(self._space, panel.histories)
        person, use, embedded, matrices = [], [], [], []
        for start in range(0, max(len(rows), 1), CHUNK_ROWS):
            batch = builder.batch(panel.finder.on(rows[start : start + CHUNK_ROWS]))
            person.append(_person(batch))
            use.append(_prior_use(batch))
            embedded.append(_mean_vector(batch, self._space.vocabulary.vectors))
            matrices.append(batch.matrix if self._with_matrix else batch.matrix[:0])
        matrix = sparse.csr_array(sparse.vstack(matrices))
        return Inputs(np.vstack(person), np.vstack(use), np.vstack(embedded), matrix)


def _person(batch: FeatureBatch) -> np.ndarray:
    decades = (batch.measures["age/years"].clip(0, 110) - 65) / 10
    return np.column_stack([decades, decades**2 / 4, batch.measures["sex/M"]])


def _prior_use(batch: FeatureBatch) -> np.ndarray:
    columns = [
        np.log1p(np.maximum(values, 0))
        for name, values in batch.measures.items()
        if name.startswith(("claims:", "paid/", "hospital/")) or name.endswith("/count_in_year")
    ]
    return np.column_stack(columns).astype(np.float32)


def _mean_vector(batch: FeatureBatch, vectors: np.ndarray) -> np.ndarray:
    seen = batch.sightings
    has_vector = np.abs(vectors).sum(axis=1) > 0
    counts = (seen.all["billed_days_ago"] < _MEAN_DAYS) & has_vector[seen.all["token"]]
    shape = (len(seen.offsets) - 1, len(vectors))
    billed = sparse.csr_array((counts.astype(np.float32), seen.all["token"], seen.offsets), shape)
    return billed @ vectors / np.maximum(billed.sum(axis=1), 1)[:, None]
