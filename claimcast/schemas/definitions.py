"""How an episode is defined."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from claimcast.schemas.sections import CodeSet, Days, Section

EPISODE_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}")


class Episode(Section, frozen=True):
    """An episode comes from one of: trigger codes, stays, or the user's `episodes` table."""

    triggers: CodeSet | None = None
    stay: Literal["any", "unplanned"] | None = None
    supplied: bool = False
    ignore_modifiers: tuple[str, ...] = ("53", "56", "73", "74")
    gap_days: Days = 0
    within_days: Annotated[int, Meta(ge=1, le=3_653)] | None = None
    once: bool = False
    washout_days: Days = 0

    def __post_init__(self) -> None:
        if (self.triggers is not None) + (self.stay is not None) + self.supplied != 1:
            raise ValueError("give exactly one of `triggers`, `stay` and `supplied = true`")
        if self.triggers is not None and not self.triggers.id_ranges():
            raise ValueError("`triggers` lists no code")
        if self.within_days and not self.stay:
            raise ValueError("`within_days` needs `stay`")
        if self.gap_days and self.stay:
            raise ValueError("`gap_days` does not apply to a stay")


class Stays(Section, frozen=True):
    open_days: Days = 30
    planned: CodeSet = CodeSet()
