"""Which code may keep weights where `parameters()` does not look, told from its syntax."""

from __future__ import annotations

from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect
from autolint.interpreter.mentions import stored
from autolint.interpreter.modules import Program
from autolint.models.conventions import FORWARD, is_forward
from autolint.models.opaque.arguments import lists_of_layers
from autolint.syntax import ir
from autolint.syntax.blocks import (
    called_name,
    class_around,
    function_around,
    identifier,
    statements_of,
)
from autolint.syntax.walk import walk

_MAKING_WEIGHTS = ("Parameter", "requires_grad", "requires_grad_")
_REGISTERING = ("ModuleList", "ModuleDict", "ParameterList", "ParameterDict", "Sequential")
# In the names of methods that list weights for an optimizer, unless they only set or count them.
_LISTING = ("param", "children", "modules", "optimizer")
_SETTING = ("reset", "_reset", "init", "_init", "count", "num")


def may_hide_weights(cls: ir.Class | None, program: Program) -> bool:
    """Whether its constructor, or that of a base in the same file, may."""
    if not (cls and cls.bases):
        return False
    constructor = next(iter(program.functions_named(cls, "__init__")), None)
    if constructor is None:
        return False
    if lists_of_layers(constructor):
        return True
    if any(hides_weights(each, program) for each in statements_of(constructor.body)):
        return True
    defined = program.outline(program.main).bindings
    bases = (each for base in cls.bases for each in defined.get(identifier(base), ()))
    return any(
        may_hide_weights(each.value, program)
        for each in bases
        if isinstance(each, ir.Define) and isinstance(each.value, ir.Class) and _precedes(each, cls)
    )


def adds_loose_layers(method: ir.Function, program: Program) -> bool:
    """Whether a method beside a `forward` may put new layers in a container that `forward` uses."""
    cls = class_around(method)
    if cls is None or method.name == "__init__" or Effect.BUILD not in program.effects.own(method):
        return False
    used = program.mentions.of_block(program.functions_named(cls, FORWARD))
    return any(_container_filled_by(each) in used for each in statements_of(method.body))


def _container_filled_by(statement: ir.Stmt) -> str:
    match statement:
        case ir.Assign(targets=[ir.Attribute(name=name)], value=value) if _is_container(value):
            return name
        case ir.Assign(targets=[ir.Subscript(owner=ir.Attribute(name=name))], value=ir.Call()):
            return name
        case ir.Evaluate(value=ir.Call(function=ir.Attribute(name="append", owner=owner))):
            return owner.name if isinstance(owner, ir.Attribute) else ""
    return ""


def hides_weights(statement: ir.Stmt, program: Program) -> bool:
    """Whether a statement of a constructor may, by itself or by a helper that it calls."""
    if not isinstance(statement, ir.Assign | ir.Evaluate):
        return False
    cls = class_around(statement)
    if cls is None:
        return False
    name = called_name(statement.value)
    if name == "requires_grad_" and isinstance(statement, ir.Evaluate):
        return _turns_an_attribute_on(statement.value)
    helpers = [*program.functions_named(cls, name)] if name != "__init__" else []
    defined = program.outline(statement.module).bindings.get(name, ())
    values = (each.value for each in defined if isinstance(each, ir.Define))
    helpers += [each for each in values if isinstance(each, ir.Function)]
    inner = (each for helper in helpers for each in statements_of(helper.body))
    kinds = (ir.Assign, ir.Return) if isinstance(statement, ir.Assign) else ir.Assign
    steps = (each for each in (statement, *inner) if isinstance(each, kinds))
    return any(_stores_loosely(each, cls, program) for each in steps)


def may_be_handed_over(site: Site, program: Program) -> bool:
    """Whether other code of its file registers what is stored here, or gives out its weights."""
    cls, own = class_around(site.node), site.activation.function
    if cls and any(program.functions_named(cls, "__setattr__")):
        return True
    name = identifier(site.node)
    users = program.users_of(site.node.module, name)
    others = (each for each in users if each and each is not own and not is_forward(each))
    return any(_hands_over(each, name, program) for each in others)


def _hands_over(function: ir.Function, name: str, program: Program) -> bool:
    calls = (each for each in walk(function.body) if isinstance(each, ir.Call))
    if any(called_name(e) in _REGISTERING and name in program.mentions.of(e) for e in calls):
        return not _makes_its_own(function, name, program)
    return any(word in function.name for word in _LISTING) and not function.name.startswith(
        _SETTING
    )


def _makes_its_own(function: ir.Function, name: str, program: Program) -> bool:
    """Another class's constructor may well have an attribute of the same name."""
    return function.name == "__init__" and stored(name) in program.mentions.of(function)


def is_a_comprehension(site: Site) -> bool:
    """Whether that is what is stored here, so that its length is only a setting."""
    statement = site.statement
    return isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Comprehension)


def _turns_an_attribute_on(call: ir.Expr) -> bool:
    match call:
        case ir.Call(function=ir.Attribute(owner=ir.Attribute(owner=ir.Name(name="self")))):
            return not any(isinstance(each, ir.Const) and not each.value for each in call.args)
    return False


def _stores_loosely(statement: ir.Stmt, cls: ir.Class, program: Program) -> bool:
    if not isinstance(statement, ir.Assign | ir.Return):
        return False
    if isinstance(statement, ir.Assign) and not isinstance(statement.targets[0], ir.Attribute):
        return False
    if _is_container(statement.value) or _names_a_container(statement.value):
        return Effect.BUILD in program.effects.own(cls)
    is_weight = not program.mentions.of(statement).isdisjoint(_MAKING_WEIGHTS)
    return is_weight and called_name(statement.value) != "Parameter"


def _names_a_container(value: ir.Expr | None) -> bool:
    if not isinstance(value, ir.Name):
        return False
    function = function_around(value)
    return function is not None and any(
        isinstance(each, ir.Assign)
        and identifier(each.targets[0]) == value.name
        and _is_container(each.value)
        for each in statements_of(function.body)
    )


def _precedes(definition: ir.Define, cls: ir.Class) -> bool:
    body = cls.module.body
    return cls.parent in body and definition in body[: body.index(cls.parent)]


def _is_container(value: ir.Expr | None) -> bool:
    if isinstance(value, ir.Display | ir.DictDisplay):
        items = value.items if isinstance(value, ir.Display) else value.values
        return not items or any(isinstance(each, ir.Call | ir.Display) for each in items)
    if isinstance(value, ir.Binary) and value.op in ("add", "mul"):
        return any(_is_container(each) or _is_blank(each) for each in (value.left, value.right))
    is_made = called_name(value) in ("list", "tuple", "dict", "OrderedDict", "defaultdict")
    return is_made or isinstance(value, ir.Comprehension)


def _is_blank(value: ir.Expr) -> bool:
    match value:
        case ir.Display(items=[ir.Const(value=None)]):
            return True
    return False
