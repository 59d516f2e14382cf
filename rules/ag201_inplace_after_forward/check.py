from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis import places
from autolint.analysis.acquittals import trains_in_plain_sight
from autolint.analysis.branches import is_an_opt_in_write, is_in_another_mode
from autolint.analysis.cuts import is_of_a_named_loss
from autolint.analysis.failures import Failure, failures
from autolint.analysis.guesses import is_picked_by_unknown_items, is_under_a_guess
from autolint.analysis.networks import (
    decodes_detections,
    normalises_data,
    prepares_data,
    weights_of,
)
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import aliasing, quoted, written
from autolint.autograd.events import Backward
from autolint.autograd.graph import (
    LIKELY,
    Node,
    Tensor,
    Write,
    ancestors,
    has_weights_behind,
)
from autolint.diagnostics.torch_errors import MODIFIED
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect

_COMBINING = ("add", "sub", "mul", "div")


def check(trace: Trace) -> Iterator[Report]:
    written_to: set[object] = set()
    for failure in sorted(failures(trace, "write"), key=_clock_of_write):
        error, backward = failure.error, failure.backward
        write, saved = error.write, error.saved
        if write is None or saved is None:
            continue
        if _is_up_to_the_caller(trace, backward, write):
            continue
        if _has_saved_a_copy(error.node, write):
            continue
        if backward.implied and _is_for_inference(trace, write):
            continue
        if error.node.call and write.op.startswith(("bitwise_", "logical_")):
            continue  # It is a mask, which opaque code is likely to invert or cast before use.
        if error.node.call and _is_the_loss(write.tensor, backward):
            continue  # Opaque code that is handed the loss only looks at it, or adds to it.
        if backward.implied and (write.site.activation, write.tensor.storage) in written_to:
            continue  # One assumption about one tensor gives one finding.
        written_to.add((write.site.activation, write.tensor.storage))
        cause, story = write.site, []
        if write.layer is not None:
            cause = write.layer
            story = [(write.site, f"the in-place `{write.op}` runs later, in this call")]
            what = f"{quoted(cause.node)} overwrites a tensor that backward still needs"
            advice = "give the layer `inplace=False`"
        else:
            name = quoted(written(cause.node))
            what = f"{name} is changed in place, but backward still needs its old value"
            advice = (
                f"either compute a new tensor, as `x = x + y` does, or change a clone of {name}"
            )
            if places.writes_items(cause):
                advice = f"either write to a clone of {name}, or clone what is read from it"
        operand = "its result" if saved.is_output else "its input"
        saving = (error.node.site, f"`{error.node.op}` saves {operand} for the backward pass")
        if not backward.implied:
            story.append((backward.site, "needs the saved value, and finds it changed"))
        yield Report(
            cause,
            what,
            advice,
            label="overwrites the saved value",
            failure=backward.site,
            story=[saving, *story],
            told=[*_sharing(trace, saved.tensor, write), saving, *story],
            torch_error=MODIFIED,
            sure=error.sure,
            assumption=failure.assumption,
            evidence=(failure,),
            strict=prepares_data(trace, error.node)
            or _counts_data(trace, write, error.node)
            or _samples_in_turn(trace, write, error.node)
            or _is_in_place_by_choice(trace, write),
        )


def _is_in_place_by_choice(trace: Trace, write: Write) -> bool:
    """A helper that calls a method such as `div_` on what it is given expects plain data.

    Beside a layer's `forward`, any such call is the mark of a method for inference.
    """
    entry = trace.entry
    if not trace.is_library_code or entry.is_forward or not places.is_call(write.site):
        return False
    if not entry.is_for_training:
        return write.tensor.op == "input"
    return write.layer is None and not is_of_a_named_loss(trace)


def _samples_in_turn(trace: Trace, write: Write, saver: Node) -> bool:
    """Whether a method beside the `forward` fills a layer's input item by item, from its output.

    So does the slow direction of an autoregressive flow, which is run only to draw samples.
    """
    if not trace.is_library_code or trace.entry.is_forward or is_of_a_named_loss(trace):
        return False
    is_in_a_loop = write.site.iteration is not None and not write.site.iteration.loop.repeats
    return is_in_a_loop and has_weights_behind(saver) and places.writes_items(write.site)


