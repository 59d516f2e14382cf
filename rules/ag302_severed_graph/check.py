from __future__ import annotations

from collections.abc import Iterable, Iterator

from autolint.analysis.gradient_cycle import is_stepped_after, stepped_leaves, written_backwards
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import callee, detaches_an_argument, quoted
from autolint.autograd.events import Backward, Optimizer, Step
from autolint.autograd.graph import LIKELY, Cut, Leaf, Term, leaves_behind
from autolint.diagnostics.torch_errors import NO_GRAPH
from autolint.interpreter.effects import Effect

# Cuts that are how one asks for a stop-gradient.
_DELIBERATE = ("detach", "data", "no_grad", "Variable", "Parameter", "sample")
_PARAMETERS = "some of the optimizer's parameters never get one"
_COMPARISONS = ("eq", "ne", "gt", "ge", "lt", "le")
_TO_PYTHON = ("item", "float", "int", "tolist", "numpy", "math")
_ADVICE = {
    "torch.tensor": "join the tensors with `torch.stack`, which keeps their graphs",
    "no_grad": "compute this part outside `no_grad`",
    "autograd.grad": "pass `create_graph=True`",
    "detach": "leave the graph attached for this loss",
    "sample": "draw with `rsample()`, or train on the sample's `log_prob`",
    "state_dict": "use `named_parameters()`, whose tensors keep their graphs",
    "data": "use the tensor itself, not its `.data`",
    "Variable": "use the tensor itself, without wrapping it again",
    "Parameter": "use the tensor itself, without wrapping it again",
    "argmax": "give the loss the scores themselves, and keep `argmax` for the metrics",
}


def check(trace: Trace) -> Iterator[Report]:
    backwards = [each for each in trace.events(Backward) if each.accumulates]
    for backward in backwards if not trace.entry.is_forward else ():
        for root in backward.roots:
            if backward.rootless and not root.cuts and _made_no_decision(trace):
                yield _never_had_a_graph(backward)
            trains = any(
                isinstance(node, Leaf) and _predates(node, root.cuts) for node in backward.fed
            )
            if root.cuts and not trains and _sees_everything(backward):
                if cut := _whole_loss_cut(trace, backward, root.cuts):
                    yield _report(cut, backward, "the loss trains nothing", backward.rootless)
                    continue
            for term in root.terms:
                if not _is_constant_on_purpose(term, root.terms) and (
                    cut := _dead_term(trace, backward, term)
                ):
                    yield _report(cut, backward, "a term of the loss trains nothing", False, term)
    if trace.complete:
        yield from _starved(trace)


def _made_no_decision(trace: Trace) -> bool:
    """With any doubt on the path, it is likelier that the execution missed a term."""
    return trace.entry.function is None and not trace.path_condition.decisions


def _predates(leaf: Leaf, cuts: tuple[Cut, ...]) -> bool:
    """False for a leaf that only patches the cut, as `loss.requires_grad_()` makes."""
    return (
        not leaf.tensor.cuts
        or leaf.tensor.is_parameter
        or any(each.used for each in leaf.contributions)
    )


def _sees_everything(backward: Backward) -> bool:
    return not any(node.call or node.op == "part" for node in backward.reached)


def _whole_loss_cut(trace: Trace, backward: Backward, cuts: tuple[Cut, ...]) -> Cut | None:
    if backward.rootless:
        return _likeliest(cuts)
    fed = (each for each in backward.contributions if each.leaf in backward.fed)
    if any(each.used and each.sure >= LIKELY for each in fed):
        return None
    stepped = _stepped_next(trace, backward)
    return _likeliest(cut for cut in cuts if not stepped.isdisjoint(leaves_behind(cut.source)))


def _never_had_a_graph(backward: Backward) -> Report:
    return Report(
        backward.site,
        "nothing that this loss is computed from requires grad",
        "make what should be trained require grad before the forward pass",
        label="has nothing to compute a gradient for",
        torch_error=NO_GRAPH,
    )


def _stepped_next(trace: Trace, backward: Backward) -> set[Leaf]:
    """The leaves of the steps between this backward and the next one."""
    clock = backward.site.clock
    later = (each.site.clock for each in written_backwards(trace) if each.site.clock > clock)
    steps = [each for each in trace.events(Step) if each.site.clock > clock]
    until = next((each for each in later if steps and each > steps[0].site.clock), float("inf"))
    return {
        leaf
        for step in steps
        if step.site.clock < until
        for leaf in (step.optimizer.leaves if step.optimizer else [c.leaf for c in step.applied])
    }


def _is_constant_on_purpose(term: Term, terms: tuple[Term, ...]) -> bool:
    """A baseline made of the loss's own value, or a term whose author stops its gradient."""
    if not term.cuts:
        return False
    last, live = term.cuts[-1], {each.node for each in terms}
    is_baseline = last.source in live and last.how != "autograd.grad"
    if is_baseline or (last.of_scalar and last.how in _DELIBERATE):
        return True
    stops = (cut.site for cut in term.cuts if cut.how in ("detach", "data"))
    return term.node is None and any(site.statement is term.site.statement for site in stops)


