"""What the program calls its parameters, its optimizers and the values on the tape."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from autolint.analysis.trace import Trace
from autolint.autograd.events import ModuleCall, Optimizer
from autolint.autograd.graph import Binding, Leaf, Node
from autolint.graph.places import enclosing, excerpt
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Unknown, Val
from autolint.interpreter.values.objects import Instance
from autolint.models.nn.modules import is_module, members
from autolint.syntax import ir

_LONGEST_NAME = 40
_HOLDERS = re.compile("Module|Parameter|Sequential|append")
_PART = re.compile(r"[.\[]")


@dataclass
class Names:
    """`leaves` are named as by `named_parameters()`, after their outermost `modules`.

    The names of `replaced` leaves have since come to mean others, or nothing.
    """

    leaves: dict[Leaf, str]
    modules: set[str]
    replaced: set[Leaf]


def names_at(trace: Trace, clock: int) -> Names:
    sites = [site for leaf in trace.tape.leaves for site in leaf.site.stack()]
    found = [site.activation.receiver for site in sites]
    found += [call.module for call in trace.events(ModuleCall)]
    held = {
        module: dict(_held(module, set())) for module in filter(is_module, dict.fromkeys(found))
    }
    claimed: set[Leaf] = set()
    roots: list[Instance] = []
    for module in sorted(held, key=lambda each: (-len(held[each]), each.site.clock)):
        if not claimed.issuperset(held[module]):
            roots.append(module)
            claimed.update(held[module])
    names: dict[Leaf, str] = {}
    variables = _told_apart(roots, trace)
    for module, name in variables.items():
        names = {leaf: f"{name}.{path}" for leaf, path in held[module].items()} | names
    latest = {variables[m]: m for m in sorted(roots, key=_birth) if _birth(m) < clock}
    replaced = {leaf for m in roots if latest.get(variables[m]) is not m for leaf in held[m]}
    containers = {name[: end.start()] for name in names.values() for end in _PART.finditer(name)}
    for leaf in trace.tape.leaves:
        if leaf not in names:
            name = _loose_name(leaf, trace)
            names[leaf] = f"{name}[...]" if name in containers else name
            if any(_is_building_a_module(site) for site in leaf.site.stack()):
                replaced.add(leaf)
    in_order = {leaf: names[leaf] for leaf in trace.tape.leaves}
    return Names(in_order, set(variables.values()), replaced)


def _birth(module: Instance) -> int:
    return module.site.clock


def _is_building_a_module(site: Site) -> bool:
    function = site.activation.function
    return bool(function and function.name == "__init__" and is_module(site.activation.receiver))


def _held(module: Instance, seen: set[Instance]) -> Iterator[tuple[Leaf, str]]:
    seen.add(module)
    for name, value in members(module):
        if is_module(value) and value not in seen:
            yield from ((leaf, f"{name}.{path}") for leaf, path in _held(value, seen))
        elif isinstance(value, Unknown):
            if value.usage and value.usage.parameter and value.usage.parameter.leaf:
                yield value.usage.parameter.leaf, name
        elif getattr(value, "is_parameter", False) and value.leaf:
            yield value.leaf, name


def _told_apart(modules: list[Instance], trace: Trace) -> dict[Instance, str]:
    """Modules that one statement puts in one container get their positions."""
    names = {module: _module_name(module, trace) for module in modules}
    together: dict[tuple[str, ir.Stmt], list[Instance]] = defaultdict(list)
    for module in sorted(modules, key=_birth):
        if _is_in_container(module.site):
            together[names[module], module.site.statement].append(module)
    for group in together.values():
        for index, module in enumerate(group if len(group) > 1 else ()):
            names[module] += f"[{index}]"
    return names


def _module_name(module: Instance, trace: Trace) -> str:
    """One that is made as an argument, as in `Trainer(Net())`, goes by the name it is called by."""
    made = module.site.node
    calls = (each for each in enclosing(made) if isinstance(each, ir.Call))
    handed_on = any(
        made in call.args and not _HOLDERS.match(getattr(call.function, "name", ""))
        for call in calls
    )
    if module.name != "self" and (handed_on or not variable_at(module.site)):
        for call in trace.events(ModuleCall):
            if call.module is module and isinstance(call.site.node, ir.Call):
                name = excerpt(call.site.node.function, _LONGEST_NAME)
                if re.fullmatch(r"[\w.]+", name) and name != "self":
                    return _as_outsiders_say(name, call.site)
    return object_name(module)


def _is_in_container(site: Site) -> bool:
    around = enclosing(site.node)
    return any(isinstance(each, ir.Comprehension) or _list_appended_to(each) for each in around)


def _list_appended_to(node: ir.Node | None) -> str:
    if isinstance(node, ir.Call) and isinstance(method := node.function, ir.Attribute):
        return excerpt(method.owner, _LONGEST_NAME) if method.name == "append" else ""
    return ""


def _position(node: ir.Node, value: ir.Node) -> str:
    """Where the node is in the container that `value` writes out, such as `.left` or `[0]`."""
    keys: list[object] = []
    in_module = False
    for outer in enclosing(node) if node is not value else ():
        if isinstance(outer, ir.Display) and node in outer.items:
            keys.append(outer.items.index(node))
        elif isinstance(outer, ir.DictDisplay) and node in outer.values:
            keys.append(getattr(outer.keys[outer.values.index(node)], "value", "..."))
        elif isinstance(outer, ir.Comprehension):
            return "[...]" if outer.kind == "dict" else ""
        elif isinstance(outer, ir.Call):
            made = getattr(outer.function, "name", "")
            in_module |= made.startswith(("Module", "Parameter", "Sequential"))
            if made == "Sequential" and node in outer.args:
                keys.append(outer.args.index(node))
        if (node := outer) is value:
            break
    return "".join(f".{key}" if in_module else f"[{key!r}]" for key in reversed(keys))


def object_name(value: Val) -> str:
    if isinstance(value, Instance):
        if value.name == "self":
            return "self"
        return variable_at(value.site) or value.name or value.cls.name
    name: str = getattr(value, "name", "")
    owner = getattr(value, "owner", None)
    if isinstance(owner, Unknown | Instance) and name and (outer := object_name(owner)):
        return f"{outer}.{name}"
    return name


def optimizer_name(optimizer: Optimizer) -> str:
    return object_name(optimizer.value) or "an optimizer"


def _loose_name(leaf: Leaf, trace: Trace) -> str:
    module = (getattr(leaf.tensor, "extras", None) or {}).get("module")
    name = object_name(module) if module is not None else variable_at(leaf.tensor.site)
    if not name and module is not None:
        calls = (node for node in trace.tape.nodes if node.call and leaf in node.parents)
        name = next(map(callee_name, calls), "")
    if not name and leaf.bindings:
        name = _as_outsiders_say(binding_name(leaf.bindings[0]), leaf.bindings[0].site)
    return name or excerpt(leaf.site.node, _LONGEST_NAME)


def callee_name(node: Node) -> str:
    called = node.site.node
    return excerpt(called.function, _LONGEST_NAME) if isinstance(called, ir.Call) else node.op


def variable_at(site: Site) -> str:
    """The variable that gets what is made here, followed out of the functions that return it."""
    statement, caller, name = site.statement, site.activation.caller, ""
    if isinstance(statement, ir.Assign) and statement.value is not None:
        target, value = statement.targets[0], statement.value
        if isinstance(target, ir.Display) and isinstance(value, ir.Display):
            around = {site.node, *enclosing(site.node)}
            pairs = zip(target.items, value.items, strict=False)
            target, value = next((pair for pair in pairs if pair[1] in around), (target, value))
        if not isinstance(target, ir.Display):
            name = excerpt(target, _LONGEST_NAME) + _position(site.node, value)
    elif isinstance(statement, ir.Evaluate):
        name = _list_appended_to(statement.value)
    function = site.activation.function
    last = function.body[-1] if function and function.body else None
    returned = isinstance(statement, ir.Return) and not isinstance(statement.value, ir.Display)
    if name and isinstance(last, ir.Return) and isinstance(last.value, ir.Name):
        returned = last.value.name == name
    if returned and caller is not None:
        return variable_at(caller) or name
    return _as_outsiders_say(name, site)


def _as_outsiders_say(name: str, site: Site) -> str:
    receiver = site.activation.receiver
    if name.startswith("self.") and isinstance(receiver, Instance):
        if receiver.site.clock < site.clock:
            return object_name(receiver) + name.removeprefix("self")
    return name


def binding_name(binding: Binding) -> str:
    """The target of an assignment, or the list in `values.append(x)`."""
    node = binding.site.node
    if isinstance(node, ir.Call) and isinstance(node.function, ir.Attribute):
        node = node.function.owner
    is_place = isinstance(node, ir.Name | ir.Attribute | ir.Subscript)
    return excerpt(node, _LONGEST_NAME) if is_place else ""


def bindings_read(node: Node, reader: Site) -> dict[str, Binding]:
    """The variables by which the reader most plausibly got the node's value.

    There are several where one op has several results, as in `h, c = cell(x, (h, c))`.
    """
    earlier = [b for b in node.bindings if b.site.clock < reader.clock and binding_name(b)]
    if not earlier:
        return {}
    frames = {site.activation for site in reader.stack()}
    read = " ".join(_read_text(site.statement) for site in reader.stack())

    def plausibility(binding: Binding) -> tuple[bool, bool]:
        stem = re.escape(binding_name(binding).partition("[")[0])
        mentioned = re.search(rf"(?<![\w.]){stem}\b", read)
        return binding.site.activation in frames, mentioned is not None

    best = max(earlier, key=lambda binding: (plausibility(binding), binding.site.clock))
    return {
        binding_name(each): each
        for each in earlier
        if each.site.statement is best.site.statement and plausibility(each) == plausibility(best)
    }


def _read_text(statement: ir.Stmt) -> str:
    if isinstance(statement, ir.Assign) and statement.value is not None:
        return statement.module.text(statement.value)
    return "" if isinstance(statement, ir.Define) else statement.module.text(statement)


def variable_read(node: Node, reader: Site) -> str:
    return ", ".join(bindings_read(node, reader))


# mypy: disable-error-code="attr-defined"
# mypy: disable-error-code="union-attr"
