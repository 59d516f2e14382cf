"""Proposing an edit must survive a call whose tensors are given by keyword."""

from tests.linting import lint_text

BY_KEYWORD = """
import torch
from elsewhere import force, options, start

for tick in range(100):
    push = force(start, **options)
    end = push
miss = end.sum()
miss.backward()
"""


def test_a_loop_whose_call_has_keywords_gets_its_finding():
    assert [each.code for each in lint_text(BY_KEYWORD)] == ["AG501"]
