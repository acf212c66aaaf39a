"""From tables to a model."""

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from claimcast.embeddings.table import EmbeddingTable
from claimcast.features.builder import CHUNK_ROWS, FeatureBuilder
from claimcast.features.fitting import fit_space
from claimcast.features.space import FeatureSpace
from claimcast.histories.history import Rows
from claimcast.models.boosting import Part
from claimcast.models.choosing import choose_episodes, modelled_days
from claimcast.models.cohort import Cohort, Landmarks
from claimcast.models.death import LEAST_DEATHS_FOR_SCORE, death_covariates, fit_death
from claimcast.models.follow_up import Cause, patient_draws
from claimcast.models.hazard_fit import FOLDS, fit_hazard, fit_rough
from claimcast.models.labels import label_subjects
from claimcast.models.log_hazard import LogHazard
from claimcast.models.model import EpisodeModel, Model
from claimcast.models.penalty import laplacian
from claimcast.models.profiling import finished, profile_codes
from claimcast.models.sampling import sample_rows
from claimcast.models.stretches import Stretches, stretch_ends
from claimcast.parallel import in_parallel
from claimcast.schemas.config import Config
from claimcast.schemas.tables import Tables

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

# How many rows place the measures' knots, fit a rough model, and fit an episode's model.
_KNOT_ROWS, _ROUGH_ROWS, _FIT_ROWS = 40_000, 16_000, 90_000


def train(
    tables: Tables,
    config: Config,
    episodes: Sequence[str] | None = None,
    until: date | None = None,
    vectors: "KeyedVectors | None" = None,
) -> Model:
    cohort = Cohort(tables, config, until)
    config, landmarks, left_out = choose_episodes(cohort, episodes or config.training.episodes)
    if vectors is None and config.embeddings.dimensions:
        from claimcast.embeddings.glove import train_glove

        vectors = train_glove(cohort.final, config.embeddings, config.training.seed)
    embeddings = EmbeddingTable.of(vectors)
    typical = landmarks[None].typical_rows(_KNOT_ROWS)
    space = fit_space(cohort.histories, cohort.standing(typical), embeddings, config)

    names = config.training.episodes
    trainer = _Trainer(cohort, config, space, landmarks)
    fitted = in_parallel(trainer.fit_episode, names, "Fitting episodes")
    model = Model(
        config=config,
        until=cohort.until,
        embeddings=embeddings,
        features=space,
        mortality=trainer.mortality,
        episodes=dict(zip(names, fitted, strict=True)),
        left_out=left_out,
        labels=label_subjects(space, cohort.final.names, config),
        profile=profile_codes(cohort, space),
    )
    return finished(model, cohort, landmarks)


