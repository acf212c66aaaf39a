"""What the sections of a configuration are made of."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta

from claimcast.schemas.codes import System, id_range, normalise

Days = Annotated[int, Meta(ge=0, le=36_500)]
FollowUpDays = Annotated[tuple[Annotated[int, Meta(ge=1, le=3_653)], ...], Meta(min_length=1)]
Share = Annotated[float, Meta(gt=0, lt=1)]

_PATTERN = re.compile(r"[0-9A-Z]{1,7}(-[0-9A-Z]{1,7})?")


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A misspelt key is an error, since a setting that is ignored gives a wrong result."""


class CodeSet(Section, frozen=True):
    """Codes, prefixes (`0SRC`) and ranges (`90951-90970`), by system."""

    hcpcs: tuple[str, ...] = ()
    icd10pcs: tuple[str, ...] = ()
    icd9pcs: tuple[str, ...] = ()
    icd10cm: tuple[str, ...] = ()
    icd9cm: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for system, pattern in self._patterns():
            well_formed = _PATTERN.fullmatch(normalise(pattern))
            first, last = id_range(system, pattern) if well_formed else (1, 0)
            if first > last:
                raise ValueError(f"{pattern!r} is not a code, a prefix or a range like 'F10-F19'")

    def _patterns(self) -> list[tuple[System, str]]:
        return [
            (System[field.upper()], pattern)
            for field in self.__struct_fields__
            for pattern in getattr(self, field)
        ]

    def id_ranges(self) -> list[tuple[int, int]]:
        return [id_range(system, pattern) for system, pattern in self._patterns()]
