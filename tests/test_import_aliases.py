"""The other paths by which programs import torch's names."""

import pkgutil

import pytest

from autolint.models.libraries.torch_core import ALIASES
from tests.linting import lint_text


@pytest.mark.parametrize("alias", ALIASES)
def test_torch_has_one_object_under_both_paths(alias):
    owner, _, name = alias.rpartition(".")
    assert getattr(pkgutil.resolve_name(owner), name) is pkgutil.resolve_name(ALIASES[alias])


def test_a_bug_is_found_through_an_alias():
    text = """
import torch
from torch.functional import F
y = F.relu(torch.nn.Linear(3, 3)(torch.ones(3)))
y += 1
y.sum().backward()
"""
    assert [each.code for each in lint_text(text)] == ["AG201"]