def _dead_term(trace: Trace, backward: Backward, term: Term) -> Cut | None:
    """The cut that keeps a summand from every parameter that this loss is meant to train."""
    if not term.cuts or not any(each.applied_by for each in backward.contributions):
        return None
    stepped = _stepped_next(trace, backward)
    behind = [] if term.node is None else leaves_behind(term.node)
    if term.node is not None and not term.node.blocks:
        if not behind or not stepped.isdisjoint(behind) or not _sees_everything(backward):
            return None
        if any(each.used for each in backward.contributions if each.leaf in behind):
            return None
    return _likeliest(
        cut
        for cut in term.cuts
        if cut.how != "sample" and not stepped.isdisjoint(leaves_behind(cut.source))
    )


def _likeliest(cuts: Iterable[Cut]) -> Cut | None:
    """The latest cut that nobody makes on purpose; or else simply the latest."""
    return max(cuts, key=lambda cut: (cut.how not in _DELIBERATE, cut.site.clock), default=None)


def _starved(trace: Trace) -> Iterator[Report]:
    """Parameters that are handed to an optimizer, feed the loss, and never get a gradient."""
    backwards = written_backwards(trace)
    if not backwards or not all(map(_sees_everything, backwards)):
        return
    fed = {node for each in trace.events(Backward) for node in each.fed}
    hungry = {leaf for leaf in stepped_leaves(trace) - fed if leaf.tensor.node is leaf}
    hungry -= {leaf for leaf in hungry if _may_train_unseen(trace, leaf)}
    groups = (group for optimizer in trace.events(Optimizer) for group in optimizer.groups)
    # A part of a module may be left out on purpose, but hardly by way of a Python number.
    whole = hungry & {leaf for group in groups if fed.isdisjoint(group) for leaf in group}
    for backward in backwards if hungry else ():
        cuts = (cut for root in backward.roots for cut in root.cuts)
        waiting = (e for e in trace.events(Optimizer) if is_stepped_after(trace, backward, e))
        due = hungry & {leaf for optimizer in waiting for leaf in optimizer.leaves}
        starving = (
            cut
            for cut in cuts
            if (due if _is_a_slip(cut) else due & whole).intersection(leaves_behind(cut.source))
        )
        if cut := _likeliest(each for each in starving if not _is_baseline(trace, each)):
            yield _report(cut, backward, _PARAMETERS, False)
            return


def _may_train_unseen(trace: Trace, leaf: Leaf) -> bool:
    return all(trace.unseen.may_yet(effect, leaf) for effect in (Effect.BACKWARD, Effect.STEP))


def _is_baseline(trace: Trace, cut: Cut) -> bool:
    """Whether a number is taken from a value that also has a loss of its own, left unused."""
    return cut.how in ("item", "float") and any(
        cut.source in node.parents and not node.walked_by for node in trace.tape.nodes
    )


def _is_a_slip(cut: Cut) -> bool:
    return cut.how in ("torch.tensor", "item", "float") or cut.how.startswith("math.")


def _explained(cut: Cut) -> tuple[str, str]:
    """What the cut does, and the repair."""
    how = cut.how
    label = f"{f'`{how}`' if ' ' not in how else how} passes no gradient back"
    advice = "either give the loss the value from before this operation, or use a smooth one"
    if how == "no_grad":
        label = "runs with gradients turned off, as under `torch.no_grad()`"
    elif how == "torch.tensor":
        label = f"{callee(cut.site)} copies the numbers, and leaves their graph behind"
    elif how in _COMPARISONS:
        label = "a comparison passes no gradient back"
        advice = "use a smooth function such as `sigmoid` in the loss, and compare only for metrics"
    elif how.partition(".")[0] in _TO_PYTHON:
        advice = "keep the value a tensor, and compute the loss with torch's own functions"
    advice = _ADVICE.get(how, advice)
    if how == "detach" and detaches_an_argument(cut.site):
        advice = f"either check the order of the arguments in the call, or {advice}"
    return label, advice


def _report(
    cut: Cut, backward: Backward, effect: str, raises: bool, term: Term | None = None
) -> Report:
    label, advice = _explained(cut)
    story = [(term.site, "so this term is a constant")] if term else []
    return Report(
        cut.site,
        f"{quoted(cut.site.node)} stops the gradient, so {effect}",
        advice,
        label=label,
        failure=backward.site,
        story=[*story, (backward.site, "its gradient goes back no further than that")],
        torch_error=NO_GRAPH if raises else "",
        sure=cut.source.exists,
        evidence=(cut, backward),
    )
