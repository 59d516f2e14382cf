"""Questions about the places where a value lost its graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from autolint.analysis.formulas import COMPARISONS
from autolint.analysis.gradient_cycle import made_of_data, precedes_the_loops
from autolint.analysis.places import fills_a_table
from autolint.analysis.trace import Trace
from autolint.autograd.events import Applied, Backward
from autolint.autograd.graph import Cut, Leaf, Node, Tensor, Term, ancestors, leaves_behind
from autolint.interpreter.context import Site
from autolint.models.conventions import WITHOUT_GRAD
from autolint.models.opaque.arguments import is_named_a_loss
from autolint.models.opaque.names import Hint, hints
from autolint.models.tensor.values import Severed, tracked
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing, identifier
from autolint.syntax.walk import walk

# Cuts that are how one asks for a stop-gradient.
_DELIBERATE = ("detach", "data", "no_grad", "Variable", "Parameter", "sample", "all_gather")
_MODES = WITHOUT_GRAD | {"set_grad_enabled"}
STOPS = ("detach", "data")
_FROM_DATA = ("tensor", "from_numpy", "as_tensor", "Tensor", "FloatTensor")
_SUMS = ("add", "add_", "sub", "sub_", "__rsub__")


def is_detached_at_once(site: Site) -> bool:
    taker = site.node.parent
    return isinstance(taker, ir.Attribute) and taker.name in STOPS


def likeliest(cuts: Iterable[Cut]) -> Cut | None:
    """The latest cut that nobody makes on purpose; or else simply the latest."""
    return max(cuts, key=lambda cut: (cut.how not in _DELIBERATE, cut.site.clock), default=None)


def is_a_slip(cut: Cut) -> bool:
    """Whether it takes a value through a Python number, as nobody does to stop a gradient."""
    return cut.how in ("torch.tensor", "item", "float", "checkpoint") or cut.how.startswith("math.")


def is_one_of_two_forms(cut: Cut) -> bool:
    """Whether the other arm of an `if` is the same statement, but for the `detach`."""
    statement, text = cut.site.statement, cut.site.node.module.text
    if cut.how != "detach" or not isinstance(branch := statement.parent, ir.If):
        return False
    plain = text(statement).replace(".detach()", "")
    other_arm = branch.otherwise if statement in branch.then else branch.then
    return any(text(each) == plain for each in other_arm)


def is_a_round_trip(trace: Trace, cut: Cut) -> bool:
    """Whether the value leaves torch after the cut, and is then made a tensor again."""
    operands = (value for each in trace.events(Applied) for value in each.arguments.values())
    tensors = (each for each in operands if isinstance(each, Tensor) and cut in each.cuts)
    origins = (each for each in map(before_moves, tensors) if each.op in _FROM_DATA)
    # A total that starts as `torch.tensor(0.0)` only takes the cut over from what is added to it.
    unsummed = (each for each in origins if all(e.op != "add_" for e in each.storage.writes))
    return any(cut in each.cuts for each in unsummed)


def before_moves(tensor: Tensor) -> Tensor:
    return before_moves(tensor.source) if tensor.op == "to" and tensor.source else tensor


def is_a_patch(leaf: Leaf) -> bool:
    """Whether the leaf only hides a cut, as `loss.requires_grad_()` makes one do."""
    tensor = leaf.tensor
    is_trained = tensor.is_parameter or any(each.used for each in leaf.contributions)
    return bool(tensor.cuts) and not is_trained


def is_a_reference(cut: Cut, backward: Backward) -> bool:
    """Whether it is a result that was measured once before training, and not a view of weights."""
    is_a_result = not isinstance(cut.source, Leaf) and cut.how != "state_dict"
    return is_a_result and precedes_the_loops(cut.site, backward.site)


def is_constant_on_purpose(trace: Trace, term: Term, terms: tuple[Term, ...]) -> bool:
    """A baseline or a threshold made of the loss's own values, or a term that its author stops."""
    if not term.cuts:
        return False
    last = term.cuts[-1]
    if _is_switched_off(trace, term) or _is_a_threshold(trace, last):
        return True
    if last.how != "autograd.grad" and any(last.source is each.node for each in terms):
        return True
    if last.how in STOPS and not last.of_scalar and fills_a_table(last.site):
        return True
    if _is_of_weights(last):
        if term.node is None and all(cut.how == "data" for cut in term.cuts):
            return False  # A penalty on the weights that is made of their `.data`.
        if last.how == "detach" and last.site.activation.receiver:
            return True  # A layer holds its own weights fixed, to train something else.
    if term.node is None and _stops_the_scores(trace, last):
        return False
    stops = (cut.site for cut in term.cuts if cut.how in STOPS)
    if any(site.statement is term.site.statement for site in stops):
        if term.node is None or _rests_on_remade_weights(term):
            return True
    return last.of_scalar and last.how in _DELIBERATE and not is_a_number(trace, term)


def _rests_on_remade_weights(term: Term) -> bool:
    """Whether its only weights are made anew in each iteration, as a moving average may be."""
    weights = [each.tensor for each in leaves_behind(term.node)]
    return bool(weights) and all(
        each.is_parameter and each.site.iteration and not precedes_the_loops(each.site, term.site)
        for each in weights
    )


