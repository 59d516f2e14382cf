"""The finding for a `# noqa` comment that silences nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from string import digits

from autolint.config.catalogue import all_rules, rule_about
from autolint.config.selection import EVERY_RULE, default_codes
from autolint.diagnostics.findings import Finding, Fix
from autolint.diagnostics.noqa import Directive, Suppressions
from autolint.diagnostics.noqa_edits import removal
from autolint.diagnostics.results import Detection
from autolint.source.text import Source


def unused_comments(
    path: str,
    codes: Callable[[str], frozenset[str]],
    comments: Callable[[str], Suppressions],
    is_settled: Callable[[str], bool],
) -> Iterator[Detection]:
    """To be asked once every finding has been held against the comments."""
    own_code = rule_about("noqa").code
    if own_code not in codes(path) or (source := comments(path).source) is None:
        return
    were_run = (codes(path) | default_codes()) - {own_code}
    for directive in comments(path).directives:
        ours = [each for each in directive.codes if each.rstrip(digits) == EVERY_RULE]
        unused = [
            each for each in ours if each not in directive.used and _is_judged(each, were_run)
        ]
        if unused and is_settled(path):
            yield Detection(_finding(source, directive, unused))


def _is_judged(prefix: str, were_run: frozenset[str]) -> bool:
    """A comment for an opt-in rule that is off may be of use to whoever turns it on."""
    return prefix not in all_rules() or prefix in were_run


def _finding(source: Source, directive: Directive, unused: list[str]) -> Finding:
    rule, listed = rule_about("noqa"), ", ".join(dict.fromkeys(unused))
    is_known = any(code.startswith(tuple(unused)) for code in all_rules())
    where = "in this file" if directive.is_for_file else "here"
    is_whole = set(unused) == set(directive.codes)
    title = "remove the comment" if is_whole else f"take {listed} out of the comment"
    return Finding(
        code=rule.code,
        name=rule.name,
        severity="warning",
        message=f"`# noqa: {listed}` silences nothing",
        span=source.span(directive.start, directive.end),
        fix=Fix(title, "safe", (removal(source, directive, unused),)),
        label=f"there is no such finding {where}" if is_known else "no rule has this code",
    )
