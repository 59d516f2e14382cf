"""Has a value that is computed too early, or only once, computed whenever it is needed."""

from __future__ import annotations

from collections.abc import Sequence

from autolint.analysis.wording import quoted
from autolint.autograd.events import Backward
from autolint.autograd.graph import Node, leaves_behind
from autolint.fixes.edits.naming import seen_from
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import Change, arguments, spelling, start_of, text_of
from autolint.fixes.watching import ingredients
from autolint.syntax import ir
from autolint.syntax.blocks import (
    called_name,
    enclosing,
    following,
    function_around,
    identifier,
    statements_of,
)
from autolint.syntax.walk import walk

_MOST_STATEMENTS = 4
_DRAWING = ("rand", "dropout", "bernoulli", "multinomial", "sample", "rsample")
_TAKING = ("next", "pop", "popleft", "popitem", "recv", "readline", "step")


def _stale_nodes(backward: Backward) -> tuple[list[Node], int]:
    """The failing nodes, and what was computed from them before the clock at which they spoiled."""
    spoilers = (each.write or each.freed_by for each in backward.errors)
    since = max((each.site.clock for each in spoilers if each), default=0)
    stale = {each.node for each in backward.errors}
    for node in reversed(backward.reached):
        if node.site.clock < since and not stale.isdisjoint(node.parents):
            stale.add(node)
    return sorted(stale, key=lambda node: node.serial), since


def recompute(backward: Backward, run: PatchedRun) -> Candidates:
    """Run the assignments that made the stale graph again, just before it is taken up."""
    stale, since = _stale_nodes(backward)
    for first in stale[0].site.stack() if stale else ():
        sites = [seen_from(first.activation, each.site) for each in stale]
        made = list(dict.fromkeys(each.statement for each in sites if each))
        names, own = scope.assigned_in(made), set(walk(made))
        uses = [each for name in names for each in scope.uses_of(name, made[0]) if each not in own]
        # An object such as a distribution holds its graph where no read shows it.
        takers = (
            read.site.statement
            for read in run.reads_between(since, backward.site.clock)
            if read.site.node in uses
            and not (read.tensors and backward.reached.keys().isdisjoint(read.graphs))
        )
        use = next(takers, None)
        if use is None or None in sites or not _is_repeatable(made, use, run):
            continue
        later = {use, *following(use)}
        others = [each for each in uses if later.isdisjoint(enclosing(each))]
        if use in following(made[0]):
            others = [each for each in others if start_of(each) < start_of(use)]
        what = f"`{', '.join(names)}` just before {quoted(use)}"
        if not others:
            yield Candidate(f"compute {what}", stmt.move(made, use, before=True))
        # What comes along without a graph, as a sample does, may not come out the same twice.
        elif len(names) == 1 or all(run.graphs_of(each) for each in others if run.reads_of(each)):
            lines = "\n".join(stmt.guarded(stmt.copy_of(each), each, use) for each in made)
            yield Candidate(f"recompute {what}", stmt.insert_before(use, lines))


def _is_repeatable(made: Sequence[ir.Stmt], use: ir.Stmt, run: PatchedRun) -> bool:
    """Whether the statements mean the same at the later place, and draw no other batch there."""
    for index, each in enumerate(made):
        if not isinstance(each, ir.Assign) or not each.value or _moves_on(each, run):
            return False
        is_separate = isinstance(each.value, ir.Display) and isinstance(each.targets[0], ir.Display)
        pending = set(scope.assigned_in(made[index:])) - set(scope.assigned_in(made[:index]))
        if is_separate or "" in pending or pending & set(map(spelling, walk(each.value))):
            return False
    entered = set(scope.outward(use)[1:]) - set(scope.outward(made[0]))
    if _draws(made) and any(isinstance(each, ir.For | ir.While) for each in entered):
        return False  # Noise that was drawn once would change with each iteration.
    return len(made) <= _MOST_STATEMENTS and scope.means_the_same(made, use)


def _draws(statements: Sequence[ir.Stmt]) -> bool:
    return any(called_name(each).startswith(_DRAWING) for each in walk(statements))


def _moves_on(statement: ir.Stmt, run: PatchedRun) -> bool:
    """Whether it takes an item from somewhere, or advances a counter or a state of an object."""
    stores = (e for e in scope.targets_in(run.callees_of(statement)) if type(e) is ir.Attribute)
    return run.speaks_of(statement, *_TAKING) or any(map(scope.is_updated, stores))