class _Trainer:
    """Rough models of every episode, and the mortality score, are run over all the landmarks in
    one pass. Each episode's model is then fitted to a sample that favours its high-risk rows."""

    def __init__(
        self,
        cohort: Cohort,
        config: Config,
        space: FeatureSpace,
        landmarks: dict[str | None, Landmarks],
    ) -> None:
        self._cohort, self._config, self._landmarks = cohort, config, landmarks
        self._builder = FeatureBuilder(space, cohort.histories)
        self._graph = laplacian(space.edges(), space.columns)
        self._splittable = space.splittable() & config.training.trees
        names = config.training.episodes
        days = {name: modelled_days(landmarks[name], config, name) for name in names}
        if config.training.first_episode:
            days = dict.fromkeys(names, min(days.values()))
        self._ends = {name: stretch_ends(config.training.stretches, days[name]) for name in names}

        first_fits = in_parallel(self._fit_rough, [None, *names], "Screening episodes")
        self.mortality, rough = first_fits[0], dict(zip(names, first_fits[1:], strict=True))
        self._relative_hazards: dict[str, np.ndarray] = {}
        self._death_covariates: dict[Rows, np.ndarray] = {}
        for rows in dict.fromkeys(landmarks[name].rows for name in names):
            self._survey(
                rows, {name: rough[name] for name in names if landmarks[name].rows is rows}
            )

    def _fit_rough(self, name: str | None) -> LogHazard:
        if name:
            return fit_rough(self._sample(name, Cause.EPISODE, self._ends[name], _ROUGH_ROWS)[1])
        longest = self._config.output.horizons[-1]
        if self._landmarks[None].count(Cause.DEATH, longest) < LEAST_DEATHS_FOR_SCORE:
            return LogHazard.linear(np.zeros((len(self._splittable), 1)))
        return fit_rough(self._sample(None, Cause.DEATH, [longest], _ROUGH_ROWS)[1])

    def _survey(self, rows: Rows, rough: dict[str, LogHazard]) -> None:
        together = np.hstack([part.coefficients for part in (self.mortality, *rough.values())])
        together = together.astype(np.float32)

        def read(start: int) -> tuple[np.ndarray, np.ndarray]:
            standing = self._cohort.standing(rows[start : start + CHUNK_ROWS])
            eta = self._builder.matrix(standing) @ together
            return eta, death_covariates(standing, eta[:, :1]).astype(np.float32)

        chunks = in_parallel(read, range(0, len(rows), CHUNK_ROWS), "Reading histories")
        etas, covariates = zip(*chunks, strict=True)
        self._death_covariates[rows] = np.concatenate(covariates)
        relative = np.exp(np.concatenate(etas)[:, 1:].clip(-20, 20))
        cuts = np.cumsum([len(self._ends[name]) for name in rough])[:-1]
        self._relative_hazards |= dict(zip(rough, np.hsplit(relative, cuts), strict=True))

    def _random(self, name: str | None) -> np.random.Generator:
        """Its own for each episode, so that a model does not depend on which others are trained."""
        return np.random.default_rng([self._config.training.seed, *(name or "").encode()])

    def _sample(
        self,
        name: str | None,
        cause: Cause,
        ends: Sequence[int],
        most_rows: int,
        relative_hazard: np.ndarray | None = None,
    ) -> tuple[Rows, Part]:
        landmarks = self._landmarks[name]
        chosen, weight = sample_rows(
            landmarks, cause, ends, most_rows, self._random(name), relative_hazard
        )
        rows = landmarks.rows[chosen]
        x = sparse.vstack(
            [self._builder.matrix(standing) for standing in self._cohort.chunks(rows)]
        )
        stretches = Stretches(landmarks.outcomes[chosen], weight, ends, landmarks.spacing, cause)
        return rows, Part(x, stretches)

    def fit_episode(self, name: str) -> EpisodeModel:
        ends, training = self._ends[name], self._config.training
        rows, part = self._sample(
            name, Cause.EPISODE, ends, _FIT_ROWS, self._relative_hazards[name]
        )
        draws = patient_draws(self._cohort.final.patient_ids, f"folds {training.seed}")
        fold_of_row = _folds(rows.patient, draws, part.stretches.observed.sum(axis=1))
        fit = fit_hazard(part, fold_of_row, self._graph, self._splittable, self._random(name))
        # Risks of types that exclude each other add up only if they share one death model.
        dying = None if training.first_episode else name
        landmarks = self._landmarks[dying]
        return EpisodeModel(
            stretch_ends=ends,
            log_hazard=fit.log_hazard,
            baseline=fit.baseline,
            death=fit_death(
                self._death_covariates[landmarks.rows], landmarks, ends[-1], self._random(dying)
            ),
            strengths=fit.strengths,
            events=self._landmarks[name].count(Cause.EPISODE, ends[-1]),
        )


def _folds(patient: np.ndarray, draws: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Each row's fold. Patients are dealt in turn, those with events first, so each has some."""
    present = np.unique(patient)
    has_event = np.bincount(patient, events)[present] > 0
    fold = np.zeros(len(draws), np.int8)
    fold[present[np.lexsort((draws[present], ~has_event))]] = np.arange(len(present)) % FOLDS
    return fold[patient]
