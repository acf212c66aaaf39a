"""How alike the lists of top factors from different resamples are.

For two lists of k factors out of d, with r in common, Jaccard's index is r / (2k - r). Kuncheva's
consistency index, (r d - k^2) / (k (d - k)), is 1 for equal lists and 0 for chance agreement.
"""

import numpy as np


def top_lists(importance: np.ndarray, size: int) -> np.ndarray:
    """Flags [resample, factor]. A factor of no importance is on no list, so one may be short."""
    rank = np.argsort(np.argsort(-importance, axis=1, kind="stable"), axis=1)
    return (rank < size) & (importance > 0)


def agreement(importance: np.ndarray, size: int) -> tuple[float, float]:
    """Both indices, averaged over all pairs of resamples. An empty place matches nothing, or a
    model that selects only the one obvious factor would count as stable at every size."""
    lists, factors = top_lists(importance, size).astype(float), importance.shape[1]
    common = (lists @ lists.T)[np.triu_indices(len(lists), 1)]
    jaccard = common / (2 * size - common)
    consistency = (common * factors - size**2) / (size * (factors - size))
    return float(jaccard.mean()), float(consistency.mean())
