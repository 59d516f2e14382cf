"""Which guesses at unknown conditions a site rests on, and so whether its path may ever run."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.trace import Trace
from autolint.autograd.function_events import FunctionBypassed
from autolint.interpreter.context import Site
from autolint.interpreter.expressions import usual_answer
from autolint.interpreter.path_condition import Decision
from autolint.interpreter.values.objects import Instance
from autolint.models.conventions import is_forward
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, enclosing, flat_targets, function_around, identifier

_TENSOR = frozenset({"Tensor", "is_tensor"})
_OF_TORCH = frozenset({"Tensor", "Variable", "Parameter", "Module"})


def decisions_around(trace: Trace, site: Site) -> Iterator[Decision]:
    guards = trace.path_condition.guards
    return (each for node in enclosing(site.node) for each in guards.get(node, ()))


def _decisions_within(trace: Trace, site: Site) -> Iterator[Decision]:
    function, made = function_around(site.node), trace.path_condition.decisions.values()
    return (each for each in made if function_around(each.node) is function)


def is_of_a_type(decision: Decision) -> bool:
    match decision.node:
        case ir.Call(args=[ir.Comprehension(element=test)]) as call:
            return called_name(call) in ("any", "all") and called_name(test) == "isinstance"
        case ir.Binary(op="eq" | "is" | "in", left=left):
            return identifier(left) == "dtype"
    return called_name(decision.node) == "isinstance"


def is_under_a_guess(trace: Trace, site: Site) -> bool:
    """Whether a test around it was answered with nothing to go by."""
    return any(not each.by_default for each in decisions_around(trace, site))


def has_a_switch_of_its_own(trace: Trace, site: Site) -> bool:
    """Whether its statement is all that an `if` on a setting does."""
    branch, path = site.statement.parent, trace.path_condition
    if not isinstance(branch, ir.If) or len(branch.then) + len(branch.otherwise) > 1:
        return False
    decisions = path.guards.get(branch, ())
    return bool(decisions) and not any(map(path.varies, decisions))


def is_for_a_guessed_type(trace: Trace, site: Site) -> bool:
    """Whether it is in the arm for a class, such as `list`, that a value was only guessed to have.

    That a value is a tensor or a module is borne out by the uses which a report rests on.
    """
    return any(map(_OF_TORCH.isdisjoint, _guessed_types(trace, site)))


def is_for_a_guessed_tensor(trace: Trace, site: Site) -> bool:
    """Whether it is in the arm for a tensor, which a value was only guessed to be."""
    tests = (each & _OF_TORCH for each in _guessed_types(trace, site))
    return any(each and "Module" not in each for each in tests)


def _guessed_types(trace: Trace, site: Site) -> Iterator[frozenset[str]]:
    """The words of each test of type around the site that was guessed to hold."""
    return (
        trace.effects.mentions.of(each.node)
        for node in enclosing(site.node)
        if isinstance(node.parent, ir.If) and node in node.parent.then
        for each in trace.path_condition.guards.get(node.parent, ())
        if each.answer and not each.by_default and is_of_a_type(each)
    )


def updates_an_unbound_variable(trace: Trace, site: Site) -> bool:
    statement = site.statement
    if not (trace.machine.unbound_locals and isinstance(statement, ir.Assign | ir.Augment)):
        return False
    targets = statement.targets if isinstance(statement, ir.Assign) else (statement.target,)
    names = (each.name for each in flat_targets(targets) if isinstance(each, ir.Name))
    function = function_around(statement)
    return any((function, name) in trace.machine.unbound_locals for name in names)


def calls_an_unbound_variable(trace: Trace, site: Site) -> bool:
    """Whether it calls a method of one."""
    match site.node:
        case ir.Call(function=ir.Attribute(owner=ir.Name(name=name))):
            return (function_around(site.node), name) in trace.machine.unbound_locals
    return False


def misses_an_attribute(replay: Trace, trace: Trace) -> bool:
    """Whether the replay reads one that only the trace has set, where Python would raise."""
    if not replay.machine.reads_of_none <= trace.machine.reads_of_none:
        return True
    unset = _unset_attributes(replay) - _unset_attributes(trace)
    owners = _instances(trace) if unset else ()
    return any((each.cls.node, name) in unset for each in owners for name in each.attrs)


def _unset_attributes(trace: Trace) -> set[tuple[ir.Class | None, str]]:
    return {(e.cls.node, name) for e in _instances(trace) for name in e.guessed.keys() - e.attrs}


def _instances(trace: Trace) -> Iterator[Instance]:
    return (each for each in trace.machine.owners if isinstance(each, Instance) and each.cls.node)


def is_after_an_accident(trace: Trace, site: Site) -> bool:
    """Whether only a number that is not finite leads here."""
    return any(usual_answer(e.node) is (not e.answer) for e in decisions_around(trace, site))


def has_guessed_no_tensor(trace: Trace, site: Site) -> bool:
    """Whether the site's function has asked if a value is a tensor, and was only guessed a no."""
    denied = (each.node for each in _decisions_within(trace, site) if not each.answer)
    tests = (each for each in denied if called_name(each) in ("isinstance", "is_tensor"))
    return any(not _TENSOR.isdisjoint(trace.effects.mentions.of(each)) for each in tests)


def has_guessed_within(trace: Trace, site: Site) -> bool:
    """Whether any test in the site's function was answered with nothing to go by."""
    return any(not each.by_default for each in _decisions_within(trace, site))


def is_in_a_guessed_mode(trace: Trace, site: Site) -> bool:
    """Whether a `forward` gets here by a test that no option settles, as `if target is None`.

    Or its network was guessed from among a registry's, of which some may be for inference alone.
    """
    forwards = [each for each in site.stack() if is_forward(each.activation.function)]
    if forwards and trace.path_condition.guessed_names:
        return True
    return any(not each.option for frame in forwards for each in decisions_around(trace, frame))


def is_picked_by_unknown_items(trace: Trace, site: Site) -> bool:
    """Whether a loop's test of each item leads here, as when layers are built from a text."""
    return any(map(trace.path_condition.varies, decisions_around(trace, site)))


def took_a_function_for_a_network(trace: Trace) -> bool:
    """Whether a lookup by a guessed name has built and called what only `apply` can run."""
    calls = trace.events(FunctionBypassed) if trace.path_condition.guessed_names else ()
    return any(each.how == "instance" and not each.legacy for each in calls)
