"""What a program shows to be harmless, which its modules alone can only guess at.

A rule's `check.py` may have `acquit(trace)`, which gives the sites of such statements. A function
that the program uses, and never gives a graph, is acquitted as a whole.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from autolint.analysis.trace import Trace, builders_of
from autolint.autograd.events import Backward, ModuleCall
from autolint.autograd.graph import CERTAIN, Leaf, Node
from autolint.config.catalogue import all_rules
from autolint.diagnostics.results import Cause, Presumption
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.objects import Instance
from autolint.models.conventions import FORWARD, is_in_tests
from autolint.models.tensor.values import contents
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing


class Acquittals:
    def __init__(self, codes: Iterable[str]) -> None:
        rules = (all_rules()[code] for code in sorted(codes))
        checks = {rule.code: rule.load("check") for rule in rules if rule.about == "trace"}
        self._rules = {
            code: each for code, each in checks.items() if each and "acquit" in vars(each)
        }
        self.causes: dict[Cause, None] = {}
        self._used: set[ir.Function] = set()
        self._differentiated: set[ir.Function | None] = set()

    def observe(self, trace: Trace) -> Trace:
        for code, rule in self._rules.items():
            for site in rule.acquit(trace):
                statement = site.statement
                self.causes[Cause(code, statement.module.header_span(statement))] = None
        if trace.events(Backward) and not trace.is_library_code:
            self._differentiated |= _differentiated(trace)
            if trains_in_plain_sight(trace):
                self._used.update(trace.called, _kept_for_evaluation(trace))
        return trace

    @property
    def untrained(self) -> list[Presumption]:
        """Of the functions that it uses while it trains a network, and never gives a graph."""
        return sorted(map(_being_trained, self._used - self._differentiated))


def presumed_trained(trace: Trace) -> Presumption | None:
    """The function that this execution only assumes to be differentiated, if there is one."""
    function = trace.entry.function
    assumed = trace.differentiated if trace.is_library_code else None
    return _being_trained(function) if function and assumed else None


def _being_trained(function: ir.Function) -> Presumption:
    names = [e.name for e in enclosing(function) if isinstance(e, ir.Function | ir.Class)]
    path = str(function.module.source.path)
    return Presumption(path, ".".join(reversed(names)), "it is differentiated")


def trains_in_plain_sight(trace: Trace) -> bool:
    """A test does not count: the bugs that last are in what no test differentiates."""
    backwards = trace.events(Backward)
    if not trace.complete or ((function := trace.entry.function) and is_in_tests(function)):
        return False
    return any(isinstance(n, Leaf) and n.exists == CERTAIN for each in backwards for n in each.fed)


def _differentiated(trace: Trace) -> set[ir.Function | None]:
    """The functions that compute from some weights. An option may lead that to a backward."""
    weighted: set[Node] = set()
    for node in trace.tape.nodes:
        if any(isinstance(each, Leaf) or each in weighted for each in node.parents):
            weighted.add(node)
    return builders_of(weighted)


def _kept_for_evaluation(trace: Trace) -> Iterator[ir.Function]:
    """The `forward` of each child of a network that goes another way when it is not training."""
    for network in dict.fromkeys(each.module for each in trace.events(ModuleCall)):
        forward = _forward_of(network)
        if forward is None or forward not in trace.called:
            continue
        if "training" in trace.effects.mentions.of(forward):
            yield from filter(None, map(_forward_of, contents([network], 1, objects=True)))


def _forward_of(module: object) -> ir.Function | None:
    method = module.cls.find(FORWARD) if isinstance(module, Instance) else None
    return method.node if isinstance(method, Function) else None
