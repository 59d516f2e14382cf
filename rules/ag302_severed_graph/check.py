from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from autolint.analysis.branches import may_run_without
from autolint.analysis.cuts import (
    STOPS,
    is_a_patch,
    is_a_reference,
    is_a_round_trip,
    is_a_slip,
    is_a_target_or_a_weight,
    is_constant_on_purpose,
    is_one_of_two_forms,
    likeliest,
    place_of_cut,
)
from autolint.analysis.formulas import COMPARISONS
from autolint.analysis.gradient_cycle import (
    is_stepped_after,
    made_of_data,
    stepped_leaves,
    sure_leaves,
    written_backwards,
)
from autolint.analysis.guesses import is_in_a_guessed_mode
from autolint.analysis.networks import loaded_before
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import callee
from autolint.autograd.events import Backward, Optimizer, Step
from autolint.autograd.graph import (
    CERTAIN,
    LIKELY,
    MAYBE,
    Cut,
    Leaf,
    Node,
    Term,
    has_weights_behind,
    leaves_behind,
)
from autolint.diagnostics.torch_errors import NO_GRAPH
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect

from .library_code import criterion_without_a_graph, in_library_code
from .operands import constant_derivatives, is_unscored, unscored_draws
from .reach import (
    is_baseline,
    leaves_of,
    out_of_reach,
    sees_all_of,
    sees_everything,
    steps_after,
    trains,
)
from .reports import CUT_OFF, DEAD_TERM, STARVED, report_of
from .rewrapping import gathering, hands_on_without_a_graph, rewrapping

# New weights that feed only one of these are not meant to stay as they are.
_STEPWISE = ("argmax", "sign", "round", "an integer cast")


def check(trace: Trace) -> Iterator[Report]:
    # A cut that spoils several losses is reported for one on which torch raises.
    for backward in sorted(trace.events(Backward), key=lambda each: not each.rootless):
        if not backward.accumulates:
            yield from _nothing_to_differentiate(trace, backward)
        elif backward.implied and (assumed := trace.differentiated):
            yield from in_library_code(trace, backward, set(assumed.predictions.values()))
        elif not trace.entry.is_forward:
            yield from _in_training(trace, backward)
    if trace.complete:
        yield from _starved(trace)
        yield from criterion_without_a_graph(trace)


def acquit(trace: Trace) -> Iterator[Site]:
    """The program loads the weights that a method alone seems to leave untrained."""
    roots = (root for each in written_backwards(trace) for root in each.roots)
    stops = {cut.site.node: cut for root in roots for cut in root.cuts if cut.how in STOPS}
    return (cut.site for cut in stops.values() if _holds_loaded_weights(trace, cut))


def _in_training(trace: Trace, backward: Backward) -> Iterator[Report]:
    for root in backward.roots:
        if _may_be_inference(trace, root.cuts):
            continue
        if not root.cuts and (cut := gathering(trace, root)):
            yield report_of(cut, backward, "the loss trains nothing", backward.rootless)
            continue
        if backward.rootless and not root.cuts and _made_no_decision(trace):
            # An optimizer with no parameters has raised before this.
            if not any(each.is_empty for each in trace.events(Optimizer)):
                yield _never_had_a_graph(backward)
        if root.cuts and not trains(backward) and sees_everything(backward):
            if cut := _whole_loss_cut(trace, backward, root.cuts):
                yield report_of(cut, backward, "the loss trains nothing", backward.rootless)
                continue
        cut = None if backward.is_seeded else rewrapping(trace, backward, root)
        if cut and (backward.implied or steps_after(trace, backward)):
            yield replace(report_of(cut, backward, "the loss trains nothing", False), sure=CERTAIN)
        for term in root.terms:
            if not is_constant_on_purpose(trace, term, root.terms):
                if cut := _dead_term(trace, backward, term):
                    yield report_of(cut, backward, DEAD_TERM, False, term)
    if cut := _unscored_draw(trace, backward) or _constant_derivative(trace, backward):
        yield report_of(cut, backward, CUT_OFF, False)


def _may_be_inference(trace: Trace, cuts: Iterable[Cut]) -> bool:
    """Whether a guess may have sent a network down its path for inference."""
    switched_off = (place_of_cut(each) for each in cuts if each.how == "no_grad")
    return any(is_in_a_guessed_mode(trace, each) for each in switched_off)


def _nothing_to_differentiate(trace: Trace, backward: Backward) -> Iterator[Report]:
    cuts = [cut for root in backward.roots for cut in root.cuts]
    if backward.implied:  # A transform gives its inputs a graph, whatever they had before.
        call = backward.site.node
        cuts = [cut for cut in cuts if any(each.node is call for each in cut.site.stack())]
    if (cut := likeliest(cuts)) and backward.rootless:
        report = report_of(cut, backward, f"{callee(backward.site)} finds no graph", True)
        yield replace(report, sure=CERTAIN) if cut.how == "detach" else report


