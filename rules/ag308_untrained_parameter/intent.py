"""The signs that weights which no optimizer has were meant to train."""

from __future__ import annotations

from autolint.analysis.formulas import tensors_given
from autolint.analysis.left_out import leaves_out_weights_of
from autolint.analysis.networks import optimised
from autolint.analysis.places import place_of
from autolint.analysis.trace import Trace
from autolint.autograd.events import Applied, Backward, ModuleCall
from autolint.autograd.graph import LIKELY, Leaf, Node, Tensor, leaves_behind
from autolint.autograd.modes import ModeSet
from autolint.autograd.op_names import canonical
from autolint.interpreter.values.objects import Instance

# How a value starts that is to be learned, and not one that is data.
_BLANK = frozenset("rand randn zeros ones empty full normal Tensor FloatTensor".split())
_INITIALISERS = frozenset({"nn.init", "uniform_", "normal_", "fill_", "zero_"})
_CLASSIFYING = frozenset(
    "cross_entropy CrossEntropyLoss nll_loss NLLLoss binary_cross_entropy BCELoss "
    "binary_cross_entropy_with_logits BCEWithLogitsLoss".split()
)
_FITTING = frozenset({"mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "sub"})
# What a learned weight of a loss goes into. A constant or a running sum is only added.
_WEIGHTING = frozenset({"exp", "sigmoid", "softplus", "softmax"})


def is_new_head(trace: Trace, weights: list[Leaf], rest: set[Leaf], loaded: set[Leaf]) -> bool:
    """The rest of its model is pretrained, or else it all trains and has a head of its own."""
    is_beside_another = rest <= optimised(trace) and _is_head(trace, list(rest))
    return (rest <= loaded or is_beside_another) and _is_head(trace, weights)


def is_meant_to_learn(
    trace: Trace, calls: list[ModuleCall], weights: list[Leaf], owned: set[Leaf]
) -> bool:
    """Whether a module that works on the results of the trained weights is more than a judge."""
    behind = set(leaves_behind(*calls[0].outputs)) & owned
    trained = [leaf for leaf in behind if leaf.tensor.is_parameter]
    cls = calls[0].module.cls if isinstance(calls[0].module, Instance) else None
    is_torchs_criterion = cls is not None and cls.node is None and cls.name.endswith("Loss")
    if trained and (is_torchs_criterion or any(map(_is_declared, weights))):
        return True
    # Where only a free tensor is trained, the network is the fixed one of an attack.
    if all(map(_is_declared, trained)):
        return False
    # A perceptual loss calls its network on the target too.
    every_call = [each for each in trace.events(ModuleCall) if each.module is calls[0].module]
    places = {place_of(each.site) for each in every_call if each.outputs}
    return _is_head(trace, weights) or (len(places) == 1 and _is_decoder(trace, weights))


def is_set_to_train(trace: Trace, module: Instance) -> bool:
    """Whether a loop calls its `train()`, while it trains a network and not just a free tensor."""
    switches = (e for e in trace.events(ModeSet) if e.module is module and e.training)
    site = next((each.site for each in switches if each.site.iteration), None)
    if site is None or not module.name or leaves_out_weights_of(trace, site, module.name):
        return False
    trained = (each for each in optimised(trace) if each.tensor.is_parameter)
    return any(not _is_declared(each) for each in trained)


def is_as_initialised(leaf: Leaf, clock: int) -> bool:
    """Up to that moment. Not one that is made of data, as the kernel of a fixed filter is."""
    tensor = leaf.tensor
    is_constant = tensor.filled is not None
    is_blank = _is_declared(leaf) if tensor.source else tensor.op == "Parameter" or is_constant
    writes = (each for each in tensor.storage.writes if each.site.clock < clock)
    return is_blank and all(each.op in _INITIALISERS for each in writes)


def is_learnable(trace: Trace, leaf: Leaf, backward: Backward) -> bool:
    """A declared parameter, or a plain tensor that outlives the iterations and is kept positive."""
    is_passing = leaf.site.iteration is backward.site.iteration
    if leaf.tensor.is_parameter:
        return _is_declared(leaf) and not (is_passing and leaf.site.iteration)
    if is_passing:
        return False
    users = [node for node in backward.reached if leaf in node.parents]
    users += [e for e in backward.reached if any(n.op == "neg" and n in users for n in e.parents)]
    is_differentiated_by = not all(each.accumulates for each in trace.events(Backward))
    return not is_differentiated_by and any(node.op in _WEIGHTING for node in users)


def _is_declared(leaf: Leaf) -> bool:
    """Whether the program itself makes it a parameter, of blank or random values or one number."""
    origin = leaf.tensor.source
    while origin is not None and origin.source is not None:
        if origin.is_parameter:
            return False  # It is a copy of what that one has learned.
        origin = origin.source
    return origin is not None and (
        origin.op in _BLANK
        or (origin.op == "tensor" and (origin.scalar or origin.filled is not None))
    )


def _is_head(trace: Trace, weights: list[Leaf]) -> bool:
    """Whether they are the last before a classification loss, which random weights only blur."""
    losses = (each for each in trace.events(Applied) if each.op in _CLASSIFYING)
    scores = (each.arguments.get("input") for each in losses)
    return any(isinstance(each, Tensor) and _ends_in(each.node, weights) for each in scores)


def _is_decoder(trace: Trace, weights: list[Leaf]) -> bool:
    """Whether they are the last before a regression on data, which random weights cannot give."""
    if len(weights) == 1 and weights[0].tensor.storage.writes:
        return False  # A kernel that is filled in by hand, and has no bias, is a fixed filter.
    losses = (each for each in trace.events(Applied) if canonical(each.op) in _FITTING)
    pairs = (tensors_given(each) for each in losses)
    sides = (sides for pair in pairs if len(pair) == 2 for sides in (pair, pair[::-1]))
    return any(_is_data(target) and _ends_in(result.node, weights) for result, target in sides)


def _is_data(tensor: Tensor) -> bool:
    """Whether it is no constant, and no network is seen to have had a hand in it."""
    return tensor.requires_grad < LIKELY and not tensor.cuts and tensor.filled is None


def _ends_in(result: Node | None, weights: list[Leaf]) -> bool:
    """Whether each way back from the result meets these weights before any others."""
    waiting, seen, found = [result] if result else [], set[Node](), False
    while waiting:
        seen.add(node := waiting.pop())
        leaves = [each for each in node.parents if isinstance(each, Leaf)]
        if any(each not in weights for each in leaves) or node.call:
            return False
        found |= bool(leaves)
        waiting += () if leaves else set(node.parents) - seen
    return found
