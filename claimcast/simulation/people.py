"""Who the simulated people are, when each of their conditions began, and when they die."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from claimcast.schemas.days import NEVER
from claimcast.simulation import hazards
from claimcast.simulation.hazards import DEATH, END, ONSETS, START, YEAR, Hazard, age_covariate

# Conditions build up for ten years before the first claim.
PAST = START - 3_652
LATE_JOINERS = 0.15


@dataclass(frozen=True, eq=False, repr=False)
class People:
    """One entry a person. A day is NEVER for what has not happened by the end."""

    birth: np.ndarray
    birth_year: np.ndarray
    female: np.ndarray
    traits: dict[str, np.ndarray]  # frailty and social circumstances, which never change
    joined: np.ndarray
    onsets: dict[str, np.ndarray]
    death: np.ndarray

    def __len__(self) -> int:
        return len(self.birth)

    def covariate(self, name: str, who: np.ndarray, day: np.ndarray | int) -> np.ndarray:
        """The value that acts on `day`. A state acts from the day after it begins."""
        if name == "age":
            return age_covariate(self.birth_year[who], day)
        if name in self.traits:
            return self.traits[name][who]
        return self.female[who] if name == "female" else self.onsets[name][who] < day

    def having(self, state: str) -> tuple[np.ndarray, np.ndarray]:
        """Who ever has the state, and from which day."""
        who = np.flatnonzero(self.onsets[state] != NEVER)
        return who, self.onsets[state][who]

    def first_event(
        self, random: Generator, hazard: Hazard, who: np.ndarray, since: np.ndarray
    ) -> np.ndarray:
        """The day of each one's first event on or after `since`."""
        first = np.full(len(who), NEVER)
        np.minimum.at(first, *self._thinned(random, hazard, who, since))
        return first

    def events(self, random: Generator, hazard: Hazard) -> tuple[np.ndarray, np.ndarray]:
        """Who and when, in that order, for every event since joining."""
        who, day = self._thinned(random, hazard, np.arange(len(self)), self.joined)
        order = np.lexsort((day, who))
        return who[order], day[order]

    def _thinned(
        self, random: Generator, hazard: Hazard, who: np.ndarray, since: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lewis and Shedler (1979): draw at the highest rate, and keep each draw in proportion
        to its own day's."""
        highest = hazard.daily(lambda name: self.covariate(name, who, END))
        highest = np.broadcast_to(highest, who.shape)
        place, day = poisson_days(random, highest * YEAR, since, END)
        rate = hazard.daily(lambda name: self.covariate(name, who[place], day))
        kept = random.random(len(day)) * highest[place] < rate
        return place[kept], day[kept]


def poisson_days(
    random: Generator, yearly: np.ndarray | float, first: np.ndarray, last: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray]:
    """Events at a steady rate in each span, ends included: which span, and the day."""
    length = np.maximum(last - first + 1, 0)
    place = np.repeat(np.arange(len(first)), random.poisson(yearly * length / YEAR))
    return place, first[place] + random.integers(length[place])


def regular_days(first: np.ndarray, every: int) -> tuple[np.ndarray, np.ndarray]:
    """Days at even steps from each `first` until the end: which one, and the day."""
    counts = np.maximum((END - first) // every + 1, 0)
    place = np.repeat(np.arange(len(first)), counts)
    step = np.arange(len(place)) - (np.cumsum(counts) - counts)[place]
    return place, first[place] + every * step


def draw_people(random: Generator, count: int) -> People:
    birth = START - (random.triangular(65, 66, 95, count) * YEAR).astype(np.int64)
    is_late = random.random(count) < LATE_JOINERS
    people = People(
        birth=birth,
        birth_year=birth.astype("M8[D]").astype("M8[Y]").astype(np.int64) + 1970,
        female=random.random(count) < 0.55,
        traits={
            "frailty": np.log(random.choice(hazards.FRAILTIES, count, p=hazards.FRAILTY_SHARES)),
            **{name: random.random(count) < share for name, share in hazards.SOCIAL_SHARES.items()},
        },
        joined=np.where(is_late, random.integers(START, END - 90, count), START),
        onsets={},
        death=np.full(count, NEVER),
    )
    everyone = np.arange(count)
    for state, hazard in ONSETS.items():
        people.onsets[state] = people.first_event(random, hazard, everyone, np.full(count, PAST))
    people.death[:] = people.first_event(random, DEATH, everyone, people.joined)
    return people