def _made_no_decision(trace: Trace) -> bool:
    """With any decision on the path, it is likelier that the execution missed a term."""
    return trace.entry.function is None and not trace.path_condition.decisions


def _whole_loss_cut(trace: Trace, backward: Backward, cuts: tuple[Cut, ...]) -> Cut | None:
    """A cut is the cause only if, without it, what the next step trains would get a gradient."""
    if any(_drops_some_items(trace, each, backward) for each in cuts):
        return None
    fed = (each for each in backward.contributions if each.leaf in backward.fed)
    if any(each.used and each.sure >= LIKELY for each in fed):
        return None
    steps = steps_after(trace, backward)
    stepped = leaves_of(steps)
    if backward.rootless:
        if _has_worked_despite(trace, backward, cuts):
            return None
        if not stepped or any(each.optimizer and not each.optimizer.complete for each in steps):
            return likeliest(cuts)
    elif steps and not stepped and any(map(is_a_patch, leaves_behind(*backward.root_nodes))):
        return likeliest(cut for cut in cuts if has_weights_behind(cut.source))
    return likeliest(cut for cut in cuts if not stepped.isdisjoint(leaves_behind(cut.source)))


def _drops_some_items(trace: Trace, cut: Cut, backward: Backward) -> bool:
    """Whether a test of each item leads to the stop, so that only a guess has stopped them all."""
    if cut.how not in STOPS or cut.site.iteration is None:
        return False
    return may_run_without(trace, backward.site, cut.site, cut.site.iteration.loop)


def _has_worked_despite(trace: Trace, backward: Backward, cuts: tuple[Cut, ...]) -> bool:
    """Whether the same backward had a graph in another iteration, with the same cuts."""
    places = {cut.site.node for cut in cuts}
    return any(
        places <= {cut.site.node for root in each.roots for cut in root.cuts}
        for each in trace.events(Backward)
        if not each.rootless and each.site.same_place(backward.site)
    )


def _unscored_draw(trace: Trace, backward: Backward) -> Cut | None:
    """One whose loss trains its distribution too."""
    for cut in unscored_draws(trace, backward):
        trained = backward.fed & leaves_of(steps_after(trace, backward))
        is_fresh = cut.site.iteration is backward.site.iteration
        if is_fresh and trained.issuperset(leaves_behind(cut.source)):
            return cut
    return None


def _constant_derivative(trace: Trace, backward: Backward) -> Cut | None:
    """One by the input, of a network that this loss trains."""
    for cut, gradient in constant_derivatives(trace, backward):
        stepped = leaves_of(steps_after(trace, backward))
        by_input = gradient.from_grads and stepped.isdisjoint(gradient.from_grads)
        if by_input and not stepped.isdisjoint(leaves_behind(cut.source)):
            return cut
    return None


def _never_had_a_graph(backward: Backward) -> Report:
    return Report(
        backward.site,
        "nothing that this loss is computed from requires grad",
        "make what should be trained require grad before the forward pass",
        label="has nothing to compute a gradient for",
        torch_error=NO_GRAPH,
    )


def _dead_term(trace: Trace, backward: Backward, term: Term) -> Cut | None:
    """The cut that keeps a summand from every parameter that this loss is meant to train."""
    # A framework that makes the backward takes the step too.
    is_applied = backward.implied or any(each.applied_by for each in backward.contributions)
    if not term.cuts or not is_applied:
        return None
    steps = steps_after(trace, backward)
    stepped = leaves_of(steps)
    if not stepped:  # An opaque optimizer is taken to train what the rest of the loss reaches.
        stepped = set(sure_leaves(backward))
    behind = [] if term.node is None else leaves_behind(term.node)
    if term.node is not None and not term.node.blocks and not _is_data(backward, term.node):
        if not behind or not stepped.isdisjoint(behind) or not sees_all_of(backward, term.node):
            return None
        same = (each for each in term.node.walked_by if each.root_nodes == backward.root_nodes)
        if any(given.used for each in same for given in each.contributions if given.leaf in behind):
            return None
    fixed = behind if stepped_leaves(trace).isdisjoint(behind) else []
    cuts = [
        cut
        for cut in term.cuts
        if cut.how != "sample" and _may_train(cut, stepped)
        if not is_a_reference(cut, backward) and not _has_had_its_own_backward(cut)
        if not _is_remembered(trace, cut, backward)
        if not (fixed and _is_for_a_critic(trace, cut, backward))
    ]
    meant = [each for each in cuts if is_a_target_or_a_weight(trace, backward, each, fixed=fixed)]
    # A term that counts the entries of a mask would be a constant without the earlier cuts too.
    since = max((cut.site.clock for cut in meant if cut.how in COMPARISONS), default=0)
    return likeliest(cut for cut in cuts if cut not in meant and cut.site.clock > since)


