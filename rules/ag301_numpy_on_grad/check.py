from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis import places
from autolint.analysis.guesses import has_guessed_no_tensor, is_under_a_guess
from autolint.analysis.piles import is_kept_in_training, piles_behind
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import callee, holder, name_of, quoted, subject
from autolint.autograd.events import Backward, ConvertedWithoutGrad, NumpyConversion
from autolint.autograd.graph import CERTAIN, Leaf, Node, Tensor, leaves_behind
from autolint.diagnostics.torch_errors import NUMPY
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect


def check(trace: Trace) -> Iterator[Report]:
    if trace.may_only_measure:
        return
    for event in trace.events(NumpyConversion):
        site, node = event.site, event.node
        if node is None or _is_a_placeholder(trace, node) or _may_be_evaluating(trace, site):
            continue
        is_a_tensor = event.sure == CERTAIN or _is_a_loss(node)
        if not is_a_tensor and has_guessed_no_tensor(trace, site):
            continue
        is_doubtful = event.sure < CERTAIN or trace.path_condition.decisions
        if is_doubtful and places.is_in_a_finished_cell(site):
            continue  # What was seen to happen outweighs what is assumed.
        if event.by == "Tensor.numpy":
            message = f"{quoted(subject(site.node))} requires grad, so `.numpy()` fails on it"
        elif event.within is not None:
            message = f"{callee(site)} converts a list of tensors that require grad"
        else:
            message = f"{callee(site)} converts a tensor that requires grad to numpy"
        origin = node.bindings[0].site if node.bindings else node.site
        name, why = name_of(node), "is computed from tensors that require grad"
        if node.bindings and not isinstance(node.bindings[0].whole, Tensor):
            name, why = quoted(holder(origin.node)), "holds a tensor that requires grad"
        elif isinstance(node, Leaf):
            why = "requires grad"
        story = [(origin, f"{name} {why}")] if origin.statement is not site.statement else []
        call = places.handing_call(site, origin)
        yield Report(
            site,
            message,
            "either `.detach()` it, or, if the result feeds a loss, use torch's own function",
            label="numpy cannot track gradients",
            story=story,
            told=[*story, (call, "it is handed over here")] if call else [],
            torch_error=NUMPY,
            sure=event.sure,
            evidence=(event,),
            explains=_evaluations(trace, event),
        )


def acquit(trace: Trace) -> Iterator[Site]:
    """The program only infers, and runs this `forward` with grad mode off, as it is meant to be."""
    if trace.entry.function is None and not trace.events(Backward):
        sites = (each.site for each in trace.events(ConvertedWithoutGrad))
        yield from filter(places.forward_calls, sites)


def _is_a_loss(node: Node) -> bool:
    """Whether a backward has started from it, or from what it is a moved copy of."""
    origin = node.parents[0] if node.op == "to" and node.parents else node
    return any(origin in each.root_nodes for each in origin.walked_by if not each.implied)


def _may_be_evaluating(trace: Trace, site: Site) -> bool:
    """A method that can train is taken to have grad mode on, but not when it leaves that out."""
    method = trace.entry.function
    if method is None or trace.entry.cls is None or site.activation.function is not method:
        return False
    is_idle = trace.complete and not trace.events(Backward)
    return is_idle and Effect.BACKWARD in trace.effects.own(method)


def _is_a_placeholder(trace: Trace, node: Node) -> bool:
    """Whether its graph is only that of a constant which stands in for a loss on odd data."""
    leaves = leaves_behind(node)
    is_constant = bool(leaves) and all(e.tensor.scalar and e.tensor.filled == 0 for e in leaves)
    return is_constant and all(is_under_a_guess(trace, each.site) for each in leaves)


def _evaluations(trace: Trace, conversion: NumpyConversion) -> list[Site]:
    """Where an evaluation has piled up the converted value: one `no_grad` mends both."""
    piles = (e for e in piles_behind(trace, conversion) if not is_kept_in_training(trace, e))
    return [site for each in piles for site in (each.site, each.node.site)]
