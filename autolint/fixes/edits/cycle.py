"""Where in the gradient cycle a call belongs: clearing, backward, clipping, step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from autolint.autograd.events import Backward, Step
from autolint.autograd.graph import CERTAIN, LIKELY
from autolint.fixes.edits import naming
from autolint.fixes.edits.naming import common_sites, name_for
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import method_call
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, following

_CLIPPING = ("clip_grad_norm_", "clip_grad_norm", "clip_grad_value_", "unscale_")
ON_GRADIENTS = frozenset({"grad", "backward", *_CLIPPING})
OF_THE_CYCLE = ON_GRADIENTS | {"step", "zero_grad"}
_TESTS_GRADIENTS = frozenset({"isfinite", "isnan", "isinf", "overflow"})


def cycles(step: Step, run: PatchedRun) -> Iterator[tuple[Step, list[Backward]]]:
    """Each run of the step, with the backward passes that have fed it since the last."""
    later = [*run.trace.events(Backward)]
    for each in run.trace.events(Step):
        if each.optimizer is step.optimizer:
            fed = {it.backward for it in each.applied if it.sure >= LIKELY}
            if each.site.node is step.site.node:
                yield each, [it for it in later if it in fed]
            later = [*run.after(each.site, Backward)]


def foreign(backwards: Sequence[Backward], step: Step) -> list[Backward]:
    """The losses that another optimizer has applied before this one's own backward runs."""
    last = backwards[-1].site.clock if backwards else 0
    return [e for e in backwards if any(by.site.clock < last for by in _other_steps(e, step))]


def _other_steps(backward: Backward, step: Step) -> list[Step]:
    steps = (by for each in backward.contributions for by in each.applied_by)
    return [each for each in steps if each.optimizer is not step.optimizer]


def clear_before_own_backward(step: Step, run: PatchedRun) -> Candidates:
    """Not if the gradients of several iterations may be meant to add up."""
    firsts = []
    for each, backwards in cycles(step, run):
        own = [it for it in backwards if it not in foreign(backwards, step)]
        if len({run.path(it.site) for it in own}) < len(own):
            return
        firsts += [common_sites(it.site, each.site) for it in own[:1]]
    if not firsts or not firsts[0] or len({pair and pair[0].node for pair in firsts}) > 1:
        return
    backward, stepping = firsts[0]
    guards = set(scope.outward(_past_guard(stepping, run))[1:]) - set(scope.outward(backward.node))
    name = name_for(step.optimizer.value if step.optimizer else None, backward, run)
    if name and backward.iteration is stepping.iteration and ir.If not in map(type, guards):
        title = f"call `{name}.zero_grad()` just before its own backward"
        yield Candidate(title, stmt.insert_before(backward.statement, f"{name}.zero_grad()"))


def keep_out(backward: Backward, step: Step, run: PatchedRun) -> Candidates:
    """Have a loss give gradients only to the other optimizers that apply it."""
    call, others = backward.site.node, {e.optimizer for e in _other_steps(backward, step)}
    # A twin of this network shares its own loss too, and is to be kept out with it.
    own = {each.backward for each in step.applied if each.backward} - {backward}
    twins = {e.optimizer for each in own for e in _other_steps(each, step)}
    others = others - twins or others
    leaves = [leaf for each in others if each for leaf in each.leaves]
    # `inputs` refuses a frozen parameter.
    if not all(e and e.complete for e in others) or expr.keyword(call, "inputs"):
        return
    known = all(each.tensor.requires_grad == CERTAIN for each in leaves)
    items = naming.parameters_at(backward.site, leaves, run) if known else []
    if items and isinstance(call, ir.Call) and called_name(call) == "backward":
        title = "keep this loss out of the other network, with `inputs=`"
        yield Candidate(title, expr.add_argument(call, f"inputs={naming.as_list(items)}"))


def _past_guard(step: Site, run: PatchedRun) -> ir.Stmt:
    """A step that is skipped for bad gradients needs them cleared all the more."""
    guard = step.statement.parent
    is_one = isinstance(guard, ir.If) and run.words(guard.test) & _TESTS_GRADIENTS
    return guard if is_one and isinstance(guard, ir.If) else step.statement


def end_of_step(step: Site, run: PatchedRun) -> ir.Stmt:
    """The step's statement, or the last one after it that still needs the gradients."""
    last, in_a_row = _past_guard(step, run), True
    for each in following(last):
        if "backward" in run.words(each) or isinstance(each, ir.Return | ir.Jump):
            break
        in_a_row = in_a_row and bool(method_call(each, "step", "update"))
        if in_a_row or "grad" in run.words(each):
            last = each
    return last
