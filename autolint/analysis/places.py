"""What kind of place a site is, for rules, which read no syntax themselves."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import dropwhile

from autolint.interpreter.context import Loop, Site
from autolint.models.conventions import is_forward, is_test
from autolint.models.nn.modules import is_module
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, class_around, enclosing, following, identifier
from autolint.syntax.walk import walk

_REGISTERING = ("setattr", "add_module", "register_parameter", "append")


def place_of(site: Site) -> Hashable:
    """Equal for sites at the same node, reached through the same calls."""
    return tuple(each.node for each in site.stack())


def is_variable(site: Site) -> bool:
    return isinstance(site.node, ir.Name)


def is_local_variable(site: Site) -> bool:
    function, node = site.activation.function, site.node
    return function is not None and isinstance(node, ir.Name) and node.name in function.local_names


def is_attribute(site: Site) -> bool:
    return isinstance(site.node, ir.Attribute)


def is_returned(site: Site) -> bool:
    return isinstance(site.statement, ir.Return)


def is_call(site: Site) -> bool:
    return isinstance(site.node, ir.Call)


def may_be_none(site: Site) -> bool:
    """Whether the author allows for None here: it is tested, asserted on, or shown by a cell."""
    node, statement = site.node, site.statement
    is_shown = called_name(node.parent) == "print" and node.module.source.is_notebook
    if isinstance(statement, ir.Assert) or (is_shown and site.iteration is None):
        return True
    if any(identifier(each) in ("is_leaf", "grad_fn") for each in walk([statement])):
        return True  # It shows how autograd works.
    if isinstance(statement, ir.Evaluate) and statement.displayed:
        if all(isinstance(each, ir.Display | ir.Stmt) for each in enclosing(node.parent)):
            return True
    tests = [each.test for each in enclosing(node) if isinstance(each, ir.If | ir.Conditional)]
    if any(node.module.text(each) == node.module.text(node) for each in tests):
        return True
    return any(
        isinstance(each, ir.Binary)
        and each.op in ("is", "is not")
        and node.module.text(each.left) == node.module.text(node)
        for each in walk([node.parent or node, *tests])
    )


def is_deleted_next(site: Site) -> bool:
    """Whether it calls a method of a variable, and the next statement deletes that variable."""
    match site.node, following(site.statement):
        case ir.Call(function=ir.Attribute(owner=ir.Name(name=name))), [ir.Delete() as last, *_]:
            return name in map(identifier, last.targets)
    return False


def copies_to_a_gpu(site: Site) -> bool:
    """Whether it is a call such as `model(batch.cuda())`, which does not get `batch` itself."""
    return isinstance(site.node, ir.Call) and "cuda" in map(called_name, site.node.args)


def fills_a_table(site: Site) -> bool:
    """Whether its statement stores to a part of an attribute, as a memory bank is filled."""
    match site.statement:
        case ir.Assign(targets=[ir.Subscript(owner=ir.Attribute(), index=index)]):
            return not isinstance(index, ir.Const)
    return False


def is_in_forward(site: Site) -> bool:
    return is_forward(site.activation.function)


def is_in_test(site: Site) -> bool:
    return any(is_test(each.activation.function) for each in site.stack())


def is_lookup(site: Site) -> bool:
    """Whether a module's constructor reads an item of a container here."""
    return isinstance(site.node, ir.Subscript) and builds_a_module(site)


def builds_a_module(site: Site) -> bool:
    return _is_in_a_constructor(site) and is_module(site.activation.receiver)


def writes_items(site: Site) -> bool:
    node = site.node
    return isinstance(node.target if isinstance(node, ir.Augment) else node, ir.Subscript)


def writes_at_a_given_offset(site: Site) -> bool:
    """As `cache[:, start : start + n] = x` does for a caller who decodes a token at a time."""
    function, node = site.activation.function, site.node
    if function is None or not isinstance(node, ir.Subscript):
        return False
    starts = (each.start for each in walk(node.index) if isinstance(each, ir.Slice))
    given = {each.name for each in function.parameters}
    return any(isinstance(each, ir.Name) and each.name in given for each in starts)


def reads_its_target(site: Site) -> bool:
    """As `x = x.update(y)` and `x = scheduler.step(y, x)` do."""
    statement, name = site.statement, identifier(site.node)
    value = statement.value if isinstance(statement, ir.Assign) else None
    return any(identifier(each) == name for each in walk([value] if value else []))


def is_in_a_finished_cell(site: Site) -> bool:
    """Whether a notebook's saved output shows that the code here has run without an error."""
    *_, outermost = site.stack()
    module = outermost.node.module
    cells = module.source.finished_cells
    return bool(cells) and module.span(outermost.node).cell in cells


def forward_calls(site: Site) -> list[Site]:
    """The calls of a `forward` that are running at the site, innermost first."""
    running = (each.activation for each in site.stack())
    return [each.caller for each in running if each.caller and is_forward(each.function)]


def is_module_attribute(site: Site) -> bool:
    """Whether it is an attribute that a module's constructor sets."""
    return is_attribute(site) and builds_a_module(site)


def made_for_one_forward(site: Site) -> Site | None:
    """The call in a `forward` or its helper that makes a layer here, unless something keeps it."""
    frames = list(dropwhile(_is_in_a_constructor, site.stack()))
    for each in frames:
        function, receiver = each.activation.function, each.activation.receiver
        if function is None or receiver is not frames[0].activation.receiver or _keeps(function):
            break
        if is_forward(function):
            return frames[0] if is_call(frames[0]) else None
    return None


