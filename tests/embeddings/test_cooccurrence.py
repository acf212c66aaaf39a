from itertools import combinations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from claimcast.embeddings import cooccurrence
from claimcast.embeddings.cooccurrence import UNIT, Mentions, count_pairs
from claimcast.schemas.codes import System, code_id, key_of
from tests.embeddings.claims import claim, histories_of

CODES = ["A00", "B00", "C00", "D00"]
IDS = np.array([code_id(System.ICD10CM, text) for text in CODES])
visits = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 40), st.lists(st.sampled_from([*CODES, "Z99"]))),
    max_size=25,
)


def counts_of(rows, window):
    claims = [claim(patient, day, " ".join(codes)) for patient, day, codes in rows]
    return count_pairs(Mentions.of(histories_of(claims)), IDS, window).toarray()


@settings(max_examples=30)
@given(visits, st.integers(0, 35))
def test_counts_equal_those_of_a_loop_over_every_pair(rows, window):
    mentions = {(who, day, code) for who, day, codes in rows for code in codes if code in CODES}
    expected = np.zeros((4, 4), int)
    for (one, day, code), (other, other_day, other_code) in combinations(mentions, 2):
        if one == other and abs(day - other_day) <= window:
            cell = tuple(sorted((CODES.index(code), CODES.index(other_code))))
            expected[cell] += int(UNIT * 7 / (7 + abs(day - other_day)))
    assert (counts_of(rows, window) == expected).all()


def test_shards_of_patients_add_up_exactly():
    random = np.random.default_rng(0)
    rows = [
        (number % 7, int(random.integers(90)), random.choice(CODES, 2)) for number in range(300)
    ]
    shards = ([row for row in rows if row[0] % 2 == side] for side in (0, 1))
    assert (sum(counts_of(shard, 30) for shard in shards) == counts_of(rows, 30)).all()


def test_only_the_final_versions_count_and_modifiers_never_do():
    claims = [
        claim(1, 0, "A00", claim_id="a"),
        claim(1, 0, "B00", claim_id="a", action="replacement", procedures="66984-RT", drugs="123"),
        claim(1, 1, "C00", claim_id="b"),
        claim(1, 1, "C00", claim_id="b", action="void"),
        claim(1, 2, inpatient_procedures="0SRC0J9"),
    ]
    keys = {key_of(code) for code in Mentions.of(histories_of(claims)).codes}
    assert keys == {"icd10cm:B00", "hcpcs:66984", "drug:123", "icd10pcs:0SRC0J9"}


def test_the_vocabulary_counts_patients_and_keeps_the_commonest():
    claims = [claim(0, day, "A00") for day in range(9)]
    for code, patients in (("B00", 2), ("C00", 4), ("D00", 3)):
        claims += [claim(patient, 0, code) for patient in range(patients)]
    mentions = Mentions.of(histories_of(claims))
    assert mentions.tally().commonest(9, min_patients=2).tolist() == IDS[1:].tolist()
    assert mentions.tally().commonest(2, min_patients=2).tolist() == IDS[2:].tolist()


def test_a_crowded_history_gives_pairs_in_proportion_to_its_length():
    size = 2_000
    mentions = Mentions.of(histories_of([claim(0, 0, " ".join(f"A{n:04}" for n in range(size)))]))
    expected = sum(min(later, cooccurrence.MAX_CONTEXT) for later in range(size))
    assert count_pairs(mentions, mentions.codes, 30).nnz == expected
