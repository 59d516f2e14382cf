"""Which variables carry the state, and where each can be rebound once its loss is done with it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from autolint.analysis.failures import Failure
from autolint.analysis.gradient_cycle import written_backwards
from autolint.analysis.wording import owner
from autolint.fixes.edits import cutting, cycle
from autolint.fixes.edits.detaching import detached
from autolint.fixes.edits.naming import name_for, seen_from, variables
from autolint.fixes.patched_run import Edits, PatchedRun
from autolint.fixes.regressions import is_read_only
from autolint.fixes.text import scope, stmt
from autolint.fixes.text.expr import Change, spelling, start_of
from autolint.fixes.text.imports import imported
from autolint.fixes.titles import joined
from autolint.fixes.watching import Held, Read
from autolint.interpreter.context import Site
from autolint.interpreter.values.objects import Instance
from autolint.models.nn.modules import is_module, tree
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, identifier
from autolint.syntax.walk import walk

_IN_A_STEP = cycle.OF_THE_CYCLE - {"grad", "backward"} | {"update"}


class Spot(NamedTuple):
    """Where a state can be rebound: its name there, and the statement to follow.

    `is_set` says that its store has surely run by then. `headers` lead to each of its owners.
    """

    name: str
    anchor: ir.Stmt
    is_set: bool
    headers: tuple[str, ...] = ()

    def assign(self, value: str) -> list[Change]:
        lines = f"{self.name} = {value}"
        for header in reversed(self.headers):
            lines = stmt.nested(self.anchor, header, lines)
        return stmt.insert_after(self.anchor, lines)


def _old_reads(failure: Failure, run: PatchedRun) -> Iterator[Read]:
    """Where the failing iteration reads a variable that holds the graph of an earlier one."""
    now = failure.backward.site.iteration_of(failure.loop) if failure.loop else None
    for read in run.reads_between(now.started, failure.backward.site.clock) if now else ():
        is_old = not set(read.graphs).isdisjoint(failure.bridges)
        if is_old and spelling(read.site.node) and not _is_inert(read.site.node):
            yield read


def _is_inert(node: ir.Node) -> bool:
    """Whether what is done to the value at once, or to an item of it, passes no gradient."""
    user = node.parent
    if isinstance(user, ir.Subscript) and user.owner is node:
        return _is_inert(user)
    is_a_test = isinstance(user, ir.Binary) and user.op in ("is", "is not")
    return is_a_test or identifier(user) in cutting.INERT


def ways_in(failure: Failure, run: PatchedRun) -> list[ir.Node]:
    """The reads by which the failing iteration's ops take the old graph up."""
    users = (e for e in failure.backward.reached if not set(e.parents).isdisjoint(failure.bridges))
    statements = {site.statement for each in users for site in each.site.stack()}
    sites = (each.site for each in _old_reads(failure, run) if each.site.statement in statements)
    whole = (e.node for e in sites if not isinstance(e.node.parent, ir.Subscript | ir.Attribute))
    return [each for each in whole if each.module is run.module]


def carriers(failure: Failure, run: PatchedRun) -> list[Site]:
    """The last store to each variable through which the failing iteration gets the old graph."""
    found: dict[ir.Node, Site] = {}
    bindings = [each for node in failure.bridges for each in node.bindings]
    for read in _old_reads(failure, run):
        node, name = read.site.node, identifier(read.site.node)
        clock = read.site.clock
        own = (e.site for e in bindings if e.whole is read.value and e.site.clock <= clock)
        sites = [e for e in own if type(e.node) is type(node) and identifier(e.node) == name != ""]
        if sites and (last := max(sites, key=lambda site: site.clock)).clock < failure.boundary:
            found.setdefault(last.node, last)
    # A write to a part of a tensor keeps a graph without giving it a name.
    writes = (each.site for each in failure.bridges)
    found = found or {e.node: e for e in writes if e.node in scope.targets_in(e.statement)}
    return [*found.values()]


