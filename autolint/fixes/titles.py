"""One title for a fix that is made of several edits."""

from __future__ import annotations

import re
from collections.abc import Sequence

_QUOTED = re.compile(r"(`[^`]*`)")


def joined(titles: Sequence[str]) -> str:
    """Titles that differ only in the one name that they quote are said once, with all the names."""
    names: dict[tuple[str, str], list[str]] = {}
    for title in dict.fromkeys(titles):
        parts = _QUOTED.split(title)
        head, name, tail = parts if len(parts) == 3 else (title, "", "")
        names.setdefault((head, tail), []).append(name)
    clauses = [head + _listed(each) + tail for (head, tail), each in names.items()]
    return ", and ".join(clauses) if len(clauses) < 3 else f"{clauses[0]}, and what that uncovers"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