def _is_for_a_critic(trace: Trace, cut: Cut, backward: Backward) -> bool:
    """Whether all of this loss leaves the weights behind the cut alone, and another trains them."""
    behind = set(leaves_behind(cut.source))
    if is_a_slip(cut) or not backward.fed.isdisjoint(behind):
        return False
    return any(not each.fed.isdisjoint(behind) for each in written_backwards(trace))


def _may_train(cut: Cut, stepped: set[Leaf]) -> bool:
    """Whether it comes from those weights, or is the number of a loss that opaque code gives."""
    if leaves := leaves_behind(cut.source):
        return not stepped.isdisjoint(leaves)
    return is_a_slip(cut) and any(each.call for each in cut.source.parents)


def _has_had_its_own_backward(cut: Cut) -> bool:
    """Such a loss has done its work, and is added only to be shown."""
    earlier = (each for each in cut.source.walked_by if each.site.clock < cut.site.clock)
    return any(each.accumulates and cut.source in each.root_nodes for each in earlier)


def _is_remembered(trace: Trace, cut: Cut, backward: Backward) -> bool:
    """Whether an earlier iteration has kept it across a step, for which the stop is needed."""
    if cut.how not in STOPS or backward.site.loop_since(cut.site) is None:
        return False
    return any(cut.site.clock < e.site.clock < backward.site.clock for e in trace.events(Step))


def _is_data(backward: Backward, node: Node) -> bool:
    return node.exists == MAYBE and node in made_of_data(backward)


def _starved(trace: Trace) -> Iterator[Report]:
    """Parameters that are handed to an optimizer, feed the loss, and never get a gradient."""
    backwards = written_backwards(trace)
    if not backwards:
        return
    fed = {node for each in trace.events(Backward) for node in each.fed}
    hungry = {leaf for leaf in stepped_leaves(trace) - fed if leaf.tensor.node is leaf}
    hungry -= {leaf for leaf in hungry if _may_train_unseen(trace, leaf)}
    groups = (group for optimizer in trace.events(Optimizer) for group in optimizer.groups)
    # A part of a module may be left out on purpose, but hardly by way of a Python number.
    whole = hungry & {leaf for group in groups if fed.isdisjoint(group) for leaf in group}
    is_seen = bool(hungry) and all(map(sees_everything, backwards))
    if hungry and not is_seen:
        hungry = out_of_reach(trace, backwards, hungry)
    for backward in backwards if hungry else ():
        cuts = (cut for root in backward.roots for cut in root.cuts if is_seen or is_a_slip(cut))
        waiting = (e for e in trace.events(Optimizer) if is_stepped_after(trace, backward, e))
        due = hungry & {leaf for optimizer in waiting for leaf in optimizer.leaves}
        starving = (
            cut
            for cut in cuts
            if not _may_be_inference(trace, [cut]) and not _drops_some_items(trace, cut, backward)
            if not is_one_of_two_forms(cut)
            if (behind := due.intersection(leaves_behind(cut.source)))
            if (behind & whole and not _holds_loaded_weights(trace, cut))
            or is_a_slip(cut)
            or is_a_round_trip(trace, cut)
            or is_unscored(trace, cut)
            or hands_on_without_a_graph(cut, behind)
            or (_is_stepwise(cut, behind) and not any(map(_is_set_by_hand, behind)))
        )
        if cut := likeliest(each for each in starving if not is_baseline(trace, each)):
            report = report_of(cut, backward, STARVED, False)
            if cut.how in STOPS and trace.entry.function:
                report = replace(report, assumption="no caller loads trained weights into them")
            yield report
            return


def _is_stepwise(cut: Cut, weights: set[Leaf]) -> bool:
    """A network behind a comparison may give a fixed mask, but a threshold is there to learn."""
    is_a_threshold = cut.how in COMPARISONS and weights <= {cut.source, *cut.source.parents}
    return is_a_threshold or cut.how in _STEPWISE


def _holds_loaded_weights(trace: Trace, cut: Cut) -> bool:
    """A network that was trained before may be held fixed, whatever optimizer has it."""
    if cut.how not in STOPS or not (loaded := loaded_before(trace, cut.site.clock)):
        return False
    weights = [each for each in leaves_behind(cut.source) if each.tensor.is_parameter]
    return bool(weights) and loaded.issuperset(weights)


def _is_set_by_hand(weights: Leaf) -> bool:
    return not all(each.is_step for each in weights.tensor.storage.writes)


def _may_train_unseen(trace: Trace, leaf: Leaf) -> bool:
    return all(trace.unseen.may_yet(effect, leaf) for effect in (Effect.BACKWARD, Effect.STEP))
