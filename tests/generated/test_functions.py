"""On random custom functions, the findings are torch's errors and its wrong gradients."""

import random

import pytest

from tests.generated.functions import FunctionProgram, symptom
from tests.linting import lint_text

COUNT = 150

pytestmark = pytest.mark.filterwarnings("ignore:.*should not be instantiated")


@pytest.fixture(scope="module")
def judged():
    generated = [FunctionProgram(random.Random(seed)) for seed in range(COUNT)]
    return [(each.program(), *symptom(each), lint_text(each.program())) for each in generated]


def test_every_symptom_occurs_and_many_programs_have_none(judged):
    errors = " ".join(error for _, error, _, _ in judged)
    assert all(each in errors for each in ("Legacy", "incorrect number", "not a Variable"))
    assert any(is_wrong and not error for _, error, is_wrong, _ in judged)
    assert sum(not is_wrong for _, _, is_wrong, _ in judged) >= COUNT / 3


def test_an_error_is_foretold_in_torchs_words(judged):
    for program, error, _, findings in judged:
        claims = [each.torch_error for each in findings if each.severity == "error"]
        assert bool(claims) == bool(error), program
        assert all(claim in error for claim in claims), program


def test_there_is_one_finding_for_each_wrong_program(judged):
    for program, _, is_wrong, findings in judged:
        assert len(findings) == is_wrong, program
        assert all(each.code in ("AG701", "AG702") for each in findings), program
