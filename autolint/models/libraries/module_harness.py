"""The harness of a loss or a layer: it gets predictions, and its result goes to a backward."""

from __future__ import annotations

import re
from collections.abc import Sequence

from autolint.autograd.assumptions import Differentiated
from autolint.autograd.events import Applied, Backward, NumpyConversion
from autolint.autograd.graph import ASSUMED, CERTAIN, LIKELY, Leaf, Node, ancestors, leaves_behind
from autolint.interpreter import loops
from autolint.interpreter.effects import Effect
from autolint.interpreter.machine import Machine
from autolint.interpreter.values.base import UNKNOWN_REST, Kwargs, Native, Unknown, Val
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.conventions import (
    FORWARD,
    INFERENCE_FLAGS,
    TRAINING_FLAGS,
    WITHOUT_GRAD,
    is_forward,
)
from autolint.models.harness import Harness, Subject
from autolint.models.nn.kept_state import keeps_state
from autolint.models.nn.modules import MODULE, is_module, note_overlooked, tree
from autolint.models.opaque.arguments import (
    Prediction,
    Use,
    is_named_a_loss,
    layer_parameters,
    lists_of_layers,
)
from autolint.models.opaque.inference import wrap
from autolint.models.opaque.names import Hint, hints
from autolint.models.state import state, tape
from autolint.models.tensor import gradients
from autolint.models.tensor.values import Severed, TensorValue, contents, tensors_in, tracked
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing, identifier

# State that starts without a graph fails in the third call.
_CALLS_WITH_STATE = 3
# With these alone, a function only scales or picks its data, as a pipeline does.
_HANDLING = frozenset(
    "div __rtruediv__ min max amin amax minimum maximum std var median quantile abs clamp clip "
    "clamp_min clamp_max index setitem masked_fill masked_select index_select gather scatter sort "
    "topk interpolate pad cat stack".split()
)
_RESCALING = ("div", "clamp", "clip")
_TAKING_INDICES = ("Embedding", "EmbeddingBag", "embedding", "one_hot")
_OF_AUTOGRAD = re.compile(r"\bnn\b|autograd|[Dd]ifferentiab|requires_grad|backward\(")


def _drive(vm: Machine, subject: Subject) -> bool:
    function, module, effects = subject.function, subject.receiver, vm.program.effects
    cls = module.cls.node
    if not is_forward(function) or cls is None or effects.may_train((function,)):
        return False
    # A class that trains itself shows what for: its `forward` may only sample.
    if Effect.BACKWARD in effects.own(cls) or _is_called_without_grad(vm, subject):
        return False
    if not state(vm).mode_is_off:
        tape(vm).ambient_mode = CERTAIN
    note_overlooked(vm, module)
    assumed = tape(vm).emit(Differentiated(vm.site()))
    assumed.has_other_predictions = _has_other_predictions(function, subject.predictions)
    weights = tree(vm, module).parameters
    layers = {name.partition(".")[0] for name in weights if "." in name}
    may_come_first = len(layers) > 1 or _is_in_application(vm, function)
    assumed.may_get_data = may_come_first and not is_named_a_loss(function)
    # A criterion's dict or list holds a network's outputs, but a network's own holds its data.
    is_criterion = not weights
    predictions = [each for each in subject.predictions if is_criterion or not each.is_container]
    flags = (e.name for e in function.parameters if e.name in TRAINING_FLAGS + INFERENCE_FLAGS)
    in_training = {name: name in TRAINING_FLAGS for name in flags}

    def one_iteration() -> None:
        arguments = _predicted(vm, predictions, assumed) | in_training
        state(vm).module_depth += 1
        try:
            result = vm.call(subject.call, [], arguments)
        finally:
            state(vm).module_depth -= 1
        if _has_gone_back(vm):
            assumed.holds = False
            return
        returned = _returned(result)
        assumed.results += returned or _as_a_loss(function, result)
        scales_data = is_criterion and _is_standardised(result, assumed, module)
        if is_criterion and any(Hint.CRITERION in hints(each.op) for each in returned):
            assumed.may_get_data = False  # It is a loss, whatever its name.
        is_for_data = scales_data or _decodes(function, result)
        assumed.holds = not (is_for_data or _are_data(vm, predictions, assumed))
        outputs = [each for each in _named_losses(result) or returned if each.node is not None]
        # State that the module keeps is handed back beside its result only to be looked at.
        fresh = [each for each in outputs if each.leaf or each not in module.attrs.values()]
        _backward(vm, function, [e for e in fresh if not _is_a_number(e)] or fresh or outputs)

    calls = _CALLS_WITH_STATE if keeps_state(vm, function, module) else 1
    if calls == 1 and Effect.MUTATE in effects.own(function) and not tree(vm, module).exact:
        calls = 2  # The first backward shows which opaque calls give a graph.
    loops.repeat(vm, function, calls, one_iteration)
    return True


