"""Questions about modules and their weights that several rules ask."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from autolint.analysis.cuts import is_of_a_named_loss
from autolint.analysis.places import forward_calls
from autolint.analysis.trace import Trace
from autolint.analysis.wording import spelled
from autolint.autograd.events import Backward, Optimizer, Step
from autolint.autograd.graph import (
    LIKELY,
    Leaf,
    Node,
    Tensor,
    ancestors,
    has_weights_behind,
)
from autolint.autograd.weights import FlagStored, WeightsUsed
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.base import Unknown, Val
from autolint.interpreter.values.objects import Instance
from autolint.models.conventions import is_forward, suppresses_boxes
from autolint.models.nn.modes import is_layer
from autolint.models.nn.modules import is_module, members
from autolint.models.tensor.values import TensorValue, known_usage
from autolint.syntax import ir
from autolint.syntax.blocks import (
    called_name,
    class_around,
    enclosing,
    flat_targets,
    functions_of,
    identifier,
)
from autolint.syntax.walk import walk

_STATISTICS = ("mean", "var", "std", "var_mean", "std_mean")
_LISTING_MODULES = frozenset({"children", "modules", "named_children", "named_modules"})
_RUNNING_A_TRAINER = ("fit", "train")


def parts_of(module: Val) -> list[Val]:
    """The module and all that is registered on it or its submodules, as the execution left them."""
    found = {module: None}
    waiting = [module]
    while waiting:
        each = waiting.pop()
        for _, part in members(each) if is_module(each) else ():
            if isinstance(part, Instance | Unknown | Tensor) and part not in found:
                found[part] = None
                waiting.append(part)
    return list(found)


def weights_of(module: Val) -> list[Leaf]:
    tensors = (
        known.parameter if (known := known_usage(part)) else part for part in parts_of(module)
    )
    return [t.leaf for t in tensors if isinstance(t, Tensor) and t.is_parameter and t.leaf]


def is_network(value: Val) -> bool:
    known = known_usage(value)
    return known.is_module and not known.is_tensor if known else is_module(value)


def is_of_unknown_origin(weights: Leaf) -> bool:
    """Whether they are an opaque module's, which no library was seen to build."""
    extras = weights.tensor.extras if isinstance(weights.tensor, TensorValue) else None
    known = known_usage(extras.get("module")) if extras else None
    return known is not None and not (known.is_network or known.trainable)


def is_fixed_function(module: Val) -> bool:
    """Whether it is a module with no weights, dropout or norm, as a criterion is."""
    parts = parts_of(module)
    return all(isinstance(each, Instance) and not is_layer(each) for each in parts)


def parent_of(value: Val) -> Val:
    """The opaque module whose `children()` or `modules()` have given this value, if any."""
    while isinstance(value, Unknown) and value.owner is not None and value.key != value.name:
        value = value.owner
    maker = _maker_of(value)
    return maker.owner if maker and maker.name in _LISTING_MODULES else None


def _maker_of(value: Val) -> Unknown | None:
    """The opaque code whose call has given the value."""
    known = known_usage(value)
    call = known.tensor.node.call if known and known.tensor and known.tensor.node else None
    return call.callee if call else None


def loaded_before(trace: Trace, clock: int) -> set[Leaf]:
    return {leaf for e in trace.events(WeightsUsed) if e.site.clock < clock for leaf in e.into}


def optimised(trace: Trace) -> set[Leaf]:
    return {leaf for optimizer in trace.events(Optimizer) for leaf in optimizer.leaves}


def step_on(backward: Backward, leaves: Collection[Leaf]) -> Step | None:
    """The step that is seen to apply the backward's gradients to one of these leaves."""
    given = (each for each in backward.contributions if each.leaf in leaves)
    return next((step for each in given for step in each.applied_by), None)


def opaque_step_on(trace: Trace, backward: Backward, leaves: Collection[Leaf]) -> Step | None:
    """The step that follows the backward, by an optimizer none of whose parameters are known."""
    if not any(each.leaf in leaves for each in backward.contributions):
        return None
    if not optimised(trace).isdisjoint(leaves):
        return None
    steps = (step for each in backward.contributions for step in each.applied_by)
    return next((each for each in steps if each.optimizer and not each.optimizer.leaves), None)


def is_handed_to_a_trainer(trace: Trace, leaves: Collection[Leaf], since: int) -> bool:
    """Whether opaque code has these weights, and a framework's `Trainer` runs later."""
    calls = (node.call for node in trace.tape.nodes if node.call and node.site.clock > since)
    return any(trace.unseen.may_yet(Effect.STEP, leaf) for leaf in leaves) and any(
        each.callee.name in _RUNNING_A_TRAINER and _is_trainer(each.callee.owner) for each in calls
    )


def _is_trainer(value: Val) -> bool:
    if isinstance(value, Instance):
        return any(cls.node is None and cls.name == "Trainer" for cls in value.cls.mro)
    maker = _maker_of(value)
    return maker is not None and maker.path.endswith(".Trainer")


def trains_only(backward: Backward, leaves: Collection[Leaf]) -> bool:
    """Whether no other network is seen to get a gradient from it."""
    others = (each for each in backward.contributions if each.leaf not in leaves)
    return not any(each.sure >= LIKELY and each.leaf.tensor.is_parameter for each in others)


