"""Proposing an edit must survive calls whose tensors are given by keyword."""

from tests.linting import lint_text

SPREAD = """
for tick in range:
    push = torch(reading, **nn)
    end = push
miss = end.sum(0, 100, range)
miss.backward()
"""


def test_a_loop_whose_call_spreads_a_dict_gets_its_finding():
    assert [each.code for each in lint_text(SPREAD)] == ["AG501"]
