"""Verdicts follow what a program does, not what it calls things."""

import random

import pytest

from tests.cases import CASES, places
from tests.linting import lint_text
from tests.renaming import misleading_names, neutral_names, own_identifiers, renamed

PROGRAMS = [(case, variant) for case in CASES for variant in ("good", "bad")[: 1 + case.has_bug]]
OPAQUE = """
import torch, somelib
{model} = somelib.build()
optimizer = torch.optim.SGD({model}.parameters(), lr=0.1)
{state} = None
for x in somelib.batches():
    out, {state} = {model}(x, {state})
    out.sum().backward()
    somelib.{helper}({model}, optimizer)
"""


@pytest.mark.parametrize(("case", "variant"), PROGRAMS, ids=str)
def test_renaming_neither_adds_nor_loses_a_finding(case, variant, tmp_path):
    """Only a finding that rests on an assumption about opaque code may go with a name."""
    main = case.stage(variant, tmp_path)
    texts = {path: path.read_text(encoding="utf-8") for path in main.parent.glob("*.py")}
    before = case.lint(main)
    certain = places(each for each in before if not each.assumption)
    identifiers = own_identifiers(texts.values())
    for choose in (neutral_names, misleading_names):
        names = choose(identifiers, random.Random(f"{case} {variant}"))
        for path, text in texts.items():
            path.write_text(renamed(text, names), encoding="utf-8")
        assert certain <= places(case.lint(main)) <= places(before), names


def test_the_programs_own_names_are_renamed_and_torchs_are_not():
    text = "class Net(nn.Module):\n def forward(self, x):\n  self.h = x.sum(dim=0)\n"
    assert own_identifiers([text]) == ["Net", "h", "x"]


@pytest.mark.parametrize("model", ["segmenter", "semantic_net", "unfolder"])
@pytest.mark.parametrize("state", ["hidden", "member_state"])
@pytest.mark.parametrize("helper", ["finish_update", "clip_and_step"])
def test_a_part_of_a_word_means_nothing_and_no_name_rules_an_effect_out(model, state, helper):
    findings = lint_text(OPAQUE.format(model=model, state=state, helper=helper))
    assert [each.code for each in findings] == ["AG101"]
