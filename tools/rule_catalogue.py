"""Writes the table of rules in `docs/rules.md`: `python -m tools.rule_catalogue`."""

from __future__ import annotations

import re
from pathlib import Path

from autolint.config.catalogue import Rule, all_rules

MANUAL = Path(__file__).parent.parent / "docs" / "rules.md"
_HEADER = "| Code | Name | Finds |\n| --- | --- | --- |\n"


def _row(rule: Rule) -> str:
    link = f"[{rule.name}](../rules/{rule.folder.name}/README.md)"
    return f"| {rule.code} | {link} | {rule.summary}{' Opt-in.' * rule.opt_in} |\n"


def with_catalogue(manual: str) -> str:
    table = _HEADER + "".join(map(_row, all_rules().values()))
    return re.sub(re.escape(_HEADER) + r"(\|.*\n)*", lambda _: table, manual)


if __name__ == "__main__":
    MANUAL.write_text(with_catalogue(MANUAL.read_text(encoding="utf-8")), encoding="utf-8")
