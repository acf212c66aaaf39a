"""Episodes of care, as they were known on a day."""

import numpy as np

from claimcast.histories.history import Histories, Rows
from claimcast.histories.matching import claims_with
from claimcast.histories.spans import Marks, Spans
from claimcast.histories.stays import StayFinder
from claimcast.schemas.codes import System, code_id
from claimcast.schemas.config import Config
from claimcast.schemas.definitions import Episode


class EpisodeFinder:
    def __init__(self, histories: Histories, config: Config) -> None:
        self.definitions = config.episodes
        self.stay_finder = StayFinder(histories.claims, config.stays)
        self._marks = {
            name: _marks(histories, name, definition)
            for name, definition in config.episodes.items()
            if not definition.stay
        }

    def find(self, rows: Rows) -> tuple[Spans, dict[str, Spans]]:
        """Each row's stays, and its episodes by name."""
        stays = self.stay_finder.stays(rows)
        episodes = {}
        for name, definition in self.definitions.items():
            if definition.stay:
                spans = stays[self._qualifies(stays, definition)]
            else:
                spans = self._marks[name].spans(rows)
            episodes[name] = spans[spans.is_first()] if definition.once else spans
        return stays, episodes

    def _qualifies(self, stays: Spans, definition: Episode) -> np.ndarray:
        keep = np.ones(len(stays.all), bool)
        if definition.stay == "unplanned":
            keep &= self.stay_finder.is_unplanned(stays.all)
        if definition.within_days:
            since_discharge = stays.all["start"] - np.roll(stays.all["end"], 1)
            keep &= ~stays.is_first() & (since_discharge <= definition.within_days)
        return keep


def _marks(histories: Histories, name: str, definition: Episode) -> Marks:
    if definition.triggers:
        timeline = histories.claims
        chosen = claims_with(timeline.records, definition.triggers, definition.ignore_modifiers)
        end = timeline.records["start"]
    else:
        timeline = histories.episodes
        chosen = timeline.records["code"] == code_id(System.EPISODE, name)
        end = timeline.records["end"]
    return Marks(timeline, chosen, end, reach=end + definition.gap_days)
