"""Options: what the author leaves to whoever runs the program, such as a flag or a model's name."""

from __future__ import annotations

from dataclasses import dataclass, field

from autolint.syntax import ir

Constant = str | int | float | None
# The values given to the options of one node, by their spelling.
Selected = frozenset[tuple[str, Constant]]


@dataclass(frozen=True, slots=True)
class Option:
    """`node` declares it, or looks a name up by it. Without `choices`, any value may be given.

    A `bare` flag is given without a value.
    """

    node: ir.Node
    spelling: str
    choices: tuple[Constant, ...] = field(default=(), compare=False)
    bare: bool = field(default=False, compare=False)

    def given(self, value: Constant) -> str:
        """How a user would write it with this value."""
        if self.bare:
            return self.spelling
        if self.spelling.startswith("-"):
            return f"{self.spelling} {value}"
        return f"{self.spelling}={value!r}"


def choices_of(default: object) -> tuple[Constant, ...]:
    return (False, True) if isinstance(default, bool) else ()
