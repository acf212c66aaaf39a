import numpy as np
import pytest

from claimcast.evaluation.risk_factors.indices import agreement


def ranked(*lists, factors=10):
    importance = np.zeros((len(lists), factors))
    for row, best_first in zip(importance, lists, strict=True):
        row[best_first] = np.arange(len(best_first), 0, -1)
    return importance


def test_three_lists_worked_by_hand():
    # The top threes share 2, 1 and 0. Jaccard: 2/4, 1/5, 0. Kuncheva: (10 r - 9) / 21.
    importance = ranked([0, 1, 2, 9], [1, 0, 3, 9], [2, 4, 5, 9])
    assert agreement(importance, 3) == pytest.approx((0.7 / 3, (11 + 1 - 9) / 63))


def test_equal_lists_score_1_and_opposite_halves_the_least():
    assert agreement(ranked([0, 1, 2], [2, 1, 0]), 3) == (1, 1)
    assert agreement(ranked([0, 1, 2, 3, 4], [5, 6, 7, 8, 9]), 5) == (0, -1)


def test_an_empty_place_matches_nothing():
    assert agreement(ranked([7], [7]), 3) == pytest.approx((1 / 5, 1 / 21))


def test_chance_agreement_lifts_jaccard_but_not_consistency():
    jaccard, consistency = agreement(np.random.default_rng(0).random((200, 40)), 20)
    assert jaccard == pytest.approx(1 / 3, abs=0.02)
    assert consistency == pytest.approx(0, abs=0.01)
