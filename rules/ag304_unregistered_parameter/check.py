from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis import places
from autolint.analysis.formulas import tensors_given
from autolint.analysis.hidden_weights import is_a_comprehension, may_be_handed_over
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import quoted
from autolint.autograd.events import Backward, Contribution, Optimizer, Overlooked, Step
from autolint.autograd.graph import ASSUMED, CERTAIN, Leaf, Tensor
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq

from .containers import counterpart, items
from .errors import NO_PARAMETERS

_KEPT = "what is stored here keeps its initial weights"
_UNAPPLIED = "computes gradients for those weights, which no step applies"
_MADE = "one of the layers is made here"
_RANDOM = ("rand", "randn")
_GIVEN = ("tensor", "as_tensor", "from_numpy")
_BLANK = ("zeros", "ones", "empty", "full", "eye", "Tensor", "FloatTensor")
_MAKE_ONCE = "make it once, in `__init__`; a layer such as `nn.LazyLinear` finds its own size"


def check(trace: Trace) -> Iterator[Report]:
    if not trace.complete:
        return
    contributions = [c for each in trace.events(Backward) for c in each.contributions]
    trained = {leaf for optimizer in trace.events(Optimizer) for leaf in optimizer.leaves}
    trained |= {each.leaf for each in contributions if each.applied_by or each.read}
    fed = {c.leaf: c for c in reversed(contributions) if c.sure == CERTAIN}
    events = trace.events(Overlooked)
    for event in events:
        if trained.isdisjoint(event.leaves) and not _may_be_in_an_unseen_optimizer(trace, event):
            seen = next(filter(None, map(fed.get, event.leaves)), None)
            yield from _overlooked(trace, event, seen or _through_its_network(trace, event))
    known = trained.union(*(event.leaves for event in events))
    for leaf, contribution in fed.items():
        may_be_stepped = trace.unseen.may_yet(Effect.STEP, leaf)
        if leaf not in known and not may_be_stepped and contribution.backward:
            yield from _never_registered(trace, leaf, contribution.backward)


def _through_its_network(trace: Trace, event: Overlooked) -> Contribution | None:
    """A library's network is taken to use the layers that it is given."""
    weights = event.container.leaf if isinstance(event.container, Tensor) else None
    if weights is None or trace.unseen.may_have(Effect.STEP, weights, event.site.clock):
        return None
    later = (each for each in trace.events(Backward) if each.site.clock > event.site.clock)
    given = (each for backward in later for each in backward.contributions if each.leaf is weights)
    stepped = (each for each in given if each.sure >= ASSUMED and each.applied_by)
    return next((each for each in stepped if each.applied_by[0].optimizer is event.optimizer), None)


def _may_be_in_an_unseen_optimizer(trace: Trace, event: Overlooked) -> bool:
    """What a forward pass hands its weights to only computes with them. A lookup keeps nothing."""
    keepers = (each for leaf in event.leaves for each in trace.unseen.keepers(Effect.STEP, leaf))
    return not all(places.forward_calls(e.site) or places.is_lookup(e.site) for e in keepers)


def _trains(backward: Backward) -> bool:
    return any(each.applied_by for each in backward.contributions)


def _story(backward: Backward | None) -> list[tuple[Site, str]]:
    return [(backward.site, _UNAPPLIED)] if backward and not backward.implied else []


