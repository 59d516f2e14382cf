"""How much was seen of the code that leads to each `backward()`, and why no more."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from autolint.analysis.exploration import Explorer
from autolint.analysis.seen_at_work import backward_calls, is_backward_call, is_followed
from autolint.analysis.trace import Trace
from autolint.analysis.wording import quoted
from autolint.autograd.events import Backward
from autolint.autograd.graph import CERTAIN, LIKELY, Leaf, Node
from autolint.diagnostics.findings import Note
from autolint.diagnostics.results import Sight
from autolint.interpreter.calls import STEPS
from autolint.interpreter.signals import Raised
from autolint.interpreter.values.base import Unknown, Val
from autolint.interpreter.values.objects import Instance
from autolint.models.conventions import is_custom_function
from autolint.models.registry import known_packages
from autolint.models.tensor.values import known_usage, node_of_opaque
from autolint.source.spans import Span
from autolint.syntax import ir
from autolint.syntax.blocks import class_around, enclosing, function_around, identifier

_LONGEST_ORIGIN = 12
_ADD_A_FOLDER = "if that is the project's own code, add its folder to the `src` setting"
_CHECK_THE_CALLER = "check the folder that holds the script which calls it"
_NAME_A_WRAPPER = "if it runs a backward pass, list it under `backward` in the `wrappers` setting"

# A reason, and what would help.
_Why = tuple[str, str]


class Coverage:
    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer
        module = explorer.program.main
        calls = backward_calls(module.body) if "backward" in module.source.text else []
        self.calls = [each for each in calls if not _is_a_kernel(each)]
        self._followed: set[ir.Node] = set()
        self._whole: set[ir.Node] = set()
        self._opaque: dict[ir.Node, _Why] = {}

    def observe(self, trace: Trace) -> Trace:
        for backward in trace.events(Backward):
            # A method named `backward` is followed if the backward pass inside it is.
            nodes = (site.node for site in backward.site.stack())
            calls = {node for node in nodes if is_backward_call(node)}
            if not calls or calls <= self._whole:
                continue
            if is_followed(backward):
                self._followed |= calls
            if why := _what_is_opaque(backward, trace):
                self._opaque = dict.fromkeys(calls, why) | self._opaque
            else:
                self._whole |= calls
        return trace

    @property
    def followed(self) -> int:
        return len(self._followed.intersection(self.calls))

    def blind_spots(self) -> tuple[Note, ...]:
        missed = (self._sight(call) for call in self.calls if call not in self._followed)
        return tuple(Note(each.span, each.reason) for each in missed)

    def sights(self) -> tuple[Sight, ...]:
        """Of each call in the program's own file, and of those that it reached in others."""
        calls = {*self.calls, *self._whole, *self._opaque}
        return tuple(sorted(map(self._sight, calls), key=lambda each: _position(each.span)))

    def untried(self) -> tuple[Note, ...]:
        return tuple(
            Note(option.node.module.header_span(option.node), f"`{option.given(value)}`")
            for option, value in self._explorer.untried
        )

    def skipped_files(self) -> tuple[Note, ...]:
        skipped = self._explorer.program.files.skipped
        return tuple(Note(Span(str(path), 1, 1, 1, 1), why) for path, why in skipped.items())

    def _sight(self, call: ir.Node) -> Sight:
        span = call.module.span(call)
        if call in self._whole:
            return Sight(span, "whole")
        if call in self._opaque:
            return Sight(span, "stand-in", *self._opaque[call])
        return Sight(span, "unreached", *self._why_unreached(call))

    def _why_unreached(self, call: ir.Node) -> _Why:
        explorer, visited = self._explorer, self._explorer.visited
        if call.module.statement(call) in visited and isinstance(call, ir.Call):
            return f"{quoted(call.function)} is not known to run a backward pass", _NAME_A_WRAPPER
        function = function_around(call)
        for entry, stop in explorer.stops.items():
            if entry.function is function and isinstance(stop, Raised):
                where = stop.statement.module.header_span(stop.statement)
                name = stop.statement.module.source.path.name
                return f"every path that was tried raises first ({name}, line {where.line})", ""
            if entry.function is function:
                return f"the budget of {STEPS:,} steps ran out before it", ""
        for node in enclosing(call):
            if isinstance(node, ir.Function):
                break
            if isinstance(node, ir.If) and node in visited:
                is_then = any(each in node.then for each in enclosing(call))
                arm = node.then if is_then else node.otherwise
                if arm[0] not in visited:
                    answer = "false" if is_then else "true"
                    return f"{quoted(node.test)} is {answer} on every path that was tried", ""
            elif isinstance(node, ir.Handler) and node.body[0] not in visited:
                return "it handles an exception that no execution raises", ""
            elif isinstance(node, ir.For | ir.While) and node in visited:
                if node.body[0] not in visited:
                    return "the loop around it has no iteration", ""
        if function is not None and function.body[0] not in visited:
            return f"no execution calls `{function.name}`", _CHECK_THE_CALLER
        return "every path that was tried leaves before it", ""


