"""Which weights a backward reaches, and which the steps after it are for."""

from __future__ import annotations

from autolint.analysis.cuts import is_a_patch
from autolint.analysis.gradient_cycle import without_data, written_backwards
from autolint.analysis.networks import is_an_opaque_layer
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward, Step
from autolint.autograd.graph import CERTAIN, Cut, Leaf, Node, ancestors
from autolint.interpreter.effects import Effect


def trains(backward: Backward) -> bool:
    leaves = (node for node in without_data(backward) if isinstance(node, Leaf))
    return any(leaf in backward.fed and not is_a_patch(leaf) for leaf in leaves)


def sees_everything(backward: Backward) -> bool:
    return not any(map(_is_opaque, without_data(backward)))


def sees_all_of(backward: Backward, term: Node) -> bool:
    behind = set(ancestors([term])).intersection(without_data(backward))
    return not any(map(_is_opaque, behind))


def _is_opaque(node: Node) -> bool:
    return bool(node.call) or node.op == "part"


def out_of_reach(trace: Trace, backwards: list[Backward], leaves: set[Leaf]) -> set[Leaf]:
    """Those that opaque code cannot have used: it is only layers, which were not handed them."""
    calls = (node for each in backwards for node in without_data(each) if node.call)
    if not all(map(is_an_opaque_layer, calls)):
        return set()
    seen = (each for each in leaves if each.exists == CERTAIN)
    return {each for each in seen if not trace.unseen.may_yet(Effect.STEP, each)}


def steps_after(trace: Trace, backward: Backward) -> list[Step]:
    """Those between this backward and the next one."""
    clock = backward.site.clock
    later = (each.site.clock for each in written_backwards(trace) if each.site.clock > clock)
    steps = [each for each in trace.events(Step) if each.site.clock > clock]
    until = next((each for each in later if steps and each > steps[0].site.clock), float("inf"))
    return [step for step in steps if step.site.clock < until]


def leaves_of(steps: list[Step]) -> set[Leaf]:
    return {
        leaf
        for step in steps
        for leaf in (step.optimizer.leaves if step.optimizer else [c.leaf for c in step.applied])
    }


def is_baseline(trace: Trace, cut: Cut) -> bool:
    """Whether a number is taken from a value that also has a loss of its own, left unused."""
    return cut.how in ("item", "float") and any(
        cut.source in node.parents and not node.walked_by for node in trace.tape.nodes
    )
