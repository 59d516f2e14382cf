"""Cuts in a loss or a layer that no loop in sight trains."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis import places
from autolint.analysis.cuts import (
    cut_of_a_criterion,
    gathered_criteria,
    is_a_number,
    is_a_patch,
    is_a_round_trip,
    is_a_slip,
    is_behind,
    is_constant_on_purpose,
    is_of_a_named_loss,
    likeliest,
    rests_on_labels,
    rests_on_patches,
)
from autolint.analysis.gradient_cycle import written_backwards
from autolint.analysis.guesses import is_after_an_accident
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.autograd.events import Applied, Backward
from autolint.autograd.graph import Cut, Leaf, Node, Term, has_weights_behind, leaves_behind

from .operands import constant_derivatives, unscored_draws
from .reach import is_baseline, out_of_reach, sees_everything, trains
from .reports import CUT_OFF, DEAD_TERM, STARVED_MODULE, report_of
from .rewrapping import hands_on_without_a_graph, rewrapping


def in_library_code(trace: Trace, backward: Backward, inputs: set[Leaf]) -> Iterator[Report]:
    """With no optimizer in sight, only a cut that nobody makes on purpose tells."""
    if cut := _constant_operand(trace, backward):
        yield report_of(cut, backward, CUT_OFF, False)
    for root in backward.roots:
        if is_after_an_accident(trace, root.site):
            continue  # It stands in for a loss that is not finite.
        if _is_an_input(trace, root.node):
            continue
        if _is_patched(trace, root.node) and not trains(backward) and sees_everything(backward):
            cut = likeliest(root.cuts)
            if cut and not _only_makes_a_leaf(trace, cut):
                yield report_of(cut, backward, "the result trains nothing", False)
                continue
        if is_of_a_named_loss(trace) and (cut := rewrapping(trace, backward, root)):
            yield report_of(cut, backward, "the result trains nothing", False)
        for term in root.terms if root.scalar is not False or is_of_a_named_loss(trace) else ():
            is_constant = rests_on_labels(trace, term.node) or rests_on_patches(term.node)
            if is_constant and not is_constant_on_purpose(trace, term, root.terms):
                if cut := likeliest(e for e in term.cuts if _spoils(trace, e, term, root.node)):
                    yield report_of(cut, backward, DEAD_TERM, False, term)
        for cut in root.cuts:
            if _copies_unused_losses(trace, cut, backward):
                yield report_of(cut, backward, CUT_OFF, False)
            weights = set(leaves_behind(cut.source)) - inputs - backward.fed
            is_slip = weights and (is_a_slip(cut) or is_a_round_trip(trace, cut) or _rewraps(cut))
            is_slip = is_slip or (weights and hands_on_without_a_graph(cut, weights))
            if is_slip and not sees_everything(backward):
                is_slip = not _rewraps(cut) and out_of_reach(trace, [backward], weights)
            if is_slip and (_is_a_count(cut) or _is_a_moving_average(cut, inputs)):
                continue
            if is_slip and not (is_baseline(trace, cut) or _initialises(trace, cut, backward)):
                yield report_of(cut, backward, STARVED_MODULE, False)


def _clock_of_the_call(trace: Trace) -> int:
    """What is older than this was made by the constructor."""
    return trace.differentiated.site.clock if trace.differentiated else 0


def _is_patched(trace: Trace, result: Node | None) -> bool:
    """A leaf that the constructor has made is a weight, whatever it was copied from."""
    called = _clock_of_the_call(trace)
    return any(is_a_patch(each) and each.site.clock > called for each in leaves_behind(result))


def _initialises(trace: Trace, cut: Cut, backward: Backward) -> bool:
    """Whether the constructor makes a weight of it, as one does that reparameterises a layer."""
    called = _clock_of_the_call(trace)
    weights = (each for each in backward.fed if isinstance(each, Leaf) and each.tensor.is_parameter)
    return cut.site.clock < called and any(cut in each.tensor.cuts for each in weights)


def _constant_operand(trace: Trace, backward: Backward) -> Cut | None:
    """A draw from a distribution that the module learns, or a derivative in a loss."""
    for cut in unscored_draws(trace, backward) if trace.entry.is_forward else ():
        if has_weights_behind(cut.source):
            return cut
    derivatives = constant_derivatives(trace, backward) if is_of_a_named_loss(trace) else ()
    return next((cut for cut, _ in derivatives), None)


def _spoils(trace: Trace, cut: Cut, term: Term, loss: Node | None) -> bool:
    """Whether it makes a constant of a number, of a list of losses, or of a penalty's gradient."""
    is_in_a_loss = is_of_a_named_loss(trace)
    if cut.how in ("autograd.grad", "argmax"):
        return is_in_a_loss
    if cut.how == "detach" and not cut.of_scalar:  # It is for the sake of numpy.
        return is_in_a_loss and (is_a_number(trace, term) or is_a_round_trip(trace, cut))
    return is_a_slip(cut) and (cut.of_scalar or is_in_a_loss) and not is_behind(cut.source, [loss])


def _copies_unused_losses(trace: Trace, cut: Cut, backward: Backward) -> bool:
    """Whether `torch.tensor` gathers the results of criteria, and with them all of a prediction."""
    if not (gathered_criteria(trace, cut) and is_of_a_named_loss(trace)):
        return False
    return backward.fed.isdisjoint(leaves_behind(cut.source))


def _only_makes_a_leaf(trace: Trace, cut: Cut) -> bool:
    """Whether a helper detaches its very argument, and computes nothing from it."""
    is_computed = any(each.node and each.op != "to" for each in trace.events(Applied))
    return cut.source.op == "argument" and not is_computed


def _is_an_input(trace: Trace, result: Node | None) -> bool:
    """Whether it is a leaf that the function has computed with, handed back for its gradient."""
    return isinstance(result, Leaf) and any(result in each.parents for each in trace.tape.nodes)


def criterion_without_a_graph(trace: Trace) -> Iterator[Report]:
    if written_backwards(trace):
        return  # It measures something, such as the curvature of another loss.
    assumed, backwards = trace.differentiated, trace.events(Backward)
    if assumed and backwards and (cut := cut_of_a_criterion(trace, assumed.results)):
        yield report_of(cut, backwards[0], "the result trains nothing", False)


def _rewraps(cut: Cut) -> bool:
    """Whether each forward pass makes a new parameter of what it has computed."""
    return cut.how == "Parameter" and bool(places.forward_calls(cut.site))


def _is_a_count(cut: Cut) -> bool:
    """A size or an index is rounded, and so has no gradient to lose to `.item()`."""
    return cut.how == "item" and cut.source.op in ("ceil", "floor", "round")


def _is_a_moving_average(cut: Cut, inputs: set[Leaf]) -> bool:
    """Whether a new parameter is the old one plus a share of the batch, or is made of such."""
    leaves = set(leaves_behind(cut.source))
    if cut.how != "Parameter" or len(leaves - inputs) != 1:
        return False
    [weights] = leaves - inputs
    if leaves & inputs:
        return cut.source.op in ("add", "lerp")
    return any(_is_a_moving_average(each, inputs) for each in weights.tensor.cuts[-1:])