def _has_gone_back(vm: Machine) -> bool:
    """After a backward of its own, it returns a loss for the log, or the data of an attack."""
    return any(each.is_written for each in tape(vm).events(Backward))


def _decodes(function: ir.Function, result: Val) -> bool:
    """Nothing goes back through an array, though a loss may give one by mistake."""
    is_a_loss = is_named_a_loss(function) or Hint.LOSS in hints(function.module.source.path.stem)
    return isinstance(result, Severed) and result.is_array and not is_a_loss


def _as_a_loss(function: ir.Function, result: Val) -> list[TensorValue]:
    """The Python number that a criterion gives, as a tensor with no graph."""
    if not isinstance(result, Severed) or result.is_array or not result.cuts:
        return []
    if not (is_forward(function) and is_named_a_loss(function)):
        return []
    return [TensorValue(result.cuts[-1].site, "number", scalar=True, cuts=result.cuts)]


def _is_a_number(result: TensorValue) -> bool:
    """One that is scaled by an unknown setting only may be a tensor, and is for the log."""
    return (
        bool(result.terms)
        and result.requires_grad < LIKELY
        and not any(e.node for e in result.terms)
    )


def _returned(result: Val) -> list[TensorValue]:
    """A dataclass of results counts; a module that is handed back does not.

    So does what is stored in the batch, if that is handed on to the next layer.
    """
    entries = result.parts.values() if type(result) is Unknown else ()
    if stored := tensors_in(filter(_is_always_computed, entries)):
        return stored
    return tensors_in([result], objects=not any(map(is_module, contents([result]))))


def _is_always_computed(value: Val) -> bool:
    """A tensor that only some modes compute, as decoded boxes are, is likely for inference."""
    if not isinstance(value, TensorValue):
        return False
    around = (node for each in value.site.stack() for node in enclosing(each.node))
    return ir.If not in map(type, around)


def _is_standardised(result: Val, assumed: Differentiated, module: Instance) -> bool:
    """Whether it is the input less a stored mean, as made of data before any network."""
    tensor = tracked(result)
    while tensor and tensor.op in _RESCALING:
        tensor = tensor.source
    if not (tensor and tensor.op == "sub" and tensor.made_by and tensor.source):
        return False
    mean = tracked(tensor.made_by.arguments.get("other"))
    if mean is not None and mean in module.attrs.values():
        return tensor.source.op == "input"  # It is a running one, which this call has updated.
    while mean and mean.source:
        mean = mean.source
    is_stored = mean is not None and mean.site.clock < assumed.site.clock
    return is_stored and tensor.source.op == "input"


def _named_losses(result: Val) -> list[TensorValue]:
    """In a dict that names its losses, the other entries are for the log, or lead to those."""
    entries = result.entries.values() if isinstance(result, Map) else ()
    losses = (v for key, v in entries if isinstance(key, str) and Hint.LOSS in hints(key))
    return [each for each in tensors_in([*losses]) if each.requires_grad >= LIKELY]


