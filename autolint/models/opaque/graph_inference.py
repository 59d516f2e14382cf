"""Graph inference: what a `backward()` reveals about the unknown calls that led to it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.autograd.assumptions import Differentiated
from autolint.autograd.events import Backward, Optimizer, Step
from autolint.autograd.graph import ASSUMED, LIKELY, MAYBE, Node, OpaqueCall, ancestors
from autolint.interpreter.values.base import Unknown
from autolint.interpreter.values.objects import Instance
from autolint.models.conventions import is_forward
from autolint.models.opaque.names import Hint, hints
from autolint.models.state import state, tape
from autolint.models.tensor.values import TensorValue, known_usage, usage
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_SUMS = frozenset({"add", "sub", "add_", "sub_", "mul", "div", "div_", "sum", "mean", "stack"})
_LONGEST_PATH = 200


def home(value: Unknown) -> Unknown:
    """The outermost unknown module of which this one is a part."""
    found, owner = value, value.owner
    while type(owner) is Unknown and not owner.path:
        if (known := known_usage(owner)) and known.parameter is not None:
            found = owner
        owner = owner.owner
    return found


def parameter_of(vm: Machine, module: Unknown) -> TensorValue:
    """The one tensor that stands for all the parameters of a module that is opaque."""
    known = usage(module)
    if known.parameter is None:
        known.parameter = TensorValue(vm.site(), "parameters")
        known.parameter.is_parameter = True
        known.parameter.extras = {"module": module}
        tape(vm).make_leaf(known.parameter, known.parameter.site, ASSUMED)
    return known.parameter


def may_be_frozen(vm: Machine, module: Unknown) -> Unknown:
    """It is a module, but nothing is assumed of whether its weights require grad."""
    if leaf := parameter_of(vm, module).leaf:
        leaf.exists = MAYBE
    usage(module).trainable = False
    return module


def attach_parameter(vm: Machine, node: Node, module: Unknown) -> bool:
    """Make the node a call of a trainable module. Returns False if the module is frozen."""
    parameter = parameter_of(vm, module if usage(module).parameter else home(module))
    if (leaf := parameter.node) is None:
        return False
    if leaf not in node.parents:
        node.parents.append(leaf)
        node.save(parameter, node)
    return True


def optimizers_of_the_judged(vm: Machine, critic: Unknown) -> set[Optimizer]:
    """The opaque optimizers of another network, whose output this one is applied to.

    Two losses show that: one goes through both networks, and one has the other's output detached.
    """
    steps = [each for each in tape(vm).events(Step) if each.optimizer and each.optimizer.opaque]
    backwards = tape(vm).events(Backward) if steps else []
    cuts = (cut for each in backwards for root in each.roots for cut in root.cuts)
    kept_out = {cut.source.call.callee for cut in cuts if cut.how == "detach" and cut.source.call}
    judged: dict[Optimizer, bool] = {}
    for step in steps if kept_out - {critic} else ():
        earlier = [each for each in backwards if each.site.clock < step.site.clock]
        calls = (node for each in earlier[-1:] for node in each.reached if node.call)
        inputs = (p for n in calls if n.call and n.call.callee is critic for p in n.parents)
        is_judged = any(each.call and each.call.callee in kept_out - {critic} for each in inputs)
        if step.optimizer:
            judged[step.optimizer] = is_judged and judged.get(step.optimizer, True)
    # The critic must be seen to have an optimizer of its own.
    return set() if all(judged.values()) else {each for each in judged if judged[each]}


def infer_graph(vm: Machine, root: Node | None) -> None:
    """What gets `.backward()` has a graph, and so has the call that it must have come from."""
    is_presumed = bool(tape(vm).events(Differentiated))
    waiting, budget = [root, *reversed(_criterion_terms(root))] if root else [], _LONGEST_PATH
    while waiting and (budget := budget - 1):
        node = waiting.pop()
        # What an earlier backward pass reached but did not need is not the source of the graph.
        if node.walked_by or (is_presumed and (_is_a_getter(node) or _is_lent(vm, node))):
            continue
        if node.exists < ASSUMED and (node.call or node.flows > MAYBE) and _leads_to_call(node):
            node.exists = ASSUMED
            waiting += _infer_call(vm, node, node.call) if node.call else _sources(node)
    # Though it is not known which of its unknown inputs the graph comes from. A call such as
    # `model.step(batch)` is named as if it gave data, but not if its very result is the loss.
    if root and (root.flows > MAYBE or (root.call and not is_presumed)) and not root.walked_by:
        root.exists = max(root.exists, ASSUMED)


def _infer_call(vm: Machine, node: Node, call: OpaqueCall) -> list[Node]:
    callee = call.callee
    known = usage(callee)
    node.flows = ASSUMED
    state(vm).opaque_passes.add((node.site.node, callee.name))
    sources = _sources(node)
    surely_fed = any(parent.exists >= LIKELY for parent in node.parents)
    # A network's own `loss` method runs the network, and needs no argument with a graph.
    is_criterion = Hint.CRITERION in hints(callee.name) and (surely_fed or home(callee) is callee)
    is_function = callee.path.startswith("torch.") or is_criterion
    if surely_fed or (is_function and sources):
        known.differentiable = True
        for argument in call.arguments if is_function else ():
            usage(argument).is_tensor = True
        if is_function or Hint.NETWORK not in hints(callee.name):
            return sources
    if Hint.GIVES_DATA in hints(callee.name):
        node.flows = MAYBE
        return []
    if not (callee.path.startswith("torch.") or _is_a_library_filter(call, node)):
        known.trainable = True
        if not attach_parameter(vm, node, callee) and not surely_fed and not sources:
            # It was seen frozen, so a part of it must have been thawed by opaque code.
            frozen = parameter_of(vm, callee if known.parameter else home(callee))
            tape(vm).make_leaf(frozen, frozen.site)
            attach_parameter(vm, node, callee)
    if surely_fed:
        return sources
    in_this_iteration = (each for each in sources if each.site.iteration is node.site.iteration)
    return [each for each in in_this_iteration if _is_network_call(each)]


def is_a_plain_function(callee: Unknown) -> bool:
    """Whether it is imported, and named as neither a network nor a criterion."""
    return bool(callee.path) and hints(callee.name).isdisjoint((Hint.NETWORK, Hint.CRITERION))


def _is_a_library_filter(call: OpaqueCall, node: Node) -> bool:
    """An imported function that gets just a tensor and constants has no weights of its own."""
    return is_a_plain_function(call.callee) and max(len(node.parents), len(call.arguments)) == 1


def _sources(node: Node) -> list[Node]:
    """The parents from which the node must have got its graph."""
    if node.op == "part":
        calls = ((depth, each.call) for depth, each in enumerate(ancestors([node])) if each.call)
        depth, call = next(calls, (0, None))
        if call is not None and node.key is not None:
            usage(call.callee).graph_parts |= {(depth, node.key)}
        return node.parents
    if any(parent.exists >= ASSUMED for parent in node.parents):
        return []
    likely = [parent for parent in node.parents if parent.exists >= LIKELY]
    candidates = likely or [parent for parent in node.parents if _leads_to_call(parent)]
    given = [] if likely else [e for e in candidates if _is_a_getter(e) or _is_a_label(e, node)]
    if given and _has_an_unknown_input(node.parents):
        candidates = [each for each in candidates if each not in given]
    # What was made before the loop is likelier a weight or a setting than what is trained.
    fresh = [each for each in candidates if _is_of_the_iteration(each, node)]
    if len(candidates := fresh or candidates) <= 1:
        return candidates
    named = [parent for parent in candidates if _is_network_call(parent)]
    others = (each for each in candidates if not _is_frozen_call(each))
    return (named or sorted(others, key=_is_made_of_data))[:1]


def _has_an_unknown_input(nodes: list[Node]) -> bool:
    return any(each.op == "input" and not each.parents for each in ancestors(nodes))


def _is_a_getter(node: Node) -> bool:
    """A method that is given no tensor, and is no network's, is likelier to give a setting."""
    call = node.call
    if call is None or node.parents or call.arguments or call.callee.key != call.callee.name:
        return False
    said = {hint for name in _callee_names(call.callee).split() for hint in hints(name)}
    return said.isdisjoint((Hint.NETWORK, Hint.CRITERION))


