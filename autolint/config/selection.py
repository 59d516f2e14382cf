"""Turns the codes, prefixes and names that users write into the set of rules that run."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from autolint.config.catalogue import all_rules, rule_about

EVERY_RULE = "AG"
_NEAR = 0.75
_SHORTEST_PART = 3


class UnknownRule(ValueError):
    """A selector matches no rule. The message names the nearest one that does."""


@functools.cache
def default_codes() -> frozenset[str]:
    return frozenset(code for code, rule in all_rules().items() if not rule.opt_in)


def only_in_training() -> frozenset[str]:
    return frozenset(code for code, rule in all_rules().items() if rule.opt_in_untrained)


def prefix_of(selector: str) -> str:
    """The code, or the start of several codes, that `selector` stands for."""
    names = {rule.name: code for code, rule in all_rules().items()}
    prefix = names.get(selector.lower().replace("_", "-"), selector.upper())
    if prefix == "ALL":
        return EVERY_RULE
    if prefix.startswith(EVERY_RULE) and any(code.startswith(prefix) for code in all_rules()):
        return prefix
    raise UnknownRule(_unknown_rule(selector))


def code_of(selector: str) -> str:
    """The one rule that `selector` names."""
    prefix = prefix_of(selector)
    if prefix not in all_rules():
        choices = ", ".join(sorted(codes_matching([prefix])))
        raise UnknownRule(f"`{selector}` is not a whole code; choose from {choices}")
    return prefix


def codes_matching(selectors: Iterable[str]) -> frozenset[str]:
    prefixes = tuple(map(prefix_of, selectors))
    return frozenset(code for code in all_rules() if code.startswith(prefixes))


def apply_selection(
    codes: frozenset[str],
    select: Sequence[str] | None,
    extend_select: Sequence[str],
    ignore: Sequence[str],
) -> frozenset[str]:
    """Lay one source of settings over `codes`. The longer prefix wins; on a tie, `ignore` does."""
    chosen = set(codes if select is None else codes & {rule_about("source").code})
    steps = [(prefix_of(selector), False) for selector in (*(select or ()), *extend_select)]
    steps += [(prefix_of(selector), True) for selector in ignore]
    for prefix, ignored in sorted(steps, key=lambda step: (len(step[0]), step[1])):
        matching = codes_matching([prefix])
        if ignored:
            chosen -= matching
        else:
            chosen |= matching if prefix in matching else matching & default_codes()
    return frozenset(chosen)


def hint(word: str, choices: Iterable[str], prefix: str = "") -> str:
    """The end of an error message: the choice most like `word`, if one is really near."""
    from difflib import SequenceMatcher

    typed = word.lower().strip("-").replace("_", "-")

    def likeness(choice: str) -> tuple[float, int]:
        valid = choice.lower().strip("-")
        ratio = SequenceMatcher(None, typed, valid).ratio()
        is_part = len(typed) >= _SHORTEST_PART and valid.startswith(typed)
        # Of equals, the one with the most letters in the same place.
        return max(ratio, _NEAR * is_part), sum(map(str.__eq__, typed, valid))

    best = max(choices, key=likeness)
    return f"; the nearest is `{prefix}{best}`" if likeness(best)[0] >= _NEAR else ""


def _unknown_rule(selector: str) -> str:
    rules = all_rules()
    is_code = any(character.isdigit() for character in selector)
    choices = rules if is_code else [rule.name for rule in rules.values()]
    return f"unknown rule `{selector}`{hint(selector, choices) or '; see autolint --list-rules'}"
