"""Values that are wrapped in new leaves, which hide where their graph was lost."""

from __future__ import annotations

from collections.abc import Iterable

from autolint.analysis.cuts import before_moves, likeliest
from autolint.analysis.gradient_cycle import precedes_the_loops, without_data
from autolint.analysis.guesses import is_under_a_guess
from autolint.analysis.places import forward_calls
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward
from autolint.autograd.graph import CERTAIN, MAYBE, NEW_DATA, Cut, Leaf, Node, Tensor, ancestors
from autolint.interpreter.effects import Effect

_REWRAPPING = ("detach", "data", "Variable")


def rewrapping(trace: Trace, backward: Backward, loss: Tensor) -> Cut | None:
    """Where results lose any graph that they had, and become the only leaves behind a loss."""
    data = backward.reached.keys() - without_data(backward)
    leaves = []
    origins = (each for each in ancestors([loss.node]) if each.call or not each.parents)
    for origin in (each for each in origins if each not in data):
        if not (isinstance(origin, Leaf) and _is_idle(trace, backward, origin)):
            return None
        leaves.append(origin)
    return likeliest(filter(None, (_copying_of(trace, each.tensor) for each in leaves)))


def gathering(trace: Trace, loss: Tensor) -> Cut | None:
    """Where `torch.tensor` copies the list of unknown values whose total is the whole loss."""
    total = loss
    while total.source and (total.op in ("div", "neg", "to") or _is_only_scaled(total)):
        total = total.source
    if total.op not in ("sum", "mean") or total.source is None:
        return None
    copy = before_moves(total.source)
    if copy.node is not None or loss.requires_grad > MAYBE:
        return None
    return _copying_of(trace, copy) if copy.may_copy_a_result and not copy.storage.writes else None


def _is_only_scaled(tensor: Tensor) -> bool:
    """An unknown factor may be what is trained, as a log-probability is by its reward."""
    return tensor.op == "mul" and tensor.node is None


def _is_idle(trace: Trace, backward: Backward, leaf: Leaf) -> bool:
    """Whether it is made for this one backward, and nothing uses the gradient that it gets."""
    given = [each for each in backward.contributions if each.leaf is leaf]
    if leaf in backward.root_nodes:
        return not any(each.applied_by for each in given)
    is_kept = leaf.tensor.is_parameter or trace.unseen.may_yet(Effect.STEP, leaf)
    is_new = leaf.site.iteration is not None and not precedes_the_loops(leaf.site, backward.site)
    return is_new and not is_kept and not any(each.used for each in given)


def _copying_of(trace: Trace, tensor: Tensor) -> Cut | None:
    """It stands for a cut that was not recorded, since the value may have had no graph."""
    copy = tensor
    while copy.op in _REWRAPPING and copy.source and copy.source.op in _REWRAPPING:
        copy = copy.source
    result = copy.source.node if copy.op in _REWRAPPING and copy.source else None
    if not (copy.may_copy_a_result or (result and result.is_computed)):
        return None
    if tensor.cuts and tensor.cuts[-1].site is copy.site:
        return tensor.cuts[-1]
    if is_under_a_guess(trace, copy.site):
        return None  # It may stand in for a loss that has no graph on odd data.
    how = copy.op if result else "torch.tensor"
    return Cut(copy.site, how, Node(copy.site, "input", [], CERTAIN), of_scalar=True)


def hands_on_without_a_graph(cut: Cut, weights: Iterable[Leaf]) -> bool:
    """Whether a `forward` wraps or stores what these weights gave, as if that kept its graph.

    Weights that it also updates itself, as a moving average, are not meant to get a gradient.
    """
    if cut.how not in ("Variable", NEW_DATA) or not forward_calls(cut.site):
        return False
    writes = (write for each in weights for write in each.tensor.storage.writes)
    is_kept_by_hand = any(forward_calls(each.site) for each in writes)
    return cut.source.is_computed and not is_kept_by_hand
