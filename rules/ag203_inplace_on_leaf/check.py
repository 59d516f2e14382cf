from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.branches import is_an_opt_in_write
from autolint.analysis.networks import is_of_unknown_origin
from autolint.analysis.places import forward_calls
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import quoted, written, written_part
from autolint.autograd.events import Backward, ForbiddenWrite, Optimizer
from autolint.autograd.graph import Leaf
from autolint.diagnostics.torch_errors import LEAF_WRITE


def check(trace: Trace) -> Iterator[Report]:
    for write in trace.events(ForbiddenWrite):
        leaf = (write.tensor.base or write.tensor).leaf
        if write.target == "split" or leaf is None:
            continue
        if trace.is_library_code and is_an_opt_in_write(write.site):
            continue
        if _may_be_frozen(trace, leaf):
            continue
        node = write.site.node
        is_parameter = leaf.tensor.is_parameter
        kind = "a parameter" if is_parameter else "a tensor that collects gradients"
        if write.tensor.leaf:
            what = f"{quoted(written(node))} is {kind}"
        else:
            what = f"{quoted(written_part(node))} shares memory with {kind}"
        label = "autograd is recording here, and forbids this change"
        advice = "either do it under `with torch.no_grad():`, or compute a new tensor to train on"
        if write.op[0].isupper():  # The op of a layer bears the name of its class.
            label = f"this `{write.op}` has `inplace` turned on, so it overwrites its input"
            advice = "either give the layer `inplace=False`, or hand it a clone"
        made = "the parameter is made here" if is_parameter else "it is set to require grad here"
        yield Report(
            write.site,
            f"{what}, and is changed in place outside `torch.no_grad()`",
            advice,
            label=label,
            story=[(leaf.site, made)],
            torch_error=LEAF_WRITE if write.target == "leaf" else f"a view of {LEAF_WRITE}",
            sure=write.sure,
            evidence=(write,),
            # A pass that the caller must ask for, as to calibrate, is likely run under `no_grad`.
            strict=trace.is_library_code and _is_in_a_chosen_mode(trace, write),
        )


def _is_in_a_chosen_mode(trace: Trace, write: ForbiddenWrite) -> bool:
    return trace.path_condition.leaves_default_mode and bool(forward_calls(write.site))


def _may_be_frozen(trace: Trace, leaf: Leaf) -> bool:
    """A network that comes from a file, as a moving average does, keeps its flags."""
    trains = bool(trace.events(Backward)) or bool(trace.events(Optimizer))
    return is_of_unknown_origin(leaf) and not trains
