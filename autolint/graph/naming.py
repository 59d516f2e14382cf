"""What the program calls its parameters and its optimizers, at the time of a backward."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from autolint.analysis.places import builds_a_module
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward, ModuleCall, Optimizer, Step
from autolint.autograd.graph import Leaf, Node, Tensor
from autolint.graph.bindings import binding_name
from autolint.graph.places import LONGEST_NAME, excerpt, place_of, short
from autolint.graph.variables import Paths, paths_at
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Unknown, Val
from autolint.interpreter.values.objects import Instance
from autolint.models.nn.modules import is_module, members
from autolint.models.opaque.names import Hint, hints
from autolint.models.tensor.values import TensorValue, known_usage
from autolint.syntax import ir

_PART = re.compile(r"[.\[]")


@dataclass
class Names:
    """`leaves` are named as by `named_parameters()`, after their outermost `modules`.

    A shared one has `aliases` too. The program has no name any more for those that are `dropped`.
    """

    leaves: dict[Leaf, str] = field(default_factory=dict)
    aliases: dict[Leaf, list[str]] = field(default_factory=lambda: defaultdict(list))
    modules: set[str] = field(default_factory=set)
    dropped: set[Leaf] = field(default_factory=set)

    def within_its_module(self, leaf: Leaf) -> list[str]:
        """Its name, and those under which it is tied in the same outermost module."""
        name = self.leaves[leaf]
        own = tuple(f"{module}." for module in self.modules if name.startswith(f"{module}."))
        return [name, *(alias for alias in self.aliases[leaf] if alias.startswith(own))]


def names_at(trace: Trace, events: Sequence[Backward]) -> Names:
    snapshots = [paths_at(trace, event) for event in events]
    paths, taken = _best_paths(snapshots), {path for each in snapshots for path, _ in each}
    found = Names()

    def add(leaves: Iterable[tuple[Leaf, str]], value: Val, guess: str, made: Site) -> str:
        name = paths.get(value, guess)
        is_dropped = value not in paths and (guess in taken or made.clock > events[-1].site.clock)
        if is_dropped:
            name = _placed(guess, made)
        for leaf, suffix in leaves:
            if leaf not in found.leaves:
                found.leaves[leaf] = name + suffix
                found.dropped.update([leaf] if is_dropped else ())
            elif value in paths:
                found.aliases[leaf].append(name + suffix)
        return name

    for module, held in _outermost_modules(trace, events, paths):
        found.modules.add(add(held, module, _guessed_name(module, trace), module.site))
    containers = {
        name[: end.start()] for name in found.leaves.values() for end in _PART.finditer(name)
    }
    for leaf in trace.tape.leaves:
        owner = opaque_owner(leaf)
        taken.update([_assigned_name(leaf)] if _is_replaced(leaf) else ())
        if leaf in found.leaves or (owner and _may_have_no_parameters(owner, leaf, trace)):
            continue
        if owner is not None:
            found.leaves[leaf] = paths.get(owner) or _opaque_name(owner, leaf, trace, paths)
        else:
            name = add([(leaf, "")], leaf.tensor, _assigned_name(leaf), leaf.site)
            found.leaves[leaf] += "[...]" if name in containers else ""
            if leaf.tensor not in paths and any(map(builds_a_module, leaf.site.stack())):
                found.dropped.add(leaf)
    found.leaves = {leaf: found.leaves[leaf] for leaf in trace.tape.leaves if leaf in found.leaves}
    return found


def optimizer_name(trace: Trace, step: Step) -> str:
    value = step.optimizer.value if step.optimizer else None
    paths = _best_paths([paths_at(trace, step)])
    return paths.get(value) or _dotted_name(value, paths) or "an optimizer"


def callee_name(node: Node) -> str:
    called = node.site.node
    return excerpt(called.function, LONGEST_NAME) if isinstance(called, ir.Call) else node.op


def _best_paths(snapshots: Sequence[Paths]) -> dict[Val, str]:
    """A path that means one value throughout is better than, say, the variable of a loop."""
    meanings: dict[str, set[Val]] = defaultdict(set)
    for snapshot in snapshots:
        for path, value in snapshot:
            meanings[path].add(value)
    ranked = (pair for snapshot in snapshots for pair in snapshot)
    best: dict[Val, str] = {}
    for path, value in sorted(ranked, key=lambda pair: len(meanings[pair[0]]) > 1):
        best.setdefault(value, path)
    return best


def _outermost_modules(
    trace: Trace, events: Sequence[Backward], paths: dict[Val, str]
) -> list[tuple[Instance, list[tuple[Leaf, str]]]]:
    """With the paths to their leaves. Of two that share a layer, the one that ran comes first."""
    reached = {node for event in events for node in event.reached}
    sites = {node.site.activation: node.site for node in reached}
    ran = {each.activation.receiver for site in sites.values() for each in site.stack()}
    ran |= {call.module for call in trace.events(ModuleCall) if reached.intersection(call.outputs)}
    makers = (site.activation.receiver for leaf in trace.tape.leaves for site in leaf.site.stack())
    candidates = dict.fromkeys(
        [*paths, *makers, *(call.module for call in trace.events(ModuleCall))]
    )
    held = {module: list(_held(module, frozenset())) for module in candidates if is_module(module)}

    def rank(module: Instance) -> tuple[bool, int, int, bool]:
        depth = max((path.count(".") for _, path in held[module]), default=0)
        return module not in paths, -len(held[module]), -depth, module not in ran

    claimed: set[Leaf] = set()
    roots = []
    for module in sorted(held, key=rank):
        if leaves := {leaf for leaf, _ in held[module]} - claimed:
            roots.append(module)
            claimed |= leaves
    roots.sort(key=lambda module: (module not in paths, module not in ran))
    return [(module, held[module]) for module in roots]


def _held(module: Instance, around: frozenset[Instance]) -> Iterator[tuple[Leaf, str]]:
    around |= {module}
    for name, value in members(module):
        if is_module(value) and value not in around:
            yield from ((leaf, f".{name}{path}") for leaf, path in _held(value, around))
        elif (known := known_usage(value)) and known.parameter and known.parameter.leaf:
            if not _is_imported(value) and _is_called(value):
                yield known.parameter.leaf, f".{name}"
        elif isinstance(value, Tensor) and value.is_parameter and value.leaf:
            yield value.leaf, f".{name}"


def _guessed_name(module: Instance, trace: Trace) -> str:
    """For one that only opaque code holds: the name that it is called by, or was first given."""
    for call in trace.events(ModuleCall):
        if call.module is module and isinstance(call.site.node, ir.Call):
            name = excerpt(call.site.node.function, LONGEST_NAME)
            if re.fullmatch(r"[\w.]+", name) and not name.startswith("self"):
                return name
    return module.name or module.cls.name


def _assigned_name(leaf: Leaf) -> str:
    name = binding_name(leaf.bindings[0]) if leaf.bindings else ""
    return name or excerpt(leaf.site.node, LONGEST_NAME)


def _is_replaced(leaf: Leaf) -> bool:
    """Whether the attribute that first held it has been given another tensor."""
    site = leaf.bindings[0].site if leaf.bindings else leaf.site
    match site.node, site.activation.receiver:
        case ir.Attribute(owner=ir.Name(name="self"), name=name), Instance(attrs=attrs):
            return attrs.get(name, leaf.tensor) is not leaf.tensor
    return False


def opaque_owner(leaf: Leaf) -> Unknown | None:
    """The opaque callable for whose parameters the leaf stands."""
    extras = leaf.tensor.extras if isinstance(leaf.tensor, TensorValue) else None
    owner = extras.get("module") if extras else None
    return owner if isinstance(owner, Unknown) else None


def _is_called(value: Val, depth: int = 3) -> bool:
    """Whether the program calls the opaque value, or a part of it such as `backbone.layer1`."""
    known = known_usage(value)
    parts = value.parts.values() if isinstance(value, Unknown) and depth else ()
    return bool(known and known.called) or any(_is_called(part, depth - 1) for part in parts)


def _is_imported(value: Val) -> bool:
    return isinstance(value, Unknown) and bool(value.path)


def _may_have_no_parameters(owner: Unknown, leaf: Leaf, trace: Trace) -> bool:
    """The analysis lends parameters to any opaque attribute, and to any call that makes a graph."""
    is_optimised = any(leaf in each.leaves for each in trace.events(Optimizer))
    is_function = _is_imported(owner) or Hint.CRITERION in hints(owner.name)
    return not _is_called(owner) or (is_function and not is_optimised)


def _opaque_name(owner: Unknown, leaf: Leaf, trace: Trace, paths: dict[Val, str]) -> str:
    if name := _dotted_name(owner, paths):
        return name
    call = next((node for node in trace.tape.nodes if node.call and leaf in node.parents), None)
    return _placed(callee_name(call), call.site) if call else _assigned_name(leaf)


def _placed(name: str, site: Site) -> str:
    """For a name that means nothing, or something else, where the backward is."""
    return f"{name} ({short(place_of(site.node), '')})"


def _dotted_name(value: Val, paths: dict[Val, str]) -> str:
    if not isinstance(value, Unknown | Instance):
        return ""
    owner = value.owner if isinstance(value, Unknown) else None
    outer = paths.get(owner) or _dotted_name(owner, paths)
    return f"{outer}.{value.name}" if outer and value.name else value.name
