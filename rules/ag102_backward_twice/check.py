from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis import places
from autolint.analysis.cuts import is_behind
from autolint.analysis.failures import failures
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import callee, name_of, name_of_function
from autolint.autograd.graph import ASSUMED
from autolint.diagnostics.torch_errors import FREED
from autolint.interpreter.context import Site


def check(trace: Trace) -> Iterator[Report]:
    for failure in failures(trace, "twice"):
        second, first, node = failure.backward, failure.error.freed_by, failure.error.node
        if first is None or (second.implied and first.implied and not second.site.iteration):
            continue
        shared = [each for each in second.reached if each in first.reached and each.bindings]
        named = next((each for each in shared if is_behind(node, [each])), node)
        name = name_of(named)
        built = named.bindings[0].site if named.bindings else named.site
        repeats = first.site.same_place(second.site)
        if repeats and failure.error.sure < ASSUMED:
            continue  # One of an unknown module's results may well be a constant.
        earlier = next(each for each in node.walked_by if each.site.same_place(second.site))
        message = f"{callee(second.site)} needs the graph of {name}, which is already freed"
        origin = "both calls go back through this graph"
        own = (each for each in second.reached if each.parents and each not in earlier.reached)
        if second.accumulates and any(each.site.clock < earlier.site.clock for each in own):
            advice = "add up the losses for one backward"
            origin = "each of the losses goes back through this graph"
        elif earlier is not second:
            each, where = _repetition(earlier.site, second.site)
            message = f"the graph of {name} is built once, but every {each} needs it"
            advice = f"either compute {name} inside {where}, or detach it if it must not train"
            origin = "built once, here"
        elif not first.accumulates:
            advice = f"pass `retain_graph=True` to the earlier {callee(first.site)}"
        elif not second.accumulates:
            advice = f"call {callee(second.site)} before the backward, with `retain_graph=True`"
        elif first.root_nodes == second.root_nodes:
            message = f"{callee(second.site)} runs a second time on the same loss"
            advice = "remove one call; if both are meant, the first needs `retain_graph=True`"
            origin = "the loss is computed once"
        else:
            advice = (
                "either add up the two losses for one backward, "
                f"or detach {name} in the loss that must not train it"
            )
        story = [(built, origin), *([] if repeats else [(first.site, "this call frees the graph")])]
        yield Report(
            built if second.implied else second.site,
            message,
            advice,
            label="needs a graph that an earlier backward has freed",
            failure=second.site,
            story=story,
            torch_error=FREED,
            sure=failure.error.sure,
            evidence=(failure,),
        )


def _repetition(earlier: Site, later: Site) -> tuple[str, str]:
    """What runs the same backward again, and the code that it repeats: a loop or a function."""
    loop = later.loop_since(earlier)
    before = {each.activation for each in earlier.stack()}
    anew = [name_of_function(each) for each in later.stack() if each.activation not in before]
    if (loop and places.is_written_loop(loop)) or not anew or not anew[-1]:
        return "iteration", "the loop"
    return f"call of {anew[-1]}", anew[-1]