def _is_called_without_grad(vm: Machine, subject: Subject) -> bool:
    """By its `__call__`, by a wrapper that is put in its place, or by an opaque decorator."""
    classes = [cls.node for cls in subject.receiver.cls.mro if cls.node]
    calls = [each for cls in classes for each in vm.program.functions_named(cls, "__call__")]
    setup = [each for cls in classes for each in vm.program.functions_named(cls, "__init__")]
    bodies = [each.body for each in classes] + [each.body for each in setup]
    statements = (each for body in bodies for each in body)
    wrappings = (e for e in statements if isinstance(e, ir.Assign) and _replaces_forward(e))
    words = vm.program.mentions.of_block
    if not WITHOUT_GRAD.isdisjoint(words([*calls, *wrappings])):
        return True
    decorators = words(subject.function.decorators)
    return any(name in word and name != word for word in decorators for name in WITHOUT_GRAD)


def _replaces_forward(statement: ir.Assign) -> bool:
    return FORWARD in map(identifier, statement.targets)


def differentiate(
    vm: Machine,
    function: ir.Function,
    call: Native,
    predictions: Sequence[Prediction],
    is_for_training: bool,
    receiver: Instance | None,
) -> None:
    """Call a plain function as a loss. Unless its name says so, it must show that it is one."""
    if not state(vm).mode_is_off:
        tape(vm).ambient_mode = ASSUMED
    assumed = tape(vm).emit(Differentiated(vm.site()))
    assumed.has_other_predictions = _has_other_predictions(function, predictions)

    def once() -> None:
        result = vm.call(call, [], _predicted(vm, predictions, assumed))
        returned = _returned(result) or _as_a_loss(function, result)
        _go_back_from(vm, function, assumed, returned, predictions, is_for_training)

    if receiver and is_named_a_loss(function) and keeps_state(vm, function, receiver):
        loops.repeat(vm, function, _CALLS_WITH_STATE, once)
    else:
        once()


def _go_back_from(
    vm: Machine,
    function: ir.Function,
    assumed: Differentiated,
    returned: list[TensorValue],
    predictions: Sequence[Prediction],
    is_for_training: bool,
) -> None:
    if _has_gone_back(vm):
        assumed.holds = False
        return
    if is_for_training:
        assumed.results += returned if is_named_a_loss(function) else []
        outputs = [each for each in returned if each.requires_grad >= LIKELY]
    else:
        outputs = [each for each in returned if _is_differentiable_value(each, assumed)]
        # There, the losses and layers that use a helper show whether it is differentiated.
        if outputs and _is_in_application(vm, function):
            outputs = [each for each in outputs if each.scalar]
        elif outputs and _is_plain_numerics(vm, function):
            outputs = []
    assumed.holds = bool(outputs or assumed.results) and not _are_data(vm, predictions, assumed)
    if assumed.holds:
        # Further results that are no losses are likely for the log.
        _backward(vm, function, [*outputs[:1], *(each for each in outputs[1:] if each.scalar)])


def _has_other_predictions(function: ir.Function, chosen: Sequence[Prediction]) -> bool:
    names = {"self", *(each.parameter.name for each in chosen if not each.is_container)}
    others = (e.name for e in function.parameters if e.default is None and e.name not in names)
    return is_named_a_loss(function) and any(Hint.GIVEN not in hints(name) for name in others)


def _is_in_application(vm: Machine, function: ir.Function) -> bool:
    return vm.program.workspace.is_in_application(function.module.source.path)


def _is_plain_numerics(vm: Machine, function: ir.Function) -> bool:
    """Whether it writes in place, in a library's file that has no word of networks or gradients."""
    source = function.module.source
    if Effect.MUTATE not in vm.program.effects.of(function) or _OF_AUTOGRAD.search(source.text):
        return False
    return vm.program.workspace.is_in_library(source.path)


