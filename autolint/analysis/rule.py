"""What a rule's `check(trace)` gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from autolint.autograd.graph import CERTAIN, Tensor
from autolint.config.catalogue import Rule, all_rules
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.base import Val
from autolint.models.tensor.values import tensors_in
from autolint.syntax import ir

Fact = TypeVar("Fact")


@dataclass(eq=False)
class Report:
    """A suspected bug. It becomes a finding if validation does not refute it.

    `cause` is where the edit goes, and `failure` where the bug shows. `story` tells of other
    places, in order, and another execution refutes the report only if those still run; the reader
    gets `told` instead, if there is any. With a `torch_error` it is an error, provided that it is
    `sure`; anything less than certain rests on an assumption. `advice` and `sketch` are the repair
    in words. `evidence` has the facts of the trace that a repair starts from. `explains` has
    further places whose findings are symptoms of this one. `origin` is where the thing at issue is
    made; if that is in another file, a check of that file alone shows the finding there.
    """

    cause: Site
    message: str
    advice: str
    label: str = ""
    failure: Site | None = None
    story: Sequence[tuple[Site, str]] = ()
    told: Sequence[tuple[Site, str]] = ()
    torch_error: str = ""
    sure: int = CERTAIN
    assumption: str = ""
    sketch: str = ""
    evidence: Sequence[object] = ()
    explains: Sequence[Site] = ()
    origin: tuple[Site, str] | None = None
    # What is missing from the program, if that is the bug.
    lacks: Effect = Effect.NONE
    # Too often harmless to be shown without the `strict` setting.
    strict: bool = False
    # Never shown. The same calls are harmless on this path, which does not refute another path.
    is_moot: bool = False
    code: str = ""

    @property
    def key(self) -> tuple[str, ir.Stmt]:
        """One cause gives one finding."""
        return self.code, self.cause.statement

    @property
    def rule(self) -> Rule:
        return all_rules()[self.code]

    def facts(self, kind: type[Fact]) -> list[Fact]:
        return [each for each in self.evidence if isinstance(each, kind)]

    def fact(self, kind: type[Fact]) -> Fact:
        return self.facts(kind)[0]

    def supersedes(self, other: Report) -> bool:
        """Whether this names the cause of which the other reports a symptom."""
        if other.code not in self.rule.supersedes:
            return False
        shows, other_shows = (each.failure or each.cause for each in (self, other))
        causes = (each.statement for each in (self.cause, *self.explains))
        return other.cause.statement in causes or shows.node is other_shows.node


def tensors_of(value: Val) -> Sequence[Tensor]:
    """The tensors that a value of the program, as a `Binding` has it, is or holds."""
    return tensors_in([value])
