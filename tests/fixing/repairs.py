"""Apply the fixes to a program in memory, and run it under torch."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import torch

from autolint import check_paths
from autolint.cli import main
from autolint.config.options import Options
from autolint.project.workspace import Workspace
from autolint.runner.engine import analyse
from autolint.source.reading import source_from_text
from tests.linting import default_codes

_MOST_ROUNDS = 30


@dataclass(frozen=True)
class Repaired:
    """`applied` are the findings whose fixes were made, and `left` those that remain."""

    text: str
    applied: tuple
    left: tuple

    @property
    def is_safe(self):
        return all(finding.fix.safety == "safe" for finding in self.applied)


def repair_source(source, codes=None):
    """One fix at a time, until none is offered."""
    options, workspace, applied = Options(frozenset(codes or default_codes())), Workspace(), []
    for _ in range(_MOST_ROUNDS):
        findings = [each.finding for each in analyse(source, workspace, options).detections]
        fixable = next((each for each in findings if each.fix.edits), None)
        if fixable is None:
            return Repaired(source.to_bytes().decode(), tuple(applied), tuple(findings))
        applied.append(fixable)
        source = source.edited(fixable.fix.edits)
    raise AssertionError(f"the fixes do not settle:\n{source.text}")


def repair_across_files(folder, codes):
    """Make the edits that take several files to find, and return their findings."""
    if len(list(folder.glob("*.py"))) < 2:
        return []
    fixable = [each for each in check_paths(folder, select=codes) if each.fix.edits]
    if fixable:
        flags = ["--fix", "--unsafe-fixes", "--no-cache", "--quiet", "--jobs=1"]
        main([*flags, "--select", ",".join(codes), str(folder)])
    return fixable


def repair(text, codes=None):
    return repair_source(source_from_text(text, Path("program.py").absolute()), codes)


def final_state(program, as_meant=False):
    """The values and gradients of the program's leaves once it has run.

    `as_meant` has autograd save copies, so that no later write can spoil a backward.
    """
    names = {"__name__": "__main__"}
    pack = (lambda saved: saved.detach().clone()) if as_meant else None
    hooks = torch.autograd.graph.saved_tensors_hooks(pack, lambda copy: copy)
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]), torch.enable_grad():
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(0)
        with hooks if as_meant else torch.enable_grad():
            exec(program, names)
    return {name: (leaf.detach(), leaf.grad) for name, leaf in leaves_in(names).items()}


def leaves_in(names):
    """The parameters of a program's modules, and its own leaves, by name."""
    found = {}
    for name, value in names.items():
        if isinstance(value, torch.nn.Module):
            found |= {f"{name}.{key}": each for key, each in value.named_parameters()}
        # To ask a view of a changed tensor whether it is a leaf may raise.
        elif (
            torch.is_tensor(value) and value._base is None and value.is_leaf and value.requires_grad
        ):
            found[name] = value
    return found


def assert_same_state(actual, expected):
    assert expected
    for name, pair in expected.items():
        torch.testing.assert_close(actual[name], pair, equal_nan=True, rtol=1e-4, atol=1e-5)
