"""Turns the codes, prefixes and names that users write into the set of rules that run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from autolint.config.catalogue import all_rules, rule_about

_EVERY_RULE = "AG"


class UnknownRule(ValueError):
    """A selector matches no rule. The message names the nearest one that does."""


def default_codes() -> frozenset[str]:
    return frozenset(code for code, rule in all_rules().items() if not rule.opt_in)


def prefix_of(selector: str) -> str:
    """The code, or the start of several codes, that `selector` stands for."""
    names = {rule.name: code for code, rule in all_rules().items()}
    prefix = names.get(selector.lower().replace("_", "-"), selector.upper())
    if prefix == "ALL":
        return _EVERY_RULE
    if prefix.startswith(_EVERY_RULE) and any(code.startswith(prefix) for code in all_rules()):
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


def nearest(word: str, choices: Iterable[str]) -> str:
    """The choice most like `word`; of equals, the one with the most letters in the same place."""
    from difflib import SequenceMatcher

    def likeness(choice: str) -> tuple[float, int]:
        typed, valid = word.lower(), choice.lower()
        return SequenceMatcher(None, typed, valid).ratio(), sum(map(str.__eq__, typed, valid))

    return max(choices, key=likeness)


def _unknown_rule(selector: str) -> str:
    rules = all_rules()
    is_code = any(character.isdigit() for character in selector)
    choices = rules if is_code else [rule.name for rule in rules.values()]
    return f"unknown rule `{selector}`; the nearest is `{nearest(selector, choices)}`"
