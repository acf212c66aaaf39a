"""What the sections of a configuration are made of."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from claimcast.schemas.codes import System, id_range, normalise

Days = Annotated[int, Meta(ge=0, le=36_500)]
FollowUpDays = Annotated[tuple[Annotated[int, Meta(ge=1, le=3_653)], ...], Meta(min_length=1)]
Share = Annotated[float, Meta(gt=0, lt=1)]
ClaimTypes = tuple[Literal["professional", "outpatient", "inpatient", "pharmacy", "other"], ...]

_PATTERN = re.compile(r"[0-9A-Z]{1,7}(-[0-9A-Z]{1,7})?")
_NUMBERED_RANGE = re.compile(r"[0-9]{5}-[0-9]{5}")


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
        return [
            id_range(system, part)
            for system, pattern in self._patterns()
            for part in (_by_tens(pattern) if system is System.HCPCS else [pattern])
        ]

    def check(self, key: str, diagnoses_only: bool = False) -> None:
        """Refuses a set that could never match."""
        if not self._patterns():
            raise ValueError(f"`{key}` lists no code")
        if diagnoses_only and (self.hcpcs or self.icd10pcs or self.icd9pcs):
            raise ValueError(f"only a diagnosis is principal: give `{key}` icd10cm or icd9cm codes")


def _by_tens(pattern: str) -> list[str]:
    """A range of numbers holds only numbers: as text, `33361-33430` would take in `3341F`."""
    if not _NUMBERED_RANGE.fullmatch(pattern := normalise(pattern)):
        return [pattern]
    first, last = map(int, pattern.split("-"))
    tens = range(first - first % 10, last + 1, 10)
    return [f"{max(first, ten):05}-{min(last, ten + 9):05}" for ten in tens]