def _counts_data(trace: Trace, write: Write, saver: Node) -> bool:
    """Whether it updates the state of a running normaliser."""
    assumed = trace.differentiated
    is_state = assumed is not None and write.tensor.site.clock < assumed.site.clock
    return is_state and normalises_data(trace, write.site, [saver])


def acquit(trace: Trace) -> Iterator[Site]:
    """The program trains a network, whose `forward` writes only to what it makes of the data."""
    if trace.is_library_code or not trains_in_plain_sight(trace):
        return
    writes = [each for each in trace.tape.nodes if each.op == "setitem" or each.op.endswith("_")]
    on_data = [e.site for e in writes if places.is_in_forward(e.site) and _is_made_of_data(e)]
    if on_data:
        on_graphs = {each.site.statement for each in writes if not _is_made_of_data(each)}
        harmless = (site for site in on_data if site.statement not in on_graphs)
        yield from (site for site in harmless if weights_of(site.activation.receiver))


def _is_made_of_data(node: Node) -> bool:
    return node.exists < LIKELY and not any(each.call for each in ancestors([node]))


def _clock_of_write(failure: Failure) -> int:
    return failure.error.write.site.clock if failure.error.write else 0


def _has_saved_a_copy(saver: Node, write: Write) -> bool:
    """An opaque value is one and the same here after `.cuda()`, but a batch is really copied."""
    moves = {each.node for each in saver.site.stack() if places.copies_to_a_gpu(each)}
    is_opaque = (write.tensor.base or write.tensor).op in ("input", "part")
    return is_opaque and not moves.issubset(each.node for each in write.site.stack())


def _is_the_loss(tensor: Tensor, backward: Backward) -> bool:
    """Whether the backward starts from the tensor, but for sums and scaling."""
    waiting, seen = list(backward.root_nodes), set()
    while waiting:
        if (node := waiting.pop()) is tensor.node:
            return not backward.implied
        if node not in seen and node.op.rstrip("_") in _COMBINING:
            seen.add(node)
            waiting += node.parents
    return False


def _sharing(trace: Trace, saved: Tensor, write: Write) -> Iterator[tuple[Site, str]]:
    """Why the write reaches the saved tensor, if that goes by another name."""
    older, alias = sorted((saved, write.tensor), key=lambda tensor: tensor.site.clock)
    other = "overwritten" if alias is saved else "saved"
    # Of a chain of views, the first is where the sharing starts.
    while (source := alias.source) and source.storage is saved.storage:
        if source.site.clock <= older.site.clock:
            break
        alias = source
    if alias is not older and alias.site.statement is not write.site.statement:
        yield alias.site, f"makes no copy: it shares memory with the tensor that is {other}"
        return
    name = quoted(written(write.site.node))
    bindings = (each for node in trace.tape.nodes for each in node.bindings)
    for site in (each.site for each in bindings if each.whole is saved):
        if site.activation is write.site.activation and site.clock < write.site.clock:
            if (names := aliasing(site)) and name in names:
                yield site, f"makes no copy: {' and '.join(names)} are now one tensor"
                return


def _is_up_to_the_caller(trace: Trace, backward: Backward, write: Write) -> bool:
    """Whether only arguments that no call in sight passes lead to the write."""
    if is_an_opt_in_write(write.site):
        return backward.implied or is_under_a_guess(trace, write.site)
    is_guessed = write.layer is not None and is_picked_by_unknown_items(trace, write.layer)
    return trace.is_library_code and (is_guessed or is_in_another_mode(write.site))


def _is_for_inference(trace: Trace, write: Write) -> bool:
    return decodes_detections(trace, write.site) or _updates_a_cache(trace, write)


def _updates_a_cache(trace: Trace, write: Write) -> bool:
    """A `forward` that copies into a tensor of its caller's is decoding, and not being trained."""
    origin: Tensor | None = write.tensor
    while origin and origin.op not in ("input", "part", "call"):
        if trace.unseen.may_yet(Effect.STEP, origin):
            break
        origin = origin.base or origin.twin
    return write.op == "copy_" and origin is not None
