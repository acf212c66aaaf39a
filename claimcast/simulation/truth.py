"""True cumulative incidence, worked out from the hazards day by day, with death competing.

Each function knows what had happened by `day`, each person's traits, and the course of a kidney
disease that has begun. It averages over all else that may follow.
Results have a row a person and a column for each of the days `day + 1` to `day + days`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.signal import lfilter

from claimcast.simulation import hazards
from claimcast.simulation.egfr import Kidneys
from claimcast.simulation.hazards import ADMISSION, DEATH, ILLNESSES, ONSETS, Hazard
from claimcast.simulation.people import People
from claimcast.simulation.stays import Stays

# A person's illnesses as one number, with a bit for each.
_STATES = np.arange(1 << len(ILLNESSES))
_HAS = {name: (_STATES >> bit) % 2 == 1 for bit, name in enumerate(ILLNESSES)}


def admission_incidence(
    people: People, kidneys: Kidneys, stays: Stays, day: int, days: int
) -> np.ndarray:
    """Of an unplanned admission. NaN for those in the middle of one."""
    free, died = _follow_illnesses(people, day, days, admission_share=1)
    # The relapse hazard is set by the last discharge, whatever illnesses come later.
    last_end = np.full(len(people), day - hazards.RELAPSE_DAYS)
    begun = np.flatnonzero(stays.start <= day)
    np.maximum.at(last_end, stays.who[begun], stays.end[begun])
    latest = begun[stays.end[begun] == last_end[stays.who[begun]]]
    relapse = np.zeros(len(people))
    relapse[stays.who[latest]] = stays.relapse[latest]
    exposed = np.minimum(np.arange(1, days + 1), (last_end + hazards.RELAPSE_DAYS - day)[:, None])
    added = relapse[:, None] * exposed
    ill = np.flatnonzero(kidneys.onset <= day)
    added[ill] += np.cumsum(kidneys.strain(ill[:, None], day + np.arange(1, days + 1)), axis=1)
    spared = np.exp(-added)

    incidence = 1 - free * spared - np.cumsum(died * spared, axis=1)
    incidence[last_end > day] = np.nan
    return incidence


def cataract_incidence(people: People, surgery: np.ndarray, day: int, days: int) -> np.ndarray:
    """Of a first cataract operation. The eyes and death are independent, given age and sex.

    A fatal admission counts as a death on its first day, which is a few days early.
    """
    waits = np.zeros(hazards.SURGERY_WAITS.stop + 1)
    waits[hazards.SURGERY_WAITS] = hazards.SURGERY_SHARE / len(hazards.SURGERY_WAITS)
    operated = lfilter(waits, 1, _biometry_chances(people, day, days), axis=1)

    waiting = np.flatnonzero((people.onsets["biometry"] <= day) & (surgery > day))
    waited = np.minimum(day - people.onsets["biometry"][waiting], len(waits) - 1)[:, None]
    ahead = np.minimum(waited + np.arange(1, days + 1), len(waits) - 1)
    operated[waiting] = waits[ahead] / (1 - np.cumsum(waits)[waited])

    alive, _ = _follow_illnesses(people, day, days, admission_share=hazards.FATAL_SHARE)
    operated[:, 1:] *= alive[:, :-1]
    return np.cumsum(operated, axis=1)


def _biometry_chances(people: People, day: int, days: int) -> np.ndarray:
    everyone = np.arange(len(people))
    healthy = (people.onsets["cataract"] > day).astype(float)
    diagnosed = 1 - healthy - (people.onsets["biometry"] <= day)
    chances = np.empty((len(people), days))
    for step in range(days):
        age = people.covariate("age", everyone, day + 1 + step)
        known = {"age": age, "female": people.female, "cataract": np.ones(1)}.__getitem__
        chances[:, step] = diagnosed * _chance(ONSETS["biometry"], known)
        found = healthy * _chance(ONSETS["cataract"], known)
        healthy -= found
        diagnosed += found - chances[:, step]
    return chances


def _follow_illnesses(
    people: People, day: int, days: int, admission_share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The chance of being alive and not yet admitted after each day, and that of dying on it
    before any admission. Only the given share of admissions counts."""
    state = sum((people.onsets[name] <= day) << bit for bit, name in enumerate(ILLNESSES))
    frailty, hardship = people.traits["frailty"], people.traits["hardship"]
    traits = np.column_stack([people.birth_year, people.female, state, frailty, hardship])
    kinds, kind = np.unique(traits, axis=0, return_inverse=True)
    share = np.equal.outer(_STATES, kinds[:, 2]).astype(float)  # by state and kind of person
    free, died = np.empty((2, days, len(kinds)))
    age = np.empty(0)
    for step in range(days):
        age, last_age = hazards.age_covariate(kinds[:, 0], day + 1 + step), age
        if not np.array_equal(age, last_age):
            known = {name: has[:, None] for name, has in _HAS.items()}
            known |= {"age": age, "female": kinds[:, 1]}
            known |= {"frailty": kinds[:, 3], "hardship": kinds[:, 4]}
            chance = partial(_chance, covariate=known.__getitem__)
            spared, dies = 1 - admission_share * chance(ADMISSION), chance(DEATH)
            dying, living = spared * dies, spared * (1 - dies)
            onsets = [np.broadcast_to(chance(ONSETS[name]), share.shape) for name in ILLNESSES]
            onsets = [_split(onset, bit)[0] for bit, onset in enumerate(onsets)]
        died[step] = np.einsum("sk,sk->k", share, dying)
        share *= living
        free[step] = share.sum(axis=0)
        # Effects before their causes, since a new illness acts only from the next day.
        for bit in reversed(range(len(ILLNESSES))):
            well, ill = _split(share, bit)
            falling_ill = well * onsets[bit]
            well -= falling_ill
            ill += falling_ill
    return free.T[kind], died.T[kind]


def _split(values: np.ndarray, bit: int) -> np.ndarray:
    """Views of the states without an illness, and of the same states with it."""
    return values.reshape(-1, 2, 1 << bit, values.shape[1]).swapaxes(0, 1)


def _chance(hazard: Hazard, covariate: Callable[[str], np.ndarray]) -> np.ndarray:
    return -np.expm1(-hazard.daily(covariate))