def _is_a_label(source: Node, node: Node) -> bool:
    """Whether a criterion compares its input with this, and no network is seen to give it."""
    is_compared = Hint.CRITERION in hints(node.op) and source is not node.parents[0]
    return is_compared and not node.call and not _is_network_call(source)


def _is_lent(vm: Machine, node: Node) -> bool:
    """Whether a layer calls a method of a model that it is only handed, and that may be frozen."""
    model, layer = node.call.callee.owner if node.call else None, vm.node
    if type(model) is not Unknown or model.owner is not None or not isinstance(layer, ir.Function):
        return False
    return is_forward(layer) and any(each.name == model.name for each in layer.parameters)


def _is_made_of_data(node: Node) -> bool:
    callee = _nearest_callee(node)
    return callee is None or Hint.GIVES_DATA in hints(callee.name)


def _is_of_the_iteration(source: Node, node: Node) -> bool:
    return any(each.loop.started < source.site.clock for each in node.site.iterations())


def _nearest_callee(node: Node) -> Unknown | None:
    found = (each.call.callee for each in ancestors([node]) if each.call)
    return next((callee for callee in found if not callee.path.startswith("torch.")), None)


def _leads_to_call(node: Node) -> bool:
    waiting, seen = [node], {node}
    while waiting:
        each = waiting.pop()
        if each.exists >= LIKELY or _may_make_a_graph(each):
            return True
        if each.flows > MAYBE:
            waiting += set(each.parents) - seen
            seen.update(each.parents)
    return False


def _may_make_a_graph(node: Node) -> bool:
    """A function of torch's makes none of a mask or of numbers."""
    if node.call is None or Hint.GIVES_DATA in hints(node.call.callee.name):
        return False
    return bool(node.parents) or not node.call.callee.path.startswith("torch.")


def _callee_names(callee: Unknown | None) -> str:
    if callee is None:
        return ""
    owner = callee.owner
    return f"{owner.name} {callee.name}" if isinstance(owner, Unknown | Instance) else callee.name


def _is_frozen_call(node: Node) -> bool:
    return any(Hint.FROZEN in hints(name) for name in _callee_names(_nearest_callee(node)).split())


def _is_network_call(node: Node) -> bool:
    callee = _nearest_callee(node)
    return bool(callee and Hint.NETWORK in hints(callee.name)) and not _is_frozen_call(node)


def _criterion_terms(root: Node) -> list[Node]:
    """The results of criteria that a loss adds up, with the sums and weights that join them."""
    sums: dict[Node, None] = {}
    waiting = [root]
    while waiting and len(sums) < _LONGEST_PATH:
        if (node := waiting.pop()) not in sums:
            sums[node] = None
            waiting += node.parents if node.op in _SUMS and not node.walked_by else ()
    found: dict[Node, None] = {}
    for node in sorted(sums, key=lambda node: node.serial):
        named = Hint.CRITERION in hints(node.call.callee.name if node.call else node.op)
        if named or (node.op in _SUMS and any(parent in found for parent in node.parents)):
            found[node] = None
    return list(found)
