"""Numbering the distinct values among many. Sorting them would take several times as long."""

import numpy as np

from claimcast.kernels import kernel

_SPREAD = np.uint64(0x9E3779B97F4A7C15)


@kernel
def numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct 64-bit values in order of appearance, and each value's position among them."""
    distinct, numbers = np.empty(len(values), np.int64), np.empty(len(values), np.int32)
    count, bits = 0, 8
    slots = np.full(1 << bits, -1, np.int32)
    for at in range(len(values)):
        slot = _slot(slots, bits, distinct, values[at])
        if slots[slot] < 0:
            slots[slot], distinct[count] = count, values[at]
            count += 1
        numbers[at] = slots[slot]
        if 4 * count > len(slots):
            bits += 2
            slots = np.full(1 << bits, -1, np.int32)
            for number in range(count):
                slots[_slot(slots, bits, distinct, distinct[number])] = number
    return distinct[:count].copy(), numbers


@kernel
def _slot(slots: np.ndarray, bits: int, distinct: np.ndarray, value: int) -> int:
    """Where a hash table has the value's number, or would put it."""
    # A code's text is in its high bytes, which a product alone would not spread.
    folded = np.uint64(value) ^ np.uint64(value) >> np.uint64(32)
    slot = np.int64(folded * _SPREAD >> np.uint64(64 - bits))
    while slots[slot] >= 0 and distinct[slots[slot]] != value:
        slot = (slot + 1) & (len(slots) - 1)
    return int(slot)
