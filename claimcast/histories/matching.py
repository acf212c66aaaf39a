"""Which claims carry a code from a set."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from claimcast.histories.records import Records
from claimcast.schemas.codes import SYSTEM_SHIFT, System, code_id, normalise
from claimcast.schemas.sections import CodeSet


def in_code_set(codes: np.ndarray, wanted: CodeSet) -> np.ndarray:
    firsts, lasts = _ranges(wanted)
    return codes <= lasts[np.searchsorted(firsts, codes, side="right") - 1]


@lru_cache(maxsize=256)
def _ranges(codes: CodeSet) -> tuple[np.ndarray, np.ndarray]:
    """Sorted first ids, and the furthest that any range so far reaches."""
    firsts, lasts = np.array([(-1, -1), *sorted(codes.id_ranges())], np.int64).T
    return firsts, np.maximum.accumulate(lasts)


def claims_with(
    claims: Records, wanted: CodeSet, unless_modified: Sequence[str] = ()
) -> np.ndarray:
    """A flag a claim. A procedure with one of the modifiers given does not count."""
    words = claims.words
    found = np.flatnonzero(in_code_set(words, wanted))
    cancelling = [code_id(System.MODIFIER, normalise(text)) for text in unless_modified]
    counts = np.ones(len(found), bool)
    # Step through the modifiers that follow each procedure found.
    pending, at = np.arange(len(found)), found + 1
    while len(pending):
        is_modifier = (at < len(words)) & (
            words.take(at, mode="clip") >> SYSTEM_SHIFT == System.MODIFIER
        )
        pending, at = pending[is_modifier], at[is_modifier]
        counts[pending[np.isin(words[at], cancelling)]] = False
        at += 1
    flags = np.zeros(len(claims), bool)
    flags[np.searchsorted(claims.word_offsets, found[counts], side="right") - 1] = True
    return flags
