from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis import places
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import is_row, name_of, owner, quoted
from autolint.autograd.events import Backward, LeafReplaced, NonLeafUse
from autolint.autograd.graph import CERTAIN, Leaf
from autolint.diagnostics.torch_errors import FLAG_OF_NON_LEAF, NO_GRAPH, NON_LEAF

_EFFECTS = {
    "optimised": "an optimizer cannot update it",
    "grad read": "its `.grad` is None",
    "kept as parameter": "`parameters()` misses it",
}
_ON_A_GPU = {"optimised": "it runs on a GPU", "kept as parameter": "the module is built for a GPU"}
_USES = {"optimised": "the optimizer gets it here", "grad read": "its `.grad` is read here"}


def check(trace: Trace) -> Iterator[Report]:
    replaced = trace.events(LeafReplaced)
    for use in trace.events(NonLeafUse):
        if use.use == "grad read" and places.may_be_none(use.site):
            continue
        if use.use == "flag set":
            yield _flag_set(use)
            continue
        update = next((each for each in replaced if each.tensor is use.tensor), None)
        bound = use.node.bindings[0].site if use.node.bindings else use.node.site
        cause = update.site if update else use.node.site
        if use.use == "grad read" and not update:
            cause = use.site
        message, label, advice = _explained(use, update)
        is_moved = isinstance(use.node, Leaf)
        story = [(use.site, _USES[use.use])] if use.use in _USES else []
        if cause is use.site:
            story = [(bound, "it is computed here")]
        elif is_moved and (move := use.tensor.moved) and move.site.statement is not cause.statement:
            story.insert(0, (move.site, "gives the copy, which is no leaf"))
        yield Report(
            cause,
            message,
            advice,
            label=label,
            failure=use.site,
            story=story,
            torch_error=NON_LEAF if use.use == "optimised" else "",
            sure=use.sure,
            assumption=_ON_A_GPU[use.use] if is_moved else "",
            evidence=(use, update),
        )
    for update in replaced:
        if (
            update.tensor.node is None
            and update.leaf.exists == CERTAIN
            and update.tensor.leaf is None
        ):
            later = (each for each in trace.events(Backward) if each.site.clock > update.site.clock)
            if backward := next((each for each in later if each.rootless), None):
                yield Report(
                    update.site,
                    f"{quoted(update.site.node)} is replaced, and no longer requires grad",
                    "update it in place, with `-=`",
                    label="under `no_grad`, the result is a plain tensor",
                    failure=backward.site,
                    story=[(backward.site, "the next loss has no graph")],
                    torch_error=NO_GRAPH,
                    evidence=(update,),
                )


def _flag_set(use: NonLeafUse) -> Report:
    bound = use.node.bindings[-1].site if use.node.bindings else use.node.site
    name = quoted(tensor) if (tensor := owner(use.site.node)) else name_of(use.node)
    return Report(
        use.site,
        f"{name} is computed from another tensor, so its `requires_grad` cannot be set",
        "either start afresh from its `.detach()`, or leave the flag, which is already on",
        label="torch allows this only on a tensor with no history",
        story=[(bound, "it is computed here")],
        torch_error=FLAG_OF_NON_LEAF,
    )


def _explained(use: NonLeafUse, update: LeafReplaced | None) -> tuple[str, str, str]:
    """The message, the label and the advice."""
    name, effect, read = name_of(use.node), _EFFECTS[use.use], use.site.node
    label = "makes a new tensor, which collects no gradient"
    if update:
        message = f"{quoted(update.site.node)} is replaced by a computed tensor, so {effect}"
        return message, label, "update it in place, with `-=` under `with torch.no_grad():`"
    if use.use == "optimised" and is_row(use.tensor):
        return (
            "the optimizer gets the rows of a tensor, and cannot update those",
            "iterates over a tensor, which yields its rows",
            "hand over each tensor whole, in a list such as `[tensor]`, and do not unpack it",
        )
    if isinstance(use.node, Leaf) and not use.tensor.is_parameter:
        return (
            f"{name} is a copy of the tensor on another device, so {effect}",
            "is moved after it is made to require grad",
            "move the tensor first, and call `.requires_grad_()` on the result",
        )
    if isinstance(use.node, Leaf):
        return (
            f"{name} is a copy of the parameter on another device, so {effect}",
            "is moved after it is wrapped, which gives a plain tensor",
            "move the tensor first, and wrap the result in `nn.Parameter`",
        )
    advice = "move or scale the tensor first, and call `.requires_grad_()` on the result"
    if use.use == "kept as parameter":
        advice = "move or scale the tensor first, and wrap the result in `nn.Parameter`"
    elif use.use == "grad read":
        name = quoted(tensor) if (tensor := owner(read)) else name
        label = "backward() keeps no gradient for a computed tensor"
        advice = (
            "before the backward, either call `.retain_grad()` on it, "
            "or start afresh from its `.detach().requires_grad_()`"
        )
    return f"{name} is computed from another tensor, so {effect}", label, advice
