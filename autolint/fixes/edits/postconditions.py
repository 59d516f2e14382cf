"""What particular edits undertake to leave as it was."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from autolint.autograd.events import Backward
from autolint.autograd.graph import LIKELY, Leaf, Node, Storage, Tensor
from autolint.fixes.edits.expressions import text_of
from autolint.fixes.patched_run import PatchedRun, Postcondition
from autolint.fixes.regressions import fed_names, meant_to_train
from autolint.fixes.watching import Packed, Read
from autolint.syntax import ir

_LAYOUT = frozenset("shape size dim ndim numel device dtype new_zeros new_ones".split())


def _backwards(run: PatchedRun) -> dict[Hashable, list[Backward]]:
    found = defaultdict(list)
    for each in run.trace.events(Backward):
        found[run.path(each.site)].append(each)
    return found


def _ops(walk: Backward) -> Counter[str]:
    return Counter(node.op for node, sure in walk.reached.items() if sure >= LIKELY)


def _own_ops(walk: Backward) -> Counter[str]:
    """The ops of the walk's own pass that lead to a leaf without going through an earlier one."""
    started = walk.site.iteration.started if walk.site.iteration else walk.site.clock
    own: set[Node] = set()
    for node in reversed(walk.reached):
        if node.site.clock >= started and walk.reached[node] >= LIKELY:
            if any(isinstance(each, Leaf) or each in own for each in node.parents):
                own.add(node)
    return Counter(node.op for node in own)


def _cuts_nothing(
    before: PatchedRun, after: PatchedRun, later: Callable[[Backward], Counter[str]]
) -> bool:
    new = _backwards(after)
    for path, backwards in _backwards(before).items():
        if path not in new or _ops(backwards[0]) - _ops(new[path][0]):
            return False
        if any(later(a) - later(b) for a, b in zip(backwards[1:], new[path][1:], strict=False)):
            return False
    return True


def same_graphs(before: PatchedRun, after: PatchedRun) -> bool:
    """No backward loses any part of its graph."""
    return _cuts_nothing(before, after, _ops)


def same_own_graphs(before: PatchedRun, after: PatchedRun) -> bool:
    """A backward loses nothing but what it inherits from earlier passes."""
    return _cuts_nothing(before, after, _own_ops)


def same_leaves(before: PatchedRun, after: PatchedRun) -> bool:
    """Each backward feeds the leaves that it fed."""
    new = _backwards(after)
    return all(
        path in new and fed_names(before, old[:1]) <= fed_names(after, new[path][:1])
        for path, old in _backwards(before).items()
    )


def keeps_training(before: PatchedRun, after: PatchedRun) -> bool:
    """What is meant to train does so in the later passes too, and not just in the first."""
    meant = {leaf for leaf in meant_to_train(before) if leaf.site.iteration is None}
    old = [each for backwards in _backwards(before).values() for each in backwards[1:]]
    new = [each for backwards in _backwards(after).values() for each in backwards[1:]]
    return fed_names(before, old, meant) <= fed_names(after, new)


def old_value_is_dead(place: str) -> Postcondition:
    """A new `place = ...` stands for a write, so nobody may look at the tensor that it replaces."""

    def postcondition(before: PatchedRun, after: PatchedRun) -> bool:
        pending: list[Tensor] = []
        stale: dict[Storage, list[Tensor]] = defaultdict(list)
        for read in after.reads:
            node = read.site.node
            if stale and _looks_at_values(read):
                if any(
                    _overlap(new, old) for new in read.tensors for old in stale.get(new.storage, ())
                ):
                    return False
            if node.module is not after.module:
                continue
            statement = after.module.statement(node)
            if isinstance(statement, ir.Assign) and _is_rewritten(statement, after):
                if text_of(node) == place:
                    pending += read.tensors
                if node is statement.value:
                    # A view, as `unsqueeze` gives, changes no value.
                    views = {each.storage for each in read.tensors}
                    for tensor in (each for each in pending if each.storage not in views):
                        stale[tensor.storage].append(tensor)
                    pending = []
        return True

    return postcondition


def _is_rewritten(statement: ir.Assign, run: PatchedRun) -> bool:
    return run.is_new(statement) or bool(statement.value and run.is_new(statement.value))


def _overlap(one: Tensor, other: Tensor) -> bool:
    """The pieces of a split share a storage, but no element."""
    siblings = one.view == other.view == "split" and one is not other
    return not siblings


def _looks_at_values(read: Read) -> bool:
    node = read.site.node
    user = node.parent
    if isinstance(read.held, Packed):
        picks = isinstance(user, ir.Subscript) and user.owner is node
        return not picks and getattr(user, "name", "") not in ("append", "clear")
    return not (isinstance(user, ir.Attribute) and user.name in _LAYOUT)
