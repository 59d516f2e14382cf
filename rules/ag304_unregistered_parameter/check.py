from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import quoted
from autolint.autograd.events import Backward, Optimizer, Overlooked
from autolint.autograd.graph import CERTAIN
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance


def check(trace: Trace) -> Iterator[Report]:
    events = trace.events(Overlooked) if trace.complete else []
    if not events:
        return
    owned = {leaf for optimizer in trace.events(Optimizer) for leaf in optimizer.leaves}
    contributions = [c for each in trace.events(Backward) for c in each.contributions]
    used = {each.leaf for each in contributions if each.applied_by or each.read}
    for event in events:
        leaves = set(event.leaves)
        if not (leaves.isdisjoint(owned) and leaves.isdisjoint(used)) or any(
            trace.unseen.may_yet(Effect.STEP, leaf) for leaf in leaves
        ):
            continue
        fed = next((c for c in contributions if c.leaf in leaves and c.sure == CERTAIN), None)
        if fed is None or fed.backward is None:
            continue
        name = quoted(event.site.node)
        story = []
        # Only a list or a dict is a bug whether or not the rest of the model is seen to train.
        trains = any(each.applied_by for each in fed.backward.contributions)
        if event.why != "plain container" and not trains:
            continue
        if event.why == "remade":
            message = f"{name} is made anew in every forward pass, so it never learns"
            advice = (
                "make it once, in `__init__`; a layer such as `nn.LazyLinear` finds its own size"
            )
        elif isinstance(helper := event.container, Instance):
            if _is_fixed_on_purpose(event, helper):
                continue
            message = f"{name} is no `nn.Module`, so `parameters()` misses the layers in it"
            advice = f"derive `{helper.cls.name}` from `nn.Module`"
        elif event.optimizer is not None:
            message = f"{name} is replaced after its optimizer was made, so it is never updated"
            advice = "make the optimizer after the last change to the model"
            story = [(event.optimizer.site, "the optimizer keeps the old layer's parameters")]
        else:
            kind = "ModuleDict" if isinstance(event.container, Map) else "ModuleList"
            message = f"{name} is a plain container, so `parameters()` misses the layers in it"
            advice = f"keep them in an `nn.{kind}`"
        if not fed.backward.implied:
            story.append(
                (fed.backward.site, "computes gradients for those weights, which no step applies")
            )
        yield Report(
            event.site,
            message,
            advice,
            "what is stored here keeps its initial weights",
            story=story,
            evidence=(event,),
        )


def _is_fixed_on_purpose(event: Overlooked, helper: Instance) -> bool:
    """A helper object may hold a network that is loaded or only evaluated, as for a loss."""
    writes = (write for leaf in event.leaves for write in leaf.tensor.storage.writes)
    modes = (each.attrs.get("training") for each in helper.attrs.values() if type(each) is Instance)
    return any(write.op == "load_state_dict" for write in writes) or False in modes