def _is_switched_off(trace: Trace, term: Term) -> bool:
    products = (e for e in trace.events(Applied) if e.op == "mul" and e.site is term.site)
    factors = (factor for each in products for factor in each.arguments.values())
    return any(isinstance(each, int | float) and each == 0 for each in factors)


def _is_a_threshold(trace: Trace, cut: Cut) -> bool:
    """Whether the values that it sums up are compared with it, as in the reverse Huber loss."""
    for test in (each for each in trace.events(Applied) if each.op in COMPARISONS):
        sides = test.arguments.values()
        if any(isinstance(each, Tensor | Severed) and cut in each.cuts for each in sides):
            compared = (each.node for each in sides if isinstance(each, Tensor) and each.node)
            if any(is_behind(each, cut.source.parents) for each in compared):
                return True
    return False


def _stops_the_scores(trace: Trace, cut: Cut) -> bool:
    """Whether a criterion gets the cut value as its prediction, and has fixed labels to match."""
    for applied in trace.events(Applied) if cut.how in STOPS else ():
        if applied.site.statement is cut.site.statement and applied.is_a_criterion:
            scores, labels = map(applied.arguments.get, ("input", "target"))
            if isinstance(scores, Tensor) and scores.site is cut.site:
                return isinstance(labels, Tensor) and labels.filled is not None
    return False


def is_of_a_named_loss(trace: Trace) -> bool:
    """Whether the entry is called a loss, and does not stand with the metrics."""
    function = trace.entry.function
    return function is not None and is_named_a_loss(function) and not trace.may_only_measure


def cut_of_a_criterion(trace: Trace, results: Sequence[Tensor]) -> Cut | None:
    """Why a loss, by its name or by a criterion of torch's that it applies, returns no graph.

    A metric would detach, or keep the criterion under `no_grad` too.
    """
    cuts = {cut for each in results for cut in each.cuts}
    if cuts and is_of_a_named_loss(trace):
        if cut := _cut_of_a_penalty(results) or _cut_of_the_first_loss(trace, results):
            return cut
        if len(results) == 1 and (cut := _cut_of_a_named_loss(trace, results[0])):
            return cut
    if not cuts or any(each.node is not None for each in results):
        return None
    if not all(is_a_slip(cut) or cut.how in ("no_grad", "all_gather") for cut in cuts):
        return None
    for applied in (each for each in trace.events(Applied) if each.is_a_criterion):
        later = (cut for cut in cuts if is_a_slip(cut) and len(results) == 1)
        if cut := likeliest(
            e for e in later if applied.node and is_behind(applied.node, [e.source])
        ):
            return cut
        operands = (each for each in applied.arguments.values() if isinstance(each, Tensor))
        earlier = cuts.intersection(cut for each in operands for cut in each.cuts)
        if earlier and not _is_under_no_grad(applied.site):
            return min(earlier, key=lambda cut: cut.site.clock)
    return None


def _cut_of_a_penalty(results: Sequence[Tensor]) -> Cut | None:
    """What is called a loss is one number, made of a derivative that has no graph."""
    first = results[0]
    if first.cuts and first.cuts[-1].how == "autograd.grad" and all(map(_is_constant, results)):
        return first.cuts[-1] if first.scalar or first.terms else None
    return None


def _cut_of_the_first_loss(trace: Trace, results: Sequence[Tensor]) -> Cut | None:
    """`torch.tensor` gathers criteria for the first of several results, and no other has them."""
    first = results[0]
    if first.node is not None or not (first.scalar and first.cuts):
        return None
    cut = first.cuts[-1]
    roots = [each.node for each in results]
    is_lost = any(not is_behind(each, roots) for each in gathered_criteria(trace, cut))
    return cut if is_lost else None


def gathered_criteria(trace: Trace, cut: Cut) -> list[Node]:
    """The results of criteria that a `torch.tensor` copies."""
    if cut.how != "torch.tensor":
        return []
    criteria = {each.node for each in trace.events(Applied) if each.is_a_criterion}
    return [each for each in (cut.source, *cut.source.parents) if each in criteria]


def _is_constant(tensor: Tensor) -> bool:
    return tensor.node is None or (bool(tensor.terms) and not any(t.node for t in tensor.terms))


def _cut_of_a_named_loss(trace: Trace, result: Tensor) -> Cut | None:
    """What is called a loss has no graph, and its author has nowhere asked for that."""
    if not rests_on_labels(trace, result.node):
        return None
    stops = [cut for cut in result.cuts if cut.how in _DELIBERATE and cut.how != "no_grad"]
    if not all(is_a_round_trip(trace, cut) for cut in stops):  # numpy takes nothing undetached
        return None
    if result.op in STOPS or _is_under_no_grad(result.site) or _counts_errors(trace):
        return None
    return likeliest(result.cuts)


