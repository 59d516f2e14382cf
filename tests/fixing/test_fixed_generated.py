"""Random training programs: no edit breaks one, and one with every error repaired runs."""

from itertools import islice

import pytest

from tests.fixing.generated import RUNS, results
from tests.fixing.repairs import assert_same_state, final_state

COUNT = 60


@pytest.fixture(scope="module")
def sample():
    return list(islice(results(seed=0), COUNT))


def test_an_edited_program_runs_and_trains_what_it_trained(sample):
    assert [(each.outcome, each.repaired.text) for each in sample if each.is_bad] == []
    assert sum(each.outcome == RUNS for each in sample) >= COUNT / 4


def test_safe_edits_leave_every_value_and_gradient_as_meant(sample):
    compared = 0
    for each in (each for each in sample if each.outcome == RUNS):
        repaired, codes = each.repaired, {finding.code for finding in each.repaired.applied}
        if repaired.is_safe and not repaired.left and codes <= {"AG103", "AG104", "AG201"}:
            assert_same_state(final_state(repaired.text), final_state(each.program, as_meant=True))
            compared += 1
    assert compared >= 3
