"""What no edit may do, seen by comparing the executions before and after it."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Container, Hashable, Iterator

from autolint.analysis.seen_at_work import is_followed
from autolint.autograd.events import Backward, LeafReplaced, Optimizer
from autolint.autograd.graph import LIKELY, Leaf
from autolint.fixes.patched_run import Harm, PatchedRun
from autolint.fixes.text.expr import is_true, keyword, stored_values, text_of, user_of
from autolint.fixes.watching import Held, Packed, Read
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Plain, Unknown
from autolint.interpreter.values.objects import Descriptor, Instance
from autolint.models.nn.modules import is_module
from autolint.models.tensor.values import Severed, TensorValue, known_usage
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, identifier

_OF_TENSORS = frozenset({"detach", "clone", "item", "backward", "requires_grad_", "retain_grad"})
_OF_GRAPHS = frozenset({"retain_grad", "register_hook"})
_REFUSE_TENSORS = frozenset({"from_numpy", "dumps", "dump", "safe_dump"})
_CHOOSY = _REFUSE_TENSORS | {"round", "grad"}
OF_ARRAYS = frozenset({"astype", "copy", "tobytes"})


def has_regression(before: PatchedRun, after: PatchedRun, waived: Container[Harm]) -> bool:
    return (
        before.trace.complete > after.trace.complete
        or before.trace.raised < after.trace.raised
        or not after.machine.unbound <= before.machine.unbound
        or _unfollowed(before) < _unfollowed(after)
        or _misuses_anew(before, after)
        or _skips_what_it_moved(before, after)
        or _changes_a_type_test(before, after)
        or ("unsets a value" not in waived and _loses_values(before, after))
        or _rebuilds(before, after)
        or ("freezes weights" not in waived and _stops_training(before, after))
    )


def fed_leaves(backward: Backward) -> set[Leaf]:
    reached = backward.reached.items()
    return {
        n for n, sure in reached if isinstance(n, Leaf) and sure >= LIKELY and n in backward.fed
    }


def is_stored_in_an_array(read: Read, run: PatchedRun) -> bool:
    store = read.site.node.parent
    targets = (
        store.targets if isinstance(store, ir.Assign) and store.value is read.site.node else ()
    )
    owners = (
        it.value for e in targets if isinstance(e, ir.Subscript) for it in run.reads_of(e.owner)
    )
    return any(isinstance(each, Severed) and each.is_array for each in owners)


def _stops_training(before: PatchedRun, after: PatchedRun) -> bool:
    """Whether a leaf misses a gradient, or the step on it, in an iteration in which it had one."""
    leaves = set(after.leaf_names.values())
    loops = (each for each in after.trace.loops if each.busy or each.around_busy)
    iterations = {(after.place(each.node), i) for each in loops for i in range(each.iterations)}
    replaced = {each.leaf for each in before.trace.events(LeafReplaced)}
    lost = _training(before, before.meant_to_train - replaced) - _training(
        after, set(after.leaf_names)
    )
    return any(leaf in leaves and (when is None or when in iterations) for leaf, when, _ in lost)


def _training(run: PatchedRun, among: set[Leaf]) -> set[tuple[Hashable, Hashable, bool]]:
    """Each leaf that is fed, in which iteration if any, and whether a step applies that."""
    found: set[tuple[Hashable, Hashable, bool]] = set()
    for backward in run.trace.events(Backward):
        applied = {each.leaf for each in backward.contributions if each.applied_by}
        for leaf in fed_leaves(backward) & among:
            for when in (None, _outermost_iteration(backward.site, leaf, run)):
                name = run.leaf_names.get(leaf)
                found |= {(name, when, False), (name, when, leaf in applied)}
    return found


def _outermost_iteration(site: Site, leaf: Leaf, run: PatchedRun) -> Hashable:
    """Of the loops that the leaf outlasts."""
    around = [each for each in site.iterations() if each.loop.started > leaf.site.clock]
    return (run.place(around[-1].loop.node), around[-1].index) if around else None


def _rebuilds(before: PatchedRun, after: PatchedRun) -> bool:
    """Whether more modules, parameters or equal optimizers are made than were."""
    old, new = _modules(before), _modules(after)
    # That opaque code gives a module shows only by its uses, which an edit may bring to light.
    counts = Counter({before.place(node): count for node, count in old.items()})
    repeats = any(after.is_new(e) or 0 < counts[after.place(e)] < new[e] for e in new)
    grows = map(operator.lt, _builds(before), _builds(after))
    return (repeats and old.total() < new.total()) or any(grows)


def _modules(run: PatchedRun) -> Counter[ir.Node]:
    """How many each call has made. A random draw that an object keeps counts as one."""
    return Counter(
        node
        for node, reads in run.reads_by_node.items()
        if isinstance(node, ir.Call)
        for read in reads
        if (is_module(read.value) and read.value.cls.node is read.value.payload is None)
        or ((usage := known_usage(read.value)) and usage.is_module)
        or _is_a_kept_draw(node)
        # A method such as `to` or `requires_grad_` only hands its module back.
        if next(iter(run.holders_of(read.value)), None) is read
    )


def _is_a_kept_draw(call: ir.Call) -> bool:
    targets = call.parent.targets if isinstance(call.parent, ir.Assign) else ()
    return called_name(call).startswith("rand") and ir.Attribute in map(type, targets)


def _builds(run: PatchedRun) -> tuple[int, int]:
    """How many parameters are made, and how many optimizers replace an equal one."""
    tensors = (each.tensor for each in run.trace.tape.leaves)
    parameters = {each.storage for each in tensors if each.is_parameter and not each.source}
    optimizers = [frozenset(each.leaves) for each in run.trace.events(Optimizer) if each.leaves]
    return len(parameters), len(optimizers) - len(set(optimizers))


def _skips_what_it_moved(before: PatchedRun, after: PatchedRun) -> bool:
    """Whether a statement has gone to a branch that this execution does not take."""

    def visited(run: PatchedRun) -> set[str]:
        own = (each for each in run.trace.visits if each.module is run.module)
        return {text_of(e).partition("\n")[0] for e in own if type(e) in (ir.Evaluate, ir.Assign)}

    lines = (line for *_, text in after.steps[-1] for line in text.split("\n"))
    moved = {each.partition("  #")[0].strip() for each in lines}
    return not moved.isdisjoint(visited(before) - visited(after))


def _changes_a_type_test(before: PatchedRun, after: PatchedRun) -> bool:
    """Whether `isinstance` now denies what it always granted, as that a `ModuleList` is a list."""
    old, new = (
        {
            (run.place(node), read.value is True)
            for node, reads in run.reads_by_node.items()
            if called_name(node) == "isinstance"
            for read in reads
        }
        for run in (before, after)
    )
    return any((place, True) not in new for place, held in old if held and (place, False) in new)


def _unfollowed(run: PatchedRun) -> int:
    backwards = run.trace.events(Backward)
    return len({each.site.node for each in backwards if each.rootless or not is_followed(each)})


def _misuses_anew(before: PatchedRun, after: PatchedRun) -> bool:
    places = _misuses(after)
    return bool(places and places - _misuses(before))


def _misuses(run: PatchedRun) -> set[Hashable]:
    """The places where Python or torch would raise, and the execution just carries on."""
    found = set(_parameters_overwritten(run))
    for node, reads in run.reads_by_node.items():
        if isinstance(node.parent, ir.Assign):
            stored = reads if is_stored_in_an_array(reads[0], run) else ()
            if any(each.graphs and not each.tensors[0].scalar for each in stored):
                found.add(run.place(reads[0].site.statement))
        elif any(map(_is_misused, reads if _can_be_misused(node) else ())):
            found.add(run.place(node))
    return found


def _parameters_overwritten(run: PatchedRun) -> Iterator[Hashable]:
    """A module refuses a plain tensor under the name of one of its parameters."""
    parameters = set()
    for read in run.reads:
        target = read.site.node.parent
        if not (type(target) is ir.Attribute and _is_assigned(target) and is_module(read.value)):
            continue
        values = stored_values(target)
        given = run.latest_read(values[0], read) if values else None
        if not (given and isinstance(given.value, TensorValue)):
            continue
        if given.value.is_parameter:
            parameters.add((read.value, target.name))
        elif (read.value, target.name) in parameters:
            yield run.place(target)


def _can_be_misused(node: ir.Node) -> bool:
    return isinstance(node.parent, ir.Attribute) or called_name(user_of(node)) in _CHOOSY


def _is_misused(read: Read) -> bool:
    node, held = read.site.node, read.held
    user = node.parent.parent if isinstance(node.parent, ir.Keyword) else node.parent
    if isinstance(call := user_of(node), ir.Call) and node is not call.function:
        is_builtin = called_name(call) == "round" and type(call.function) is ir.Name
        if is_builtin or called_name(call) in _REFUSE_TENSORS:
            return type(held) is TensorValue or (isinstance(held, Packed) and bool(read.graphs))
    if isinstance(user, ir.Call) and called_name(user) == "grad":
        is_input = user.args[1:2] == (node,) or node.parent is keyword(user, "inputs")
        return is_input and bool(read.tensors) and not read.graphs
    if not isinstance(user, ir.Attribute):
        return False
    if held is None or (_is_assigned(user) and is_read_only(held, user.name)):
        return True
    if type(held) is not TensorValue:
        plain = isinstance(held, int | float | Packed) or type(held) is Plain
        return plain and user.name in _OF_TENSORS
    if user.name == "requires_grad":
        return _is_assigned(user) and any(each.parents for each in read.graphs)
    return user.name in OF_ARRAYS or (not read.graphs and user.name in _OF_GRAPHS)


def _is_assigned(attribute: ir.Attribute) -> bool:
    return isinstance(attribute.parent, ir.Assign) and attribute in attribute.parent.targets


def is_read_only(owner: Held, name: str) -> bool:
    """A field of a named tuple or of a frozen dataclass, or a property with no setter."""
    if not isinstance(owner, Instance):
        return isinstance(owner, Packed) and owner.kind == "namedtuple"
    if isinstance(member := owner.cls.find(name), Descriptor):
        return member.kind == "property" and member.setter is None
    flags = (
        (keyword(each, "frozen") for each in owner.cls.node.decorators) if owner.cls.node else ()
    )
    return any(flag and is_true(flag.value) for flag in flags)


def _loses_values(before: PatchedRun, after: PatchedRun) -> bool:
    """Whether a variable or an attribute that always had a known value is now unknown or None."""
    old, new = _values(before), _values(after)
    return any(
        not all(map(after.is_new, nodes))
        for (scope, name, is_blank), nodes in new.items()
        if is_blank and (scope, name, False) in old and (scope, name, True) not in old
    )


def _values(run: PatchedRun) -> dict[tuple[str, str, bool], set[ir.Node]]:
    found: dict[tuple[str, str, bool], set[ir.Node]] = {}
    for node, reads in run.reads_by_node.items():
        if name := identifier(node):
            scope = identifier(reads[0].site.activation.function)
            for is_blank in {each.value is None or type(each.value) is Unknown for each in reads}:
                found.setdefault((scope, name, is_blank), set()).add(node)
    return found