def _is_a_kernel(call: ir.Call) -> bool:
    """As `extension.backward(grad, x)` is, by which a custom `Function` computes its gradients."""
    if not is_custom_function(class_around(call)):
        return False
    owner = call.function.owner if isinstance(call.function, ir.Attribute) else None
    is_in_backward = identifier(function_around(call)) == "backward"
    return is_in_backward and len(call.args) > 1 and identifier(owner) != "autograd"


def _position(span: Span) -> tuple[str, int, int, int]:
    return span.path, span.cell or 0, span.line, span.column


def _what_is_opaque(backward: Backward, trace: Trace) -> _Why | None:
    """None if all the code between the parameters and the loss was seen."""
    reached = backward.reached
    has_leaf = any(isinstance(node, Leaf) and sure == CERTAIN for node, sure in reached.items())
    calls = [(node, node.call.callee) for node in reached if node.call]
    # A call that only loads or prepares the data is not between the parameters and the loss.
    between = [callee for node, callee in calls if node.exists >= LIKELY or _is_fed(node)]
    if backward.rootless or (has_leaf and not between):
        return None
    callees = between or [callee for _, callee in calls]
    callee = next((each for each in callees if _is_module(each)), callees[0] if callees else None)
    if callee is None:
        if trace.entry.function is None or has_leaf:
            return "its loss is computed from values that are not known", ""
        return f"its loss comes from the caller of `{trace.entry.function.name}`", _CHECK_THE_CALLER
    reason, advice = _origin(callee, trace)
    name = f"`{callee.name}`" if callee.name else "a callable"
    return f"its loss comes through {name}, which {reason}", advice


def _is_fed(node: Node) -> bool:
    return any(each.exists == CERTAIN for each in node.parents)


def _is_module(callee: Unknown) -> bool:
    known = known_usage(callee)
    return known is not None and known.trainable


def _origin(callee: Unknown, trace: Trace) -> _Why:
    function = trace.entry.function
    for value in _sources(callee):
        source = value.path or value.name
        subject = f"comes from `{source}`, which " if source and value is not callee else ""
        if value.opaque_because:
            return f"{subject if value.name != callee.name else ''}{value.opaque_because}", ""
        if value.path:
            package = value.path.partition(".")[0]
            is_library = package in sys.stdlib_module_names or package.startswith("torch")
            is_library = is_library or package in known_packages()
            reason = "has no model" if is_library else "is not in the project"
            return subject + reason, "" if is_library else _ADD_A_FOLDER
        if not isinstance(owner := value.owner, Instance):
            continue
        if isinstance(constructor := owner.guessed.get("__init__()"), Unknown):
            why = constructor.opaque_because
            return f"belongs to `{owner.cls.name}`, whose constructor {why}", ""
        if owner.cls.unknown_bases:
            return f"{subject}`{owner.cls.name}` has from a base class that is not in sight", ""
    if function is not None:
        return f"the caller of `{function.name}` supplies", _CHECK_THE_CALLER
    return "is chosen in a way that is not followed", ""


def _sources(value: Val) -> Iterator[Unknown]:
    """The value, then what it is a part of or a result of, and so on."""
    for _ in range(_LONGEST_ORIGIN):
        if not isinstance(value, Unknown):
            return
        yield value
        node = node_of_opaque(value)
        value = node.call.callee if node and node.call else value.owner