def _counts_errors(trace: Trace) -> bool:
    """Whether it compares predicted classes with others, as a metric such as the 0-1 loss does."""
    tests = (each for each in trace.events(Applied) if each.op in ("eq", "ne"))
    sides = ([*filter(None, map(tracked, each.arguments.values()))] for each in tests)
    return any(len(pair) == 2 and any(each.op == "argmax" for each in pair) for pair in sides)


def rests_on_labels(trace: Trace, node: Node | None) -> bool:
    """Whether all that may give the node a graph are the entry's arguments that name labels."""
    loss = trace.entry.function
    if node is None or loss is None:
        return node is None
    if any(isinstance(each, Leaf) or each.call for each in ancestors([node])):
        return False
    predicted = trace.differentiated.predictions if trace.differentiated else {}
    required = (each.name for each in loss.parameters if each.default is None)
    others = (name for name in required if name != "self" and name not in predicted)
    return bool(predicted) and all(Hint.GIVEN in hints(name) for name in others)


def _is_under_no_grad(site: Site) -> bool:
    return any(map(_has_its_own_mode, site.stack()))


def _has_its_own_mode(site: Site) -> bool:
    """Whether a `with` around it, or a decorator of its function, sets the grad mode."""
    around = list(enclosing(site.node))
    modes = [node.manager for node in around if isinstance(node, ir.With)]
    modes += [each for node in around if isinstance(node, ir.Function) for each in node.decorators]
    return not _MODES.isdisjoint(map(identifier, walk(modes)))


def place_of_cut(cut: Cut) -> Site:
    """For `no_grad`, the call that stands under it, and not the layer deep within that call."""
    frames = cut.site.stack() if cut.how == "no_grad" else ()
    return next(filter(_has_its_own_mode, frames), cut.site)


def rests_on_patches(node: Node | None) -> bool:
    """Whether all that gives it a graph are leaves that only hide a cut."""
    behind = [each for each in ancestors([node]) if each.call or not each.parents]
    return bool(behind) and all(isinstance(each, Leaf) and is_a_patch(each) for each in behind)


def _is_of_weights(cut: Cut) -> bool:
    return isinstance(cut.source, Leaf) and cut.source.tensor.is_parameter


def is_a_number(trace: Trace, term: Term) -> bool:
    """A Python number has no site of its own, and so has that of the sum."""
    return any(each.site is term.site and each.op in _SUMS for each in trace.events(Applied))


def entries(trace: Trace, backward: Backward, how: str) -> Iterator[tuple[Cut, Tensor, Node]]:
    """Where the direct result of such a cut is an operand of the graph that a backward feeds."""
    if not any(cut.how == how for root in backward.roots for cut in root.cuts):
        return
    for applied in trace.events(Applied):
        if applied.node is None or applied.node not in backward.fed:
            continue
        for operand in applied.arguments.values():
            if isinstance(operand, Tensor) and operand.cuts and operand.cuts[-1].how == how:
                is_constant = operand.node is None or operand.node.blocks
                if is_constant and not _is_stopped(operand, operand.cuts[-1]):
                    yield operand.cuts[-1], operand, applied.node


def is_a_target_or_a_weight(
    trace: Trace, backward: Backward, cut: Cut, *, fixed: Sequence[Leaf]
) -> bool:
    """Whether the loss sets the cut value against one with a graph, and no network gets it.

    If that graph comes from `fixed` leaves, which nothing steps, a stopped target is the wrong one
    of a criterion's arguments. A factor, even a Python number, is still only a weight.
    """
    constants = {term.site for root in backward.roots for term in root.terms if term.node is None}
    live = {each for each in backward.fed - made_of_data(backward) if each.site not in constants}
    takers = [
        each.node
        for each in trace.events(Applied)
        if each.node and each.node in live
        for operand in each.arguments.values()
        if (isinstance(operand, Tensor) and operand.node is None and cut in operand.cuts)
        or (is_a_slip(cut) and isinstance(operand, Severed) and cut in operand.cuts)
    ]
    ops = {each.op for each in takers}.difference(_SUMS)
    if is_a_slip(cut) and not any(each.tensor.is_parameter for each in fixed):
        return False
    only_a_weight = fixed and (is_a_slip(cut) or cut.how in _DELIBERATE)
    if not ("mul" in ops if only_a_weight else ops):
        return False
    return not any(passes_a_network(backward, each) for each in takers)


def _is_stopped(tensor: Tensor | None, since: Cut) -> bool:
    """Whether the author has also detached it, and so knows that it is a constant."""
    while tensor is not None and tensor.site.clock > since.site.clock:
        if tensor.op in (*STOPS, "sign"):
            return True
        tensor = tensor.source
    return False


def passes_a_network(backward: Backward, entry: Node) -> bool:
    """Whether weights are applied to the node's value on its way to the loss."""
    onward = {entry}
    for node in sorted(backward.reached, key=lambda each: each.serial):
        if node is entry or not onward.isdisjoint(node.parents):
            onward.add(node)
            if node.call or any(
                isinstance(p, Leaf) and p.tensor.is_parameter for p in node.parents
            ):
                return True
    return False


def is_behind(node: Node, roots: Iterable[Node | None]) -> bool:
    return node in ancestors(roots, node.serial)
