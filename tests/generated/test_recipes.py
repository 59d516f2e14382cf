"""On random loops with scalers, clipping, freezing and modes, the findings are torch's symptoms."""

import random

import pytest

from tests.generated.recipes import Recipe, symptoms
from tests.linting import lint_text

COUNT = 150


@pytest.fixture(scope="module")
def judged():
    recipes = [Recipe(random.Random(seed)) for seed in range(COUNT)]
    return [(each.program(), *symptoms(each), lint_text(each.program())) for each in recipes]


def test_every_symptom_occurs_and_many_programs_have_none(judged):
    assert len({codes for _, _, shown, _ in judged for codes in shown}) == 5
    assert len({error[:20] for _, error, _, _ in judged if error}) >= 4
    assert sum(not (error or shown) for _, error, shown, _ in judged) >= COUNT / 3


def test_an_error_is_foretold_in_torchs_words(judged):
    for program, error, _, findings in judged:
        claims = [each.torch_error for each in findings if each.severity == "error"]
        assert bool(claims) == bool(error), program
        assert all(claim in error for claim in claims), program


def test_there_is_one_warning_for_each_silent_symptom(judged):
    for program, error, shown, findings in judged:
        if not error:
            assert len(findings) == len(shown), program
            assert all(any(each.code in codes for each in findings) for codes in shown), program