def with_annotated_layers(vm: Machine, function: ir.Function) -> Kwargs:
    """An argument that is annotated as one of torch's layers is a new layer of that class.

    A constructor's list of modules has two with weights, to show whether it registers them.
    """

    def layer(parameter: ir.Parameter, name: str) -> Val:
        vm.node = parameter
        return vm.call(vm.domain.library(vm, f"torch.nn.{name}"), [], {UNKNOWN_REST: Unknown()})

    single = layer_parameters(vm.program, function)
    layers: Kwargs = {each.name: layer(each, identifier(each.annotation)) for each in single}
    for each in lists_of_layers(function) if function.name == "__init__" else ():
        layers[each.name] = Seq("list", [layer(each, "Linear") for _ in range(2)], born=vm.clock)
    return layers


def _backward(vm: Machine, function: ir.Function, outputs: list[TensorValue]) -> None:
    vm.node = function
    gradients.backward(vm, Seq("tuple", [*outputs]), implied=True)


def _predicted(vm: Machine, predictions: Sequence[Prediction], assumed: Differentiated) -> Kwargs:
    """Fresh outputs of the networks that come before."""
    arguments: Kwargs = {}
    for each in predictions:
        vm.node, name = each.parameter, each.parameter.name
        site = vm.site()
        if name not in assumed.predictions:
            assumed.predictions[name] = tape(vm).make_leaf(
                TensorValue(site, "input"), site, ASSUMED
            )
        node = Node(site, "argument", [assumed.predictions[name]], ASSUMED)
        node.holds_for = (node,)
        tensor = TensorValue(site, "input", own_node=node, scalar=None)
        arguments[name] = tensor if each.use in (Use.TENSOR, Use.SCORES) else wrap(tensor)
    return arguments


def _is_differentiable_value(output: TensorValue, assumed: Differentiated) -> bool:
    if output.requires_grad < LIKELY:
        return False
    nodes = [each for each in ancestors([output.node]) if each.exists >= LIKELY]
    leaves = {each for each in nodes if isinstance(each, Leaf)}
    if any(leaf.tensor.cuts for leaf in leaves) and output.scalar is not False:
        return True  # It is made to require grad, for the sake of a backward.
    if not leaves <= set(assumed.predictions.values()):
        return bool(output.scalar)  # A method that runs the network may be for inference.
    return bool(output.scalar) or any(map(_is_mathematics, nodes))


def _is_mathematics(node: Node) -> bool:
    op = node.op.removesuffix("_")
    if op == "mul":
        return sum(each.exists >= LIKELY for each in node.parents) > 1
    return bool(node.holds_for) and op != "argument" and op not in _HANDLING


def _are_data(vm: Machine, predictions: Sequence[Prediction], assumed: Differentiated) -> bool:
    """Whether the code treats a supposed prediction as one that requires grad cannot be treated."""
    doubtful = {
        assumed.predictions[each.parameter.name] for each in predictions if each.use != Use.SCORES
    }
    # What takes its own gradients, as a sampler does, is seldom differentiated again.
    if any(not (each.accumulates or each.retains) for each in tape(vm).events(Backward)):
        numbers = (each for each in assumed.results[:1] if each.scalar or each.terms)
        # A penalty is one number that is made of them.
        return all(cut.how != "autograd.grad" for each in numbers for cut in each.cuts[-1:])
    converted = [each.node for each in tape(vm).events(NumpyConversion) if each.sure < CERTAIN]
    indices = (
        tracked(_first(each.arguments))
        for each in tape(vm).events(Applied)
        if each.op in _TAKING_INDICES
    )
    nodes = [*converted, *(each.node for each in indices if each)]
    return not doubtful.isdisjoint(leaves_behind(*nodes))


def _first(arguments: Kwargs) -> Val:
    return next(iter(arguments.values()), None)


HARNESSES = [Harness(MODULE, _drive)]
