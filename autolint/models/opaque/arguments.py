"""Which arguments of a loss or a layer are predictions, told from annotations and from use."""

from __future__ import annotations

import enum
from collections import defaultdict
from typing import NamedTuple

from autolint.interpreter.modules import Program
from autolint.models.conventions import is_forward
from autolint.models.opaque.names import Hint, head_word, hints
from autolint.models.tensor import optable, protocol
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, class_around, functions_of, identifier
from autolint.syntax.walk import walk


class Use(enum.IntEnum):
    """What one use of a variable shows. The greatest decides."""

    PASSED_ON = enum.auto()
    NUMERIC = enum.auto()
    TENSOR = enum.auto()
    # Goes to a softmax, a sigmoid or a loss, as only a network's output does.
    SCORES = enum.auto()
    # Is unpacked, or has named entries.
    CONTAINER = enum.auto()
    # Holds integers, or is no tensor at all.
    OTHER = enum.auto()


class Prediction(NamedTuple):
    parameter: ir.Parameter
    use: Use

    @property
    def is_container(self) -> bool:
        return self.use is Use.CONTAINER


_FLOAT_TYPES = frozenset({"Tensor", "FloatTensor", "Variable", "Float"})
_COLLECTIONS = frozenset({"List", "list", "Sequence"})
_ANY_TYPE = frozenset({"Any", "object"})
_OF_TENSORS = frozenset({"shape", "ndim", "dtype", "device", "is_cuda", "data", "T", "mT"})
_OF_OTHERS = frozenset({"long", "int", "bool", "byte", "numpy", "tolist", "unique", "nonzero"})
_SQUASHING = frozenset({"softmax", "log_softmax", "sigmoid", "logsigmoid", "logsumexp"})
_TAKING_OTHERS = frozenset(
    "from_numpy tensor as_tensor Tensor FloatTensor LongTensor one_hot embedding bincount unique "
    "nonzero where cat stack concat zeros ones empty full eye rand randn arange linspace".split()
)
_ARITHMETIC = frozenset({"add", "sub", "mul", "truediv", "pow", "matmul", "neg"})
_BITWISE = frozenset({"and", "or", "xor", "invert", "not"})


def predictions(program: Program, function: ir.Function, is_layer: bool) -> tuple[Prediction, ...]:
    """Those that are used as scores; failing that, the first that is a floating tensor.

    A layer's input comes first, and need show nothing.
    """
    required = [
        each
        for each in function.parameters
        if each.kind == "positional" and each.default is None and each.name not in ("self", "cls")
    ]
    if not is_layer and _works_on_arrays(program, function):
        return ()
    uses = _uses(program, function, required, is_layer)
    found = [Prediction(each, uses[each.name]) for each in required]
    if scores := tuple(each for each in found if each.use is Use.SCORES):
        return scores
    if holders := _holders_of_scores(program, function, required):
        return holders
    unnamed = [each for each in found if Hint.GIVEN not in hints(each.parameter.name)]
    unnamed = [each for each in unnamed if not _holds_labels(function, each)]
    found = unnamed or (found if is_layer and len(found) > 1 else [])
    first = found[:1] if is_layer else []
    likeliest = (
        *(each for each in first if each.use is not Use.OTHER),
        *(each for each in found if each.use is Use.TENSOR and not is_layer),
        *(each for each in found if each.use is Use.NUMERIC and not is_layer),
    )
    return likeliest[:1]


def is_named_a_loss(function: ir.Function) -> bool:
    """Whether its name ends so, or that of the class which it makes callable.

    `loss_mask` and `loss_weights` name something else.
    """
    owner = class_around(function)
    is_call = function.name in ("forward", "__call__")
    name = owner.name if owner and is_call else function.name
    return Hint.LOSS in hints(head_word(name)) and Hint.UNTRAINED not in hints(name)