def uncache(backward: Backward, run: PatchedRun) -> Candidates:
    """A cache of what depends on the trained weights is out of date after one step."""
    stale = [e for e in _stale_nodes(backward)[0] if run.meant_to_train & set(leaves_behind(e))]
    functions = dict.fromkeys(it.activation.function for each in stale for it in each.site.stack())
    for each in (it for function in functions if function for it in function.decorators):
        # A plain property can be neither assigned nor deleted.
        name = identifier(each.parent)
        if identifier(each) == "cached_property" and not scope.times_set(name, run.code):
            yield Candidate(f"compute `{name}` each time", expr.replace(each, "property"))
    stores = [each for node in stale for each in node.bindings]
    for target in dict.fromkeys(each.site.node for each in stores):
        if isinstance(store := target.parent, ir.Assign) and not isinstance(target, ir.Name):
            if _draws([store]) or _is_made_of_a_batch(store, run):
                continue  # It would come out otherwise each time.
            yield Candidate(f"make {quoted(target)} a property", _as_property(store, run))
            # A state is made anew in each iteration, and a cache is not.
            if all(each in stores for each in run.bindings_at(target)):
                yield Candidate(f"stop caching {quoted(target)}", _unguarded(target, store))


def _is_made_of_a_batch(store: ir.Assign, run: PatchedRun) -> bool:
    """Whether the values of an argument go into it, and not only its size."""
    function = function_around(store)
    names = (each.name for each in function.parameters) if function else ()
    uses = (each for name in names for each in scope.uses_of(name, store))
    given = {it for each in uses for read in run.reads_of(each) for it in read.tensors}
    stored = (each for read in run.reads_of(store.value) for each in read.tensors)
    return any(not e.integral for e in given & ingredients(stored, given.__contains__))


def _unguarded(target: ir.Node, store: ir.Assign) -> list[Change]:
    """Either the store runs only if the cache lacks the value, or an earlier hit returns."""
    cache = spelling(target.owner if isinstance(target, ir.Subscript) else target)
    branches = (each for each in statements_of(scope.scope_of(store)) if isinstance(each, ir.If))
    for guard in (e for e in branches if scope.mentions(e.test, cache) and not e.otherwise):
        if store in guard.then:
            return stmt.move_out(guard.then[0])
        if isinstance(guard.then[-1], ir.Return) and store in following(guard):
            return stmt.remove([guard])
    return []


def _as_property(store: ir.Assign, run: PatchedRun) -> list[Change]:
    """For an attribute that `__init__` derives from the parameters alone."""
    init, name, parts = store.parent, identifier(store.targets[0]), list(walk(store))
    if not (isinstance(init, ir.Function) and init.name == "__init__" and store.value):
        return []
    variables = {each.name for each in parts if isinstance(each, ir.Name)} - {"self"}
    attributes = {each.name for each in parts if isinstance(each, ir.Attribute)}
    is_pure = all(run.graphs_of(each) for each in parts if isinstance(each, ir.Call))
    counts = {each: scope.times_set(each, run.code) for each in variables | attributes}
    is_fixed = all(count <= (each in attributes) for each, count in counts.items())
    is_own = scope.assigned_in(store) == [f"self.{name}"]
    if not (is_pure and is_fixed and is_own) or variables & init.local_names:
        return []
    lines = stmt.nested(store, f"\n@property\ndef {name}(self):", f"return {text_of(store.value)}")
    return [*stmt.remove([store]), *stmt.insert_after(scope.outward(init)[0], lines)]


def one_by_one(backward: Backward) -> Candidates:
    """A list of losses that only the next loop uses, with a step for each, becomes a generator."""
    for store in (each.statement for each in backward.errors[0].node.site.stack()):
        value = store.value if isinstance(store, ir.Assign) else None
        loop = next(iter(following(store)), None)
        if type(value) is ir.Comprehension and value.kind == "list" and type(loop) is ir.For:
            is_lazy = called_name(loop.iterable) in ("zip", "enumerate")
            sources = arguments(loop.iterable) if is_lazy else [loop.iterable]
            uses = scope.uses_of(scope.assigned_in(store)[0], loop)[1:]
            # A generator would see whatever the loop assigns.
            is_alike = scope.means_the_same([store], loop.body[0])
            if is_alike and len(uses) == 1 and uses[0] in sources:
                changes = expr.replace(value, f"({text_of(value)[1:-1]})")
                yield Candidate("compute each loss just before its backward", changes)