def _overlooked(trace: Trace, event: Overlooked, fed: Contribution | None) -> Iterator[Report]:
    name, backward = quoted(event.site.node), fed.backward if fed else None
    story, assumption, empty = _story(backward), "", None
    if event.why == "given container" and not (backward and _are_left_fresh(event, backward)):
        return
    if event.why in ("plain container", "given container"):
        # A list or a dict is a bug whether or not the rest of the model is seen to train.
        if empty := _left_empty(trace, event):
            story = [(empty, "the optimizer gets no parameters at all")]
        elif backward is None and not _is_meant_to_train(trace, event):
            return
        elif event.why == "given container":
            story.insert(0, (event.leaves[0].site, _MADE))
        elif backward is None or backward.implied:
            if may_be_handed_over(event.site, trace.machine.program):
                return
            story = _where_it_is_filled(event)
        assumption = "" if backward or empty else "these layers are meant to be trained"
        kind = counterpart(event.container)
        held = "layers" if kind.startswith("Module") else "weights"
        message = f"{name} is a plain container, so `parameters()` misses the {held} in it"
        advice = f"keep them in an `nn.{kind}`"
    elif backward is None or not _is_in_training(trace, event, backward):
        return
    elif isinstance(helper := event.container, Instance):
        if _is_fixed_on_purpose(event, helper):
            return
        message = f"{name} is no `nn.Module`, so `parameters()` misses the layers in it"
        advice = f"derive `{helper.cls.name}` from `nn.Module`"
    elif event.optimizer is not None:
        later = (each for each in trace.events(Optimizer) if each.site.clock > event.site.clock)
        if not all(each.complete for each in later):
            return  # That one may have the new weights.
        message = f"{name} is replaced after its optimizer was made, so it is never updated"
        advice = "make the optimizer after the last change to the model"
        kept = "the optimizer keeps the old layer's parameters"
        if event.why == "added":
            if any(each.tensor.storage.writes for each in event.leaves):
                return  # It is given fixed values, as a filter is.
            message = f"{name} is first made in a forward pass, after the optimizer was made"
            advice, kept = _MAKE_ONCE, "the optimizer gets only the parameters that exist by now"
        elif places.is_call(event.site):
            message = f"{name} replaces the parameters after their optimizer was made"
        if isinstance(event.container, Tensor):
            assumption = f"the library's network uses {name}"
        story.insert(0, (event.optimizer.site, kept))
    else:
        message, advice = (
            f"{name} is made anew in every forward pass, so it never learns",
            _MAKE_ONCE,
        )
    yield Report(
        event.site,
        message,
        advice,
        _KEPT,
        failure=empty,
        story=story,
        torch_error=NO_PARAMETERS if empty else "",
        assumption=assumption,
        evidence=(event,),
    )


def _is_in_training(trace: Trace, event: Overlooked, backward: Backward) -> bool:
    """A layer that each pass makes anew is a bug though no optimizer is in sight.

    One that is then given values only serves to compute with them.
    """
    is_random = event.why == "remade" and not any(e.tensor.storage.writes for e in event.leaves)
    is_assumed = is_random and backward.implied and trace.is_library_code
    return is_assumed or _trains(backward) or _steps_in_vain(trace, event, backward)


def _where_it_is_filled(event: Overlooked) -> list[tuple[Site, str]]:
    """A path on which it gets no such layer refutes nothing."""
    first = next(each.site for each in event.leaves if each.exists == CERTAIN)
    if not places.is_call(first):
        return [(first, "the layers are handed over here")]
    made = next((e for e in first.stack() if e.activation is event.site.activation), first)
    return [] if made.statement is event.site.statement else [(made, _MADE)]


def _are_left_fresh(event: Overlooked, backward: Backward) -> bool:
    """Layers that a module is handed may be another's, as a teacher's are, unless they are new."""
    is_live = all(leaf.tensor.node is leaf for leaf in event.leaves) and not _is_evaluated(event)
    return _trains(backward) and is_live and not (_is_list_of_one(event) or _is_loaded(event))


def _is_evaluated(event: Overlooked) -> bool:
    layers = (each for each in items(event.container) if isinstance(each, Instance))
    return any(each.attrs.get("training") is False for each in layers)


def _is_list_of_one(event: Overlooked) -> bool:
    held = event.container
    return isinstance(held, Seq) and held.exact and len(held.items) == 1


def _left_empty(trace: Trace, event: Overlooked) -> Site | None:
    later = (each for each in trace.events(Optimizer) if each.site.clock > event.site.clock)
    return next((each.site for each in later if each.is_empty), None)