def is_named_for_training(function: ir.Function, *, is_method: bool) -> bool:
    """A loss, or a method such as `log_prob` or `inverse` that stands beside a `forward`."""
    said = hints(function.name)
    is_a_pass = is_method and not said.isdisjoint((Hint.DIFFERENTIATED, Hint.LOSS))
    return (is_a_pass and Hint.UNTRAINED not in said) or is_named_a_loss(function)


def layer_parameters(program: Program, function: ir.Function) -> list[ir.Parameter]:
    """Those that are annotated as one of torch's layers with weights."""
    return [
        each
        for each in function.parameters
        if each.default is None and each.annotation is not None
        if _library_of(program, each.annotation) == "torch"
        if (layer := optable.layer(identifier(each.annotation))) and layer.weights
    ]


def lists_of_layers(constructor: ir.Function) -> list[ir.Parameter]:
    """The parameters that are annotated as a plain list of modules, which cannot register them.

    Beside a whole network, they may be parts of that. Criteria have no weights to register.
    A class with no `forward` only manages networks.
    """
    if any(identifier(each.annotation) == "Module" for each in constructor.parameters):
        return []
    lists = (each for each in constructor.parameters if _is_a_list_of_modules(each.annotation))
    found = [each for each in lists if Hint.CRITERION not in hints(each.name)]
    cls = class_around(constructor) if found else None
    return found if cls and any(is_forward(each) for each, _ in functions_of(cls.body)) else []


def _is_a_list_of_modules(annotation: ir.Expr | None) -> bool:
    match annotation:
        case ir.Subscript(owner=owner, index=index) if identifier(owner) == "Optional":
            return _is_a_list_of_modules(index)
        case ir.Binary(op="or", left=left, right=ir.Const(value=None)):
            return _is_a_list_of_modules(left)
        case ir.Subscript(owner=owner, index=index):
            return identifier(owner) in ("List", "list") and identifier(index) == "Module"
    return False


def _works_on_arrays(program: Program, function: ir.Function) -> bool:
    """Whether it calls what only an array has or takes, and nothing of torch's."""
    words = program.mentions.of(function)
    if words.isdisjoint(("astype", "cv2")):
        return False
    calls = (each for each in walk(function.body) if isinstance(each, ir.Call))
    return all(_library_of(program, each.function) != "torch" for each in calls)


def _holders_of_scores(
    program: Program, function: ir.Function, among: list[ir.Parameter]
) -> tuple[Prediction, ...]:
    """Those with a field or a named entry that is used as scores, as in `out["logits"]`."""
    if _SQUASHING.isdisjoint(program.mentions.of(function)):
        return ()
    holders = {
        identifier(node.owner)
        for node in walk(function.body)
        if isinstance(node, ir.Attribute | ir.Subscript) and type(node.owner) is ir.Name
        if _use(program, node.owner) >= Use.CONTAINER and _use(program, node) is Use.SCORES
        if isinstance(node, ir.Attribute) or _use(program, node.owner) is Use.CONTAINER
    }
    return tuple(Prediction(each, Use.CONTAINER) for each in among if each.name in holders)


def _holds_labels(function: ir.Function, argument: Prediction) -> bool:
    """Then it is the whole batch, and any entry of it may be data."""
    for node in walk(function.body) if argument.is_container else ():
        match node:
            case ir.Subscript(owner=ir.Name(name=name), index=ir.Const(value=str(key))):
                if name == argument.parameter.name and Hint.GIVEN in hints(key):
                    return True
    return False


def _uses(
    program: Program, function: ir.Function, among: list[ir.Parameter], is_layer: bool
) -> dict[str, Use]:
    found: dict[str, Use] = defaultdict(lambda: Use.PASSED_ON)
    found.update({each.name: _annotated(each.annotation) for each in among})
    for node in walk(function.body) if among else ():
        if type(node) is ir.Name and node.name in found:
            if not (is_layer and (_is_converted_if_need_be(node) or _is_recast(function, node))):
                found[node.name] = max(found[node.name], _use(program, node))
    return found