def after_the_backward(
    store: Site, state: ir.Node, failure: Failure, run: PatchedRun
) -> Iterator[Spot]:
    call, loop = failure.backward.site.node, failure.loop and failure.loop.node
    sites = [each.site for each in written_backwards(run.trace) if each.site.node is call]
    within = [each for each in sites if seen_from(store.activation, each)]
    backward = next(iter(within or (each for each in sites if each.clock > store.clock)), None)
    for site in backward.stack() if backward else ():
        name, stored = _spelled_at(site, state, store, run), seen_from(site.activation, store)
        name, headers = (name, ()) if name else _in_each_module(site, state, run)
        first = max(end_of_cycle(site.statement), (stored or site).statement, key=start_of)
        ends = (scope.block_of(e)[-1] for e in scope.outward(site.node) if e.parent is loop)
        for anchor in dict.fromkeys([first, *(ends if loop else ())]) if name else ():
            around = _around_only(store, site, anchor)
            is_sure = not any(isinstance(each, ir.If | ir.Try) for each in around)
            exists = is_sure or type(state) is not ir.Name or scope.is_bound_before(name, anchor)
            # After its loop, `states[depth]` is only the last of the states.
            counters = walk([each.target for each in around if isinstance(each, ir.For)])
            index = state.index if isinstance(state, ir.Subscript) else ()
            if exists and not any(scope.mentions(index, spelling(each)) for each in counters):
                yield Spot(name, anchor, is_sure, headers)


def _around_only(store: Site, site: Site, anchor: ir.Stmt) -> list[ir.Stmt]:
    """The statements that lead to the store, and end before the anchor does."""
    found: list[ir.Stmt] = []
    for each in store.stack():
        pair = scope.siblings(each.node, anchor) if each.activation is site.activation else None
        if pair:
            return found + scope.outward(each.node)[: scope.outward(each.node).index(pair[0]) + 1]
        found += scope.outward(each.node)
    return found


def _spelled_at(site: Site, state: ir.Node, store: Site, run: PatchedRun) -> str:
    function = store.activation.function
    is_global = function and spelling(state) in function.global_names
    if site.activation is store.activation or (is_global and not site.activation.function):
        return spelling(state)
    reads = run.reads_of(state.owner) if isinstance(state, ir.Attribute) else []
    name = name_for(reads[0].value, site, run) if len({each.value for each in reads}) == 1 else ""
    return name and f"{name}.{identifier(state)}"


def _in_each_module(site: Site, state: ir.Node, run: PatchedRun) -> tuple[str, tuple[str, ...]]:
    """For an attribute of layers that have no names at the site, but are all in one network."""
    reads = run.reads_of(state.owner) if isinstance(state, ir.Attribute) else []
    owners, attribute = {each.value for each in reads}, identifier(state)
    classes = {each.cls for each in owners if is_module(each)}
    named, item = variables(site, run), scope.free_name(site.node, "module", "layer", "submodule")
    for network, name in named.items() if len(classes) == 1 else ():
        parts = tree(run.machine, network).modules.values() if is_module(network) else ()
        holders = {each.cls for each in parts if is_module(each) and attribute in each.attrs}
        if owners <= set(parts) and holders == classes:
            known = named.get(classes.pop())
            test = f"isinstance({item}, {known})" if known else f'hasattr({item}, "{attribute}")'
            return f"{item}.{attribute}", (f"for {item} in {name}.modules():", f"if {test}:")
    return "", ()


def fields_of_a_record(failure: Failure, run: PatchedRun) -> Edits:
    """Cut the fields of an object that carries the state, such as a dataclass, after the step."""
    fields: dict[Instance, dict[str, Held]] = {}
    for read in _old_reads(failure, run):
        for each in run.reads_of(owner(read.site.node)):
            record, field = each.value, identifier(read.site.node)
            if type(record) is Instance and record.attrs.get(field) is read.value:
                fields.setdefault(record, {})[field] = read.held
    for site, (record, held) in product(failure.backward.site.stack(), fields.items()):
        if is_module(record) or not (name := name_for(record, site, run)):
            continue
        anchor = end_of_cycle(site.statement)
        cuts = {key: detached(f"{name}.{key}", [each], anchor) for key, each in held.items()}
        changes = [change for _, imports in cuts.values() for change in imports]
        lines = "\n".join(f"{name}.{key} = {cut}" for key, (cut, _) in cuts.items())
        if all(is_read_only(record, key) for key in held):
            replace, imports = imported("dataclasses.replace", anchor)
            options = ", ".join(f"{key}={cut}" for key, (cut, _) in cuts.items())
            lines, changes = f"{name} = {replace}({name}, {options})", changes + imports
        title = f"detach {joined([f'`{name}.{key}`' for key in cuts])} for the next iteration"
        yield title, [*changes, *stmt.insert_after(anchor, lines)]


def end_of_cycle(backward: ir.Stmt) -> ir.Stmt:
    def belongs(each: ir.Stmt) -> bool:
        return isinstance(each, ir.Evaluate) and called_name(each.value) in _IN_A_STEP

    return scope.run_from(backward, belongs)[-1]
