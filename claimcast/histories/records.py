"""Records as NumPy columns: the form that files and stores are both turned into."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from claimcast.histories.distinct import numbered
from claimcast.kernels import kernel

# A record's content. Each layout fills whole 64-bit words, and each is stored: never change one
# without a new store format. `given` is the received date if it came with the record, else -NEVER.
# Choices are held as 1 + their position in `schemas.tables`, with 0 for "not given".
LAYOUTS = {
    "patients": np.dtype([("start", "<i4"), ("death", "<i4"), ("given", "<i4"), ("sex", "<i4")]),
    "coverage": np.dtype([("start", "<i4"), ("end", "<i4"), ("given", "<i8")]),
    "claims": np.dtype(
        [
            ("claim", "<i8"),
            ("replaces", "<i8"),
            ("start", "<i4"),
            ("end", "<i4"),
            ("given", "<i4"),
            ("facility", "<i4"),
            ("type", "i1"),
            ("action", "i1"),
            ("admit", "i1"),
            ("discharge", "i1"),  # 1 + the status
            ("paid", "<f4"),
        ]
    ),
    "observations": np.dtype(
        [("code", "<i8"), ("value", "<f8"), ("start", "<i4"), ("given", "<i4")]
    ),
    "episodes": np.dtype([("code", "<i8"), ("start", "<i4"), ("end", "<i4"), ("given", "<i8")]),
}


@dataclass(frozen=True, eq=False, repr=False)
class Records:
    """Records of one kind. Record i has the words `words[word_offsets[i]:word_offsets[i + 1]]`:
    a claim's code ids, or a patient's attributes as JSON."""

    patient: np.ndarray
    received: np.ndarray
    fields: np.ndarray
    word_offsets: np.ndarray
    words: np.ndarray

    def __len__(self) -> int:
        return len(self.patient)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.fields[name]

    def field_words(self) -> np.ndarray:
        return self.fields.view(np.int64).reshape(len(self), self.fields.itemsize // 8)

    def digests(self) -> np.ndarray:
        """A hash of each record's content."""
        return _digests(self.field_words(), self.word_offsets, self.words)

    @cached_property
    def numbered_words(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct words, and each word's position among them."""
        return numbered(self.words)

    def word_owners(self) -> np.ndarray:
        """The record that each word belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.word_offsets))

    def take(self, index: np.ndarray) -> "Records":
        offsets, positions = gather_ranges(self.word_offsets[index], self.word_offsets[index + 1])
        return Records(
            self.patient[index],
            self.received[index],
            self.fields.take(index),
            offsets,
            self.words[positions],
        )


@dataclass(frozen=True, eq=False, repr=False)
class RecordSet:
    """All the records of some patients, in any order and with any repeats."""

    patient_ids: list[str]
    kinds: dict[str, Records]
    tracks_coverage: bool
    # The text of codes whose id is a hash. Files give it; a store does not keep it.
    names: dict[int, str] = field(default_factory=dict)


def offsets_of(counts: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def gather_ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges [start, end) laid end to end: where each begins, and all their positions."""
    counts = ends - starts
    offsets = offsets_of(counts)
    return offsets, np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)


@kernel
def mix(state: np.uint64, word: np.uint64) -> np.uint64:
    """One step of a hash, with SplitMix64's constants. Stored ids depend on it."""
    state = (state ^ word) + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def _digests(fields: np.ndarray, word_offsets: np.ndarray, words: np.ndarray) -> np.ndarray:
    digests = np.empty(len(fields), np.int64)
    for record in range(len(fields)):
        state = np.uint64(0)
        for column in range(fields.shape[1]):
            state = mix(state, np.uint64(fields[record, column]))
        for position in range(word_offsets[record], word_offsets[record + 1]):
            state = mix(state, np.uint64(words[position]))
        digests[record] = np.int64(state)
    return digests
