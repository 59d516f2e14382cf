"""Which opaque factors of a product are settings, such as the weight of a loss, with no graph."""

from __future__ import annotations

from collections.abc import Container

from autolint.autograd.graph import MAYBE, ancestors
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Unknown, Val
from autolint.interpreter.values.objects import Instance
from autolint.models.opaque.names import Hint, hints
from autolint.models.tensor.values import may_be_tensor, tracked, usage
from autolint.syntax import ir
from autolint.syntax.blocks import (
    class_around,
    flat_targets,
    function_around,
    identifier,
    statements_of,
)
from autolint.syntax.walk import walk


def is_a_setting(site: Site, factor: Val) -> bool:
    """Whether it is read from a configuration, or from what a constructor has stored for good."""
    product = site.node
    if not (isinstance(product, ir.Binary) and may_be_tensor(factor)):
        return False
    if _may_have_a_graph(site, factor):
        return False
    whole, receiver = factor.owner, site.activation.receiver
    if isinstance(whole, Unknown) and isinstance(receiver, Instance):
        if receiver.attrs.get(whole.name) is whole and _is_set_once(product, whole.name):
            return True
    given = _arguments_of_the_loop(site)
    return _reads_settings(product.left, given) or _reads_settings(product.right, given)


def _arguments_of_the_loop(site: Site) -> set[str]:
    """What the function that has the whole training loop is handed, and never assigns."""
    function = site.activation.function
    loops = [each.loop for each in site.iterations() if not each.loop.repeats]
    if function is None or not loops or function_around(loops[-1].node) is not function:
        return set()
    stores = (each for each in statements_of(function.body) if isinstance(each, ir.Assign))
    assigned = {identifier(each) for store in stores for each in flat_targets(store.targets)}
    return {each.name for each in function.parameters} - assigned


def _may_have_a_graph(site: Site, factor: Unknown) -> bool:
    """A call before the loops has rather loaded a configuration."""
    behind = ancestors([tensor.node]) if (tensor := tracked(factor)) else ()
    began = min((each.loop.started for each in site.iterations()), default=0)
    is_computed = any(e.exists > MAYBE or (e.call and e.site.clock >= began) for e in behind)
    return is_computed or usage(factor).is_tensor


def _reads_settings(node: ir.Expr, given: Container[str] = ()) -> bool:
    """As `self.weight`, `config["weights"][0]` and `1 - args.weight` do, or a `given` name."""
    match node:
        case ir.Name(name=name) | ir.Subscript(owner=ir.Name(name=name)) if name in given:
            return True
        case ir.Attribute(owner=ir.Name(name="self")):
            return _is_set_once(node, node.name)
        case ir.Attribute(owner=owner) | ir.Subscript(owner=owner):
            return Hint.SETTINGS in hints(identifier(owner)) or _reads_settings(owner)
        case ir.Binary(left=ir.Const(), right=other) | ir.Binary(left=other, right=ir.Const()):
            return _reads_settings(other, given)
    return False


def _is_set_once(reader: ir.Node, name: str) -> bool:
    """Whether only the constructor of the class around the reader stores this attribute."""
    cls = class_around(reader)
    stores = (each for each in walk(cls.body if cls else ()) if isinstance(each, ir.Assign))
    own = (each for each in stores if name in map(identifier, walk(each.targets)))
    return {identifier(function_around(each)) for each in own} == {"__init__"}