def _is_meant_to_train(trace: Trace, event: Overlooked) -> bool:
    """With no backward in sight: unless they are frozen, loaded, in eval mode, or a list of one."""
    if trace.events(Optimizer) or any(not each.implied for each in trace.events(Backward)):
        return False
    if _is_list_of_one(event) and not is_a_comprehension(event.site):
        return False
    seen = [leaf for leaf in event.leaves if leaf.exists == CERTAIN]
    if isinstance(event.container, Map) and len(seen) == 1 and len(items(event.container)) > 3:
        return False  # A table of activations to choose from, of which `PReLU` has a weight.
    is_live = bool(seen) and all(leaf.tensor.node is leaf for leaf in seen)
    is_seen = not trace.left_out_nearby(event.site) & Effect.MANAGE
    return is_live and is_seen and not (_is_loaded(event) or _is_evaluated(event))


def _steps_in_vain(trace: Trace, event: Overlooked, backward: Backward) -> bool:
    """Whether the optimizer of the old weights takes the step after the new ones' backward."""
    later = (each for each in trace.events(Step) if each.site.clock > backward.site.clock)
    step = next(later, None)
    return step is not None and step.optimizer is event.optimizer is not None and not step.applied


def _is_loaded(event: Overlooked) -> bool:
    writes = (write for leaf in event.leaves for write in leaf.tensor.storage.writes)
    return any(write.op == "load_state_dict" for write in writes)


def _is_fixed_on_purpose(event: Overlooked, helper: Instance) -> bool:
    """A helper object may hold a network that is loaded or only evaluated, as for a loss."""
    modes = (each.attrs.get("training") for each in helper.attrs.values() if type(each) is Instance)
    return _is_loaded(event) or False in modes


def _never_registered(trace: Trace, leaf: Leaf, backward: Backward) -> Iterator[Report]:
    """Weights that feed the loss, and that no attribute holds as a layer or a parameter."""
    tensor, is_assumed = leaf.tensor, backward.implied and trace.is_library_code
    if not (is_assumed or _trains(backward)):
        return
    if tensor.is_parameter:
        if _is_a_constant(leaf):
            return
        if not tensor.storage.writes and (made := places.made_for_one_forward(leaf.site)):
            message = f"{quoted(made.node)} is made anew in every forward pass, so it never learns"
            yield Report(
                made, message, _MAKE_ONCE, "has new random weights", story=_story(backward)
            )
    elif _starts_as_a_weight(tensor) and not _takes_gradients(trace, leaf):
        if kept := next(filter(places.is_module_attribute, (b.site for b in leaf.bindings)), None):
            yield Report(
                kept,
                f"{quoted(kept.node)} is no `nn.Parameter`, so `parameters()` misses it",
                "wrap it in `nn.Parameter`",
                "requires grad, but keeps its initial value",
                story=_story(backward),
            )


def _is_a_constant(leaf: Leaf) -> bool:
    """Whether given numbers are wrapped: a kernel of several, or any that get no name."""
    if (wrapped := leaf.tensor.source) is None:
        return False
    origin = _origin(wrapped)
    is_a_kernel = origin.op in _GIVEN and not origin.scalar and origin.filled is None
    return is_a_kernel or (wrapped.op not in _RANDOM and not leaf.bindings)


def _origin(tensor: Tensor) -> Tensor:
    while tensor.source is not None:
        tensor = tensor.source
    return tensor


def _starts_as_a_weight(tensor: Tensor) -> bool:
    """A `Variable` of zeros is likelier a state, and `torch.tensor(0.0)` the start of a sum."""
    if tensor.op in ("mul", "div") and tensor.made_by:  # It is scaled, as by its fan-in.
        return any(each.op in (*_RANDOM, "ones") for each in tensors_given(tensor.made_by))
    if tensor.op == "tensor":
        return tensor.filled is None or bool(tensor.filled)
    if tensor.op != "Variable":
        return tensor.op in (*_RANDOM, *_BLANK)
    origin = _origin(tensor)
    return origin.op in (*_RANDOM, *_BLANK) and origin.op != "zeros"


def _takes_gradients(trace: Trace, leaf: Leaf) -> bool:
    """Whether the program may want its gradient for something else than an optimizer."""
    unseen = trace.left_out(leaf.site) & (Effect.GRADIENT | Effect.STEP)
    return bool(unseen) or any(not each.accumulates for each in trace.events(Backward))
