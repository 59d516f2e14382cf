"""What to say of a cut: what it does, and the repair."""

from __future__ import annotations

from autolint.analysis.cuts import is_a_slip, place_of_cut
from autolint.analysis.formulas import COMPARISONS
from autolint.analysis.rule import Report
from autolint.analysis.wording import callee, detaches_an_argument, quoted
from autolint.autograd.events import Backward
from autolint.autograd.graph import NEW_DATA, Cut, Term
from autolint.diagnostics.torch_errors import NO_GRAPH

CUT_OFF = "what is computed from it trains nothing behind it"
DEAD_TERM = "a term of the loss trains nothing"
STARVED = "some of the optimizer's parameters never get one"
STARVED_MODULE = "some of the module's parameters never get one"
_TO_PYTHON = ("item", "float", "int", "tolist", "numpy", "math")
_ADVICE = {
    "torch.tensor": "use the tensor itself, or join several with `torch.stack`",
    "no_grad": "compute this part outside `no_grad`",
    "autograd.grad": "pass `create_graph=True`",
    "detach": "leave the graph attached for this loss",
    "sample": "draw with `rsample()`, or train on the sample's `log_prob`",
    "state_dict": "use `named_parameters()`, whose tensors keep their graphs",
    "data": "use the tensor itself, not its `.data`",
    "Variable": "use the tensor itself, without wrapping it again",
    "Parameter": "use the tensor itself, without wrapping it again",
    NEW_DATA: "give the computed weights to the layer's function, such as `F.linear`",
    "all_gather": "put this process's own tensor back into the list, at its rank",
    "normal": "draw it as `mean + std * torch.randn_like(std)`",
    "checkpoint": "pass `use_reentrant=False`",
    "argmax": "give the loss the scores themselves, and keep `argmax` for the metrics",
}


def _explained(cut: Cut) -> tuple[str, str]:
    """What the cut does, and the repair."""
    how = cut.how
    label = f"{f'`{how}`' if ' ' not in how else how} passes no gradient back"
    advice = "either give the loss the value from before this operation, or use a smooth one"
    if how == "no_grad":
        label = "runs with gradients turned off, as under `torch.no_grad()`"
    elif how == "checkpoint":
        label = "a reentrant checkpoint records no graph unless one of its inputs requires grad"
    elif how == "torch.tensor":
        label = f"{callee(cut.site)} copies the numbers, and leaves their graph behind"
    elif how in COMPARISONS:
        label = "a comparison passes no gradient back"
        advice = "use a smooth function such as `sigmoid` in the loss, and compare only for metrics"
    elif how.partition(".")[0] in _TO_PYTHON:
        advice = "keep the value a tensor, and compute the loss with torch's own functions"
    advice = _ADVICE.get(how, advice)
    if how == "detach" and detaches_an_argument(cut.site):
        advice = f"either check the order of the arguments in the call, or {advice}"
    return label, advice


def report_of(
    cut: Cut, backward: Backward, effect: str, raises: bool, term: Term | None = None
) -> Report:
    label, advice = _explained(cut)
    place = place_of_cut(cut)
    story = [] if place is cut.site else [(cut.site, "so this records no graph")]
    story += [(term.site, "so this term is a constant")] if term else []
    if not backward.implied:
        story.append((backward.site, "its gradient goes back no further than that"))
    return Report(
        place,
        f"{quoted(place.node)} stops the gradient, so {effect}",
        advice,
        label=label,
        failure=backward.site,
        # A path on which the value is a constant anyway does not excuse a slip.
        story=[(cut.source.site, "is computed"), *story] if term and is_a_slip(cut) else story,
        told=story,
        torch_error=NO_GRAPH if raises else "",
        sure=cut.source.exists,
        evidence=(cut, backward),
    )
