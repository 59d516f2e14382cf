"""Each rule's page is true: its examples are linted, and run under torch."""

import re

import pytest

from autolint.config.catalogue import all_rules
from tests.judge import run_text
from tests.linting import default_codes, lint_text
from tools.rule_catalogue import MANUAL, with_catalogue

PAGES = [rule for rule in all_rules().values() if rule.about == "trace"]
HEADINGS = [
    "What it does",
    "Why it matters",
    "Example",
    "Use instead",
    "Fix safety",
    "Known limits",
]
each_page = pytest.mark.parametrize("rule", PAGES, ids=lambda rule: rule.code)


def examples(rule):
    return re.findall(r"```python\n(.*?)```", rule.page, re.DOTALL)


def findings(rule, text):
    return lint_text(text, default_codes() | {rule.code})


@each_page
def test_the_page_has_the_fixed_headings(rule):
    assert re.findall(r"^## (.*)$", rule.page, re.MULTILINE) == HEADINGS


@each_page
def test_only_the_bad_example_is_flagged_and_only_by_this_rule(rule):
    bad, good = examples(rule)
    assert [finding.code for finding in findings(rule, bad)] == [rule.code]
    assert findings(rule, good) == []


@each_page
def test_torch_raises_what_the_finding_says(rule):
    bad, good = examples(rule)
    (finding,) = findings(rule, bad)
    assert run_text(good).error == ""
    if "def forward" not in bad:
        error = run_text(bad).error
        assert bool(error) == (finding.severity == "error")
        assert finding.torch_error in error


@each_page
def test_a_message_is_one_plain_line_and_has_a_repair(rule):
    (finding,) = findings(rule, examples(rule)[0])
    for text in (finding.message, finding.fix.title, *(note.message for note in finding.notes)):
        assert text
        assert not text[0].isupper()
        assert not text.endswith(".")
        assert "\n" not in text


@each_page
def test_the_page_says_whether_the_rule_is_opt_in(rule):
    assert ("This rule is off unless selected." in rule.page) == rule.opt_in


@each_page
def test_the_metadata_has_the_error_that_the_finding_names(rule):
    (finding,) = findings(rule, examples(rule)[0])
    assert not finding.torch_error or any(each in finding.torch_error for each in rule.errors)


def test_the_manuals_catalogue_is_up_to_date():
    manual = MANUAL.read_text(encoding="utf-8")
    assert with_catalogue(manual) == manual, "run `python -m tools.rule_catalogue`"
    assert all(f"| {code} | [" in manual for code in all_rules())