def _is_in_a_constructor(site: Site) -> bool:
    return identifier(site.activation.function) == "__init__"


def _keeps(function: ir.Function) -> bool:
    nodes = list(walk(function.body))
    targets = (target for node in nodes if isinstance(node, ir.Assign) for target in node.targets)
    is_stored = any(isinstance(each, ir.Attribute | ir.Subscript) for each in targets)
    return is_stored or any(called_name(each) in _REGISTERING for each in nodes)


def handing_call(site: Site, made: Site) -> Site | None:
    """The outermost call around the site that began after the value was made."""
    calls = [each for each in site.stack() if each.clock > made.clock][1:]
    return next(filter(is_call, reversed(calls)), None)


def outside_wrappers(site: Site, method: str) -> Site:
    """The call itself; or if a method of that name only passes it on, the call of that method."""
    calls = (each for each in site.stack() if identifier(each.activation.function) != method)
    return next(filter(is_call, calls), site)


def is_in_helper(site: Site, other: Site) -> bool:
    """Whether the site's innermost loop stands in a call of its own, which the other is not in."""
    loop = site.iteration.loop if site.iteration else None
    is_own = loop is not None and loop.node in enclosing(site.node)
    return is_own and all(each.activation is not site.activation for each in other.stack())


def is_outside_its_loop(site: Site) -> bool:
    """Whether the innermost loop that is running stands in a caller."""
    return site.iteration is not None and site.iteration.loop.node not in enclosing(site.node)


def is_written_loop(loop: Loop) -> bool:
    return isinstance(loop.node, ir.For | ir.While)


def is_for_loop(loop: Loop) -> bool:
    return isinstance(loop.node, ir.For)


def is_counting_loop(loop: Loop, *, by_one: bool = False) -> bool:
    items = loop.node.iterable if isinstance(loop.node, ir.For) else None
    if not isinstance(items, ir.Call) or called_name(items) != "range":
        return False
    return not (by_one and len(items.args) == 3)


def is_along_an_inner_axis(loop: Loop) -> bool:
    """Whether it visits each position within one batch, as `for t in range(x.size(1))` does."""
    nodes = walk([loop.node.iterable]) if isinstance(loop.node, ir.For) else ()
    counts = (e for e in nodes if isinstance(e, ir.Call) and called_name(e) == "range")
    return any(
        _is_an_inner_size(e) for call in counts if len(call.args) < 3 for e in walk(call.args)
    )


def _is_an_inner_size(node: ir.Node) -> bool:
    match node:
        case ir.Call(function=ir.Attribute(name="size"), args=(ir.Const(value=axis),)):
            return axis != 0
        case ir.Subscript(owner=ir.Attribute(name="shape"), index=ir.Const(value=axis)):
            return axis != 0
    return False


def insists_on_eval_mode(site: Site) -> bool:
    """Whether a module's own `train` asks for eval mode, whatever it is told."""
    function, call = site.activation.function, site.node
    if function is None or function.name != "train" or not is_module(site.activation.receiver):
        return False
    is_override = len(function.parameters) == 2 and isinstance(call, ir.Call)
    return is_override and function.parameters[1].name not in _names([call])


def _names(nodes: Sequence[ir.Node]) -> Iterator[str]:
    return (each.name for each in walk(nodes) if isinstance(each, ir.Name))


def ignores_its_items(loop: Loop) -> bool:
    """Whether it only counts, as `for _ in range(n)` does."""
    node = loop.node
    if not isinstance(node, ir.For) or not isinstance(node.target, ir.Name):
        return False
    return is_counting_loop(loop) and node.target.name not in _names(node.body)


def goes_over_an_outer_item(loop: Loop) -> bool:
    """As `for clip in clips` does within `for clips, labels in loader`."""
    inner, outer = loop.node, loop.outer.loop.node if loop.outer else None
    if not (isinstance(inner, ir.For) and isinstance(outer, ir.For) and outer in enclosing(inner)):
        return False
    return not set(_names([outer.target])).isdisjoint(_names([inner.iterable]))


def calls_its_items(loop: Loop) -> bool:
    """As `for network in ensemble` does."""
    node = loop.node
    if not isinstance(node, ir.For):
        return False
    items = set(_names([node.target]))
    calls = (each for each in walk(node.body) if isinstance(each, ir.Call))
    return any(isinstance(e.function, ir.Name) and e.function.name in items for e in calls)


def is_a_loss_attribute(site: Site) -> bool:
    """Whether it is an attribute on which some method of its class calls `backward()`."""
    target, cls = site.node, class_around(site.node)
    if not isinstance(target, ir.Attribute) or cls is None:
        return False
    methods = (e for e in walk(cls.body) if isinstance(e, ir.Attribute) and e.name == "backward")
    return any(isinstance(e.owner, ir.Attribute) and e.owner.name == target.name for e in methods)


def runs_in_every_iteration(site: Site, loop: Loop) -> bool:
    """Whether it stands in the loop's own body, under no condition."""
    around = (each for each in enclosing(site.node) if each is loop.node or type(each) is ir.If)
    return next(around, None) is loop.node