def trains_only_embeddings(step: Step) -> bool:
    """`SparseAdam` refuses the dense gradients of any other layer."""
    value = step.optimizer.value if step.optimizer else None
    return isinstance(value, Instance) and value.cls.name == "SparseAdam"


def is_read_by_program(event: FlagStored) -> bool:
    """Whether the flag means something to the project: its own code reads that attribute.

    Any code reads `requires_grad` of tensors, so that one counts only on a module's `self`.
    """
    modules = (each for each in parts_of(event.owner) if isinstance(each, Instance))
    classes = [cls.node for each in modules for cls in each.cls.mro if cls.node]
    if event.name == "requires_grad":
        reads = (each for cls in classes for each in _reads(cls.body, event.name))
        return any(not isinstance(e, ir.Attribute) or identifier(e.owner) == "self" for e in reads)
    files = {event.site.node.module, *(cls.module for cls in classes)}
    return any(any(_reads(file.body, event.name)) for file in files)


def _reads(block: ir.Block, name: str) -> Iterator[ir.Node]:
    for node in walk(block):
        user = node.parent
        if isinstance(node, ir.Const) and node.value == name:
            yield node
        elif isinstance(node, ir.Attribute) and node.name == name:
            is_store = isinstance(user, ir.Assign) and node in flat_targets(user.targets)
            if not is_store and not (isinstance(user, ir.Call) and user.function is node):
                yield node


def name_of_receiver(site: Site) -> str:
    """What the method is called on, or the attribute set on, as the program spells it."""
    node = site.node.function if isinstance(site.node, ir.Call) else site.node
    return spelled(node.owner if isinstance(node, ir.Attribute) else node)


def is_collected(site: Site) -> bool:
    """Whether the value made at the site is added to a container, alone or in a record."""
    records = (ir.Display, ir.DictDisplay)
    user = next(
        (each for each in enclosing(site.node.parent) if not isinstance(each, records)), None
    )
    match user:
        case ir.Assign(targets=[ir.Subscript(index=key)]):
            return not isinstance(key, ir.Const)
    return called_name(user) in ("append", "heappush")


def is_added_to_a_history(site: Site) -> bool:
    """Whether a loop appends what it takes from one and the same object to a single list."""
    loop, statement = site.iteration.loop.node if site.iteration else None, site.statement
    call = statement.value if isinstance(statement, ir.Evaluate) else None
    if not isinstance(call, ir.Call) or called_name(call) != "append" or not is_collected(site):
        return False
    if not isinstance(loop, ir.For) or loop not in enclosing(statement):
        return False
    nodes = list(walk([loop], into_functions=False))
    targets = [each.target for each in nodes if isinstance(each, ir.For)]
    targets += [t for each in nodes if isinstance(each, ir.Assign) for t in each.targets]
    changing = {identifier(each) for each in flat_targets(targets)} - {""}
    is_emptied = any(called_name(each) in ("clear", "pop") for each in nodes)
    return not is_emptied and changing.isdisjoint(map(identifier, walk([call.function, site.node])))


def is_in_a_layer_without_weights(trace: Trace, site: Site) -> bool:
    """Whether it is in library code, in a class that has none under any option."""
    cls = class_around(site.node) or trace.entry.cls
    if not (cls and trace.is_library_code) or "Parameter" in trace.effects.mentions.of(cls):
        return False
    return not weights_of(site.activation.receiver)


def normalises_data(trace: Trace, keeper: Site, nodes: Collection[Node]) -> bool:
    """Whether a layer without weights keeps statistics of its input, which is likely data."""
    if is_of_a_named_loss(trace) or not is_in_a_layer_without_weights(trace, keeper):
        return False
    return not has_weights_behind(*nodes) and any(
        each.op in _STATISTICS for each in ancestors(nodes)
    )


def prepares_data(trace: Trace, node: Node | None) -> bool:
    """Whether no layer has had the value yet, in a `forward` that may well be given data."""
    assumed = trace.differentiated
    if assumed is None or not assumed.may_get_data or node is None:
        return False
    behind = list(ancestors([node]))
    leaves = {each for each in behind if isinstance(each, Leaf)}
    return leaves <= set(assumed.predictions.values()) and not any(each.call for each in behind)


def decodes_detections(trace: Trace, site: Site) -> bool:
    """Whether it is library code on the way to a suppression of boxes, which nobody trains."""
    if not trace.is_library_code:
        return False
    functions = (each.activation.function for each in site.stack())
    helpers = (each for each in functions if each and not is_forward(each))
    return suppresses_boxes(trace.effects.mentions.of_block(helpers))


def may_train_itself(trace: Trace, forward: Node) -> bool:
    """Whether it is opaque, and may be a network of the project whose `forward` runs backward."""
    program = trace.machine.program
    own = program.main.source.path
    imported = program.registrations.reached((own,)) if forward.call else ()
    paths = (each for each in imported if each != own and ".backward(" in program.text(each))
    functions = (f for e in filter(None, map(program.load, paths)) for f, _ in functions_of(e.body))
    return any(is_forward(each) and Effect.BACKWARD in trace.effects.of(each) for each in functions)


def is_an_opaque_layer(node: Node) -> bool:
    """Whether a `forward` calls a library's module here, and not a method of its own object."""
    callee = node.call.callee if node.call else None
    if callee is None or callee.skipped or not forward_calls(node.site):
        return False
    return not isinstance(owner := callee.owner, Instance) or callee in owner.attrs.values()