def _is_converted_if_need_be(variable: ir.Name) -> bool:
    """As in `if not torch.is_tensor(x): x = torch.tensor(x)`, which expects a tensor."""
    statement = variable.module.statement(variable)
    match statement:
        case ir.Assign(targets=[ir.Name(name=variable.name)], parent=ir.If(test=test)):
            return any(called_name(each) in ("isinstance", "is_tensor") for each in walk([test]))
    return False


def _is_recast(forward: ir.Function, variable: ir.Name) -> bool:
    """As by `x = torch.tensor(x, dtype=...)` in a criterion, which still gets tensors."""
    match variable.parent:
        case ir.Call(parent=ir.Assign(targets=[ir.Name(name=variable.name)])) as call:
            return (
                called_name(call) == "tensor" and is_forward(forward) and is_named_a_loss(forward)
            )
    return False


def _annotated(annotation: ir.Expr | None) -> Use:
    match annotation:
        case ir.Const(value=str(text)):
            name = text.rpartition(".")[2]
        case ir.Subscript(owner=owner, index=index):
            name = identifier(owner)
            if name == "Optional":
                return _annotated(index)
            if name in _COLLECTIONS and _annotated(index) is Use.TENSOR:
                return Use.CONTAINER
        case ir.Binary():
            return Use.PASSED_ON
        case _:
            name = identifier(annotation)
    if name in _FLOAT_TYPES:
        return Use.TENSOR
    return Use.PASSED_ON if not name or name in _ANY_TYPE or name == "Union" else Use.OTHER


def _use(program: Program, variable: ir.Expr) -> Use:
    match user := variable.parent:
        case ir.Attribute(name=name):
            if name in ("items", "keys", "get"):
                return Use.CONTAINER
            if name in _OF_OTHERS or not (name in _OF_TENSORS or protocol.has_method(name)):
                return Use.OTHER
            return Use.SCORES if name in _SQUASHING else Use.TENSOR
        case ir.Call() if variable in user.args:
            return _as_argument(program, user, user.args.index(variable))
        case ir.Subscript(index=ir.Display()) if user.owner is variable:
            return Use.TENSOR
        case ir.Subscript(index=index) if user.owner is variable:
            is_key = isinstance(index, ir.Const) and isinstance(index.value, str)
            return Use.CONTAINER if is_key else Use.PASSED_ON
        case ir.Binary(op=op) | ir.Unary(op=op) | ir.Augment(op=op):
            if op in _BITWISE:
                return Use.OTHER
            return Use.NUMERIC if op in _ARITHMETIC else Use.PASSED_ON
        case ir.Display(parent=ir.Subscript(index=index)) if index is user:
            return Use.OTHER
        case ir.Assign(targets=(ir.Display(),)) if user.value is variable:
            return Use.CONTAINER
        case ir.Call() | ir.Subscript() | ir.Slice() | ir.Starred() | ir.If():
            return Use.OTHER
    return Use.PASSED_ON


def _as_argument(program: Program, call: ir.Call, position: int) -> Use:
    name = identifier(call.function)
    library = _library_of(program, call.function)
    if name == "range" or library in ("numpy", "cv2", "PIL"):
        return Use.OTHER
    if library != "torch":
        return Use.PASSED_ON
    is_loss = name.endswith(("_loss", "_entropy", "_with_logits", "kl_div"))
    if position:
        return Use.OTHER if position == 1 and ("entropy" in name or "nll" in name) else Use.NUMERIC
    if name in _TAKING_OTHERS:
        return Use.OTHER
    if is_loss or name in _SQUASHING:
        return Use.SCORES
    is_op = any(optable.has(f"torch.{prefix}{name}") for prefix in ("", "nn.functional."))
    return Use.TENSOR if is_op else Use.PASSED_ON


def _library_of(program: Program, callee: ir.Expr) -> str:
    while isinstance(callee, ir.Attribute):
        callee = callee.owner
    statements = program.outline(callee.module).bindings.get(identifier(callee), ())
    imports = (each for each in statements if isinstance(each, ir.Import))
    return next((each.path.partition(".")[0] for each in imports), "")
