"""Symptoms that come with no traceback, and the rules that can cause each."""

from __future__ import annotations

from collections.abc import Collection
from typing import get_args

from autolint.config.catalogue import Rule, Symptom, all_rules
from autolint.diagnostics.outcome import RunReport

SYMPTOMS: tuple[Symptom, ...] = get_args(Symptom)
DESCRIPTIONS: dict[Symptom, str] = {
    "flat-loss": "a loss that does not fall",
    "nan": "NaN in the loss or the gradients",
    "memory": "memory that grows or runs out",
    "no-grad": "gradients that are None or zero",
}
# What is left to look at once the rules have found nothing.
OTHER_CAUSES: dict[Symptom, str] = {
    "flat-loss": "the learning rate, the data and its labels; try to overfit one batch",
    "nan": "the data, the learning rate and half precision; anomaly mode shows the first NaN",
    "memory": "the size of the batch and the model, and data that is kept on the device",
    "no-grad": "layers that the forward pass skips, and saturated or dead units",
}


def symptom_named(word: str) -> Symptom | None:
    return next((each for each in SYMPTOMS if each == word.lower().replace("_", "-")), None)


def rules_causing(symptom: Symptom) -> list[Rule]:
    """Opt-in rules too."""
    return [rule for rule in all_rules().values() if symptom in rule.symptoms]


def found_nothing(symptom: Symptom, report: RunReport, checked: Collection[str]) -> list[Rule]:
    fired = {finding.code for finding in report.findings}
    return [r for r in rules_causing(symptom) if r.code in checked and r.code not in fired]
