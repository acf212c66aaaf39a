import numpy as np

from claimcast.models.hazard_table import CauseHazard
from claimcast.models.nesting import nested
from tests.building import CONFIG, configured

SUPPLIED = {"supplied": True}


def after_nesting(config=CONFIG, **etas):
    hazards = {
        name: CauseHazard(np.array(eta, float).reshape(-1, 1), np.zeros(9, int), np.full(9, 0.001))
        for name, eta in etas.items()
    }
    return {name: hazard.eta[:, 0] for name, hazard in nested(hazards, config).items()}


def test_a_pair_in_the_wrong_order_meets_halfway():
    found = after_nesting(admission=[0, 0, np.nan], stroke=[-1, 1, 1])
    np.testing.assert_allclose(found["admission"], [0, 0.505, np.nan])
    np.testing.assert_allclose(found["stroke"], [-1, 0.495, 1])


def test_a_chain_ends_in_order():
    names = "avoidable_admission", "admission", "unplanned_admission"
    noise = np.random.default_rng(0).normal(size=(3, 200))
    found = after_nesting(**dict(zip(names, noise, strict=True)))
    assert (found["avoidable_admission"] < found["unplanned_admission"]).all()
    assert (found["unplanned_admission"] < found["admission"]).all()


def test_a_composite_is_above_its_parts_unless_it_happens_once():
    for once in (False, True):
        config = configured(a=SUPPLIED, b=SUPPLIED, both={"any_of": ["a", "b"], "once": once})
        found = after_nesting(config, a=[1], b=[2], both=[0])
        assert (found["both"] > max(found["a"], found["b"])) != once


def test_episodes_that_only_overlap_are_left_alone():
    etas = {"unplanned_admission": [0], "sepsis": [1], "stroke": [2], "readmission": [3]}
    assert after_nesting(**etas) == etas
