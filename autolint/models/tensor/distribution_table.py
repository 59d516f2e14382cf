"""What each class of `torch.distributions` does, as `tools/probe_ops.py` measured it."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

DISTRIBUTIONS = Path(__file__).with_name("distributions.json")

# How a result depends on an argument. If it "holds", a second backward through it fails. If it
# "shares", the distribution keeps a part of that graph, so a fresh result fails too.
Link = Literal["flows", "holds", "shares"]


class Member(NamedTuple):
    """An attribute or a method. One that is `kept` gives the same tensor each time."""

    kept: bool
    links: Mapping[str, Link]


class Family(NamedTuple):
    """`forms` has the members for each alternative parameter, such as `probs`, or else for ""."""

    parameters: tuple[str, ...]
    draws_integers: bool
    forms: Mapping[str, Mapping[str, Member]]


@functools.cache
def families() -> dict[str, Family]:
    rows = json.loads(DISTRIBUTIONS.read_text(encoding="utf-8"))
    found = {}
    for name, row in rows.items():
        parameters, integers, forms = rows[row] if isinstance(row, str) else row
        members = {key: {n: Member(*m) for n, m in form.items()} for key, form in forms.items()}
        found[name] = Family(tuple(parameters), integers, members)
    return found
