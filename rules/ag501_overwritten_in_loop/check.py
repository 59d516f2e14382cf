from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis import places
from autolint.analysis.rule import Report, tensors_of
from autolint.analysis.timing import is_a_timed_loop
from autolint.analysis.trace import Trace
from autolint.analysis.wording import name_of_target
from autolint.autograd.events import Backward
from autolint.autograd.graph import LIKELY, Node
from autolint.interpreter.context import Loop, Site


def check(trace: Trace) -> Iterator[Report]:
    for backward in trace.events(Backward):
        if places.is_in_test(backward.site):
            continue  # A loop there warms up, or is timed.
        if not backward.accumulates:
            continue  # `autograd.grad` goes back only as far as what it is asked about.
        loops: dict[Loop, dict[int, list[Node]]] = {}
        for node in backward.reached:
            for each in node.site.iterations() if node.is_computed else ():
                loops.setdefault(each.loop, {}).setdefault(each.index, []).append(node)
        for loop, iterations in loops.items():
            if (
                loop.iterations < 2
                or list(iterations) != [loop.iterations - 1]
                or backward.site.iteration_of(loop)
            ):
                continue
            if loop.left_early or loop.repeats or loop.trips == 1 or not places.is_for_loop(loop):
                continue
            if is_a_timed_loop(trace, loop):
                continue
            sure = [
                node for node in iterations[loop.iterations - 1] if backward.reached[node] >= LIKELY
            ]
            if found := _overwritten(loop, sure, backward):
                site, level = found
                if loop.has_effects and not _starts_as_a_sum(trace, loop, site):
                    continue
                times = f"all {loop.trips} iterations" if loop.trips else "every iteration"
                name = name_of_target(site)
                story = [(backward.site, "goes back through the last iteration only")]
                yield Report(
                    site,
                    f"each iteration overwrites {name}, so backward() sees only the last",
                    "either feed each iteration's result into the next, or add the results up",
                    label=f"computed in {times}, and never handed on",
                    failure=backward.site,
                    story=[] if backward.implied else story,
                    sure=level,
                    evidence=(loop, backward),
                )


def _overwritten(loop: Loop, nodes: list[Node], backward: Backward) -> tuple[Site, int] | None:
    """The last variable of the loop's own function that every iteration assigns anew."""
    for node in nodes:
        for binding in reversed(node.bindings):
            site = binding.site
            own = site.iteration is not None and site.iteration.loop is loop
            if not own:
                continue
            if not places.runs_in_every_iteration(site, loop):
                if site.statement is not node.site.statement:
                    return None  # One iteration is picked out, as by its loss.
                continue
            if places.reads_its_target(site):
                return None  # It is handed on, if only through opaque code.
            cuts = (cut for tensor in tensors_of(binding.whole) for cut in tensor.cuts)
            if any(cut.site.iteration_of(loop) for cut in cuts):
                return None  # The value is handed on, and its graph is cut on purpose.
            for earlier in tensors_of(binding.previous):
                if earlier.node is not None and site.loop_since(earlier.site) is loop:
                    return site, backward.reached[node]
    return None


def _starts_as_a_sum(trace: Trace, loop: Loop, site: Site) -> bool:
    """Whether the variable was 0 before a loop that trains nothing: then logging is no excuse."""
    if any(each.site.iteration_of(loop) for each in trace.events(Backward)):
        return False
    bindings = (each for node in trace.tape.nodes for each in node.bindings)
    start = next((each.previous for each in bindings if each.site.node is site.node), None)
    return type(start) in (int, float) and start == 0
