"""A patient's recent codes as one vector a window of time.

A window's vector is the sum over its distinct codes, divided by the square root of their number. A
mean would let routine codes drown a telling one, and a plain sum would only count visits.
"""

import numpy as np

from claimcast.kernels import kernel


@kernel
def window_weights(offsets: np.ndarray, days_ago: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Each code's weight in each window. Row r's codes are `offsets[r]:offsets[r + 1]`."""
    weights = np.zeros((len(days_ago), len(windows)), np.float32)
    for row in range(len(offsets) - 1):
        for window in range(len(windows)):
            count = 0
            for code in range(offsets[row], offsets[row + 1]):
                count += days_ago[code] < windows[window]
            for code in range(offsets[row], offsets[row + 1]):
                if days_ago[code] < windows[window]:
                    weights[code, window] = 1 / np.sqrt(count)
    return weights


@kernel
def aggregate(
    offsets: np.ndarray, codes: np.ndarray, weights: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """[row, window, component]."""
    sums = np.zeros((len(offsets) - 1, weights.shape[1], vectors.shape[1]), np.float32)
    for row in range(len(sums)):
        for code in range(offsets[row], offsets[row + 1]):
            for window in range(weights.shape[1]):
                weight = weights[code, window]
                if weight:
                    for component in range(vectors.shape[1]):
                        sums[row, window, component] += weight * vectors[codes[code], component]
    return sums
