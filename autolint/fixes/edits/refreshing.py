"""Has a value that is computed too early, or only once, computed whenever it is needed."""

from __future__ import annotations

from collections.abc import Sequence

from autolint.analysis.wording import quoted
from autolint.autograd.events import Backward
from autolint.autograd.graph import Node, leaves_behind
from autolint.fixes.edits.naming import seen_from
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import Change, end_of, spelling, start_of, text_of
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, enclosing, identifier
from autolint.syntax.walk import walk

_MOST_STATEMENTS = 4


def stale_nodes(backward: Backward) -> tuple[list[Node], int]:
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
    stale, since = stale_nodes(backward)
    for first in stale[0].site.stack() if stale else ():
        sites = [seen_from(first.activation, each.site) for each in stale]
        made = list(dict.fromkeys(each.statement for each in sites if each))
        names = list(dict.fromkeys(map(spelling, scope.targets_in(made))))
        uses = [
            each
            for name in names
            for each in scope.uses_of(name, made[0])
            if each not in scope.targets_in(made)
        ]
        takers = (
            read.site
            for each in uses
            for read in run.reads_of(each)
            if since <= read.site.clock <= backward.site.clock
            and scope.outward(each)[0] not in made
            if not backward.reached.keys().isdisjoint(read.graphs) or _holds(read.value, first, run)
        )
        taker = min(takers, key=lambda site: site.clock, default=None)
        if taker is None or None in sites or not _is_repeatable(made, taker.statement, run):
            continue
        use = taker.statement
        later = {*made, use, *scope.following(use)}
        others = [each for each in uses if later.isdisjoint(enclosing(each))]
        if use in scope.following(made[0]):
            others = [each for each in others if start_of(each) < start_of(use)]
        # What comes along without a graph, as a sample does, may not come out the same twice.
        if len(names) > 1 and any(
            run.reads_of(each) and not run.graphs_of(each) for each in others
        ):
            continue
        name = f"`{', '.join(names)}`"
        place = f"just before {quoted(use)}"
        if others:
            yield Candidate(
                f"compute {name} again {place}",
                stmt.insert_before(use, "\n".join(map(stmt.copy_of, made))),
            )
        else:
            yield Candidate(f"move {name} to {place}", stmt.move(made, use, before=True))


def _holds(value: object, made: Site, run: PatchedRun) -> bool:
    """Whether it is an object, such as a distribution, that the statement built on a graph."""
    statement = made.statement
    reads = run.reads_of(statement.value) if isinstance(statement, ir.Assign) else ()
    return any(read.value is value and not read.tensors for read in reads)


def _is_repeatable(made: Sequence[ir.Stmt], use: ir.Stmt, run: PatchedRun) -> bool:
    """Whether the statements mean the same at the later place, and draw no other batch there."""
    assigned = set(map(spelling, scope.targets_in(made)))
    for each in made:
        if not isinstance(each, ir.Assign) or not each.value or "next" in run.words(each):
            return False
        is_separate = isinstance(each.value, ir.Display) and isinstance(each.targets[0], ir.Display)
        if is_separate or assigned & set(map(spelling, walk(each.value))) or "" in assigned:
            return False
        assigned -= set(map(spelling, scope.targets_in(each)))
    return len(made) <= _MOST_STATEMENTS and means_the_same(made, use)


def means_the_same(old: Sequence[ir.Stmt], new: ir.Stmt) -> bool:
    """Whether they stay in their `with` blocks, and no variable of theirs changes on the way."""
    around = set(enclosing(new))
    if any(
        isinstance(each, ir.With) and each not in around for it in old for each in enclosing(it)
    ):
        return False
    entered = [
        each
        for each in around - set(enclosing(old[0]))
        if isinstance(each, ir.For | ir.While | ir.Function)
    ]
    start, end = start_of(old[0]), max([start_of(new), *map(end_of, entered)])
    places = set(map(spelling, walk(old))) - {""}
    hidden = (
        it.name for each in entered if isinstance(each, ir.Function) for it in each.parameters
    )
    changed = (
        each for each in scope.targets_in(scope.scope_of(old[0])) if spelling(each) in places
    )
    return places.isdisjoint(hidden) and not any(
        start < start_of(each) < end and scope.outward(each)[0] not in old for each in changed
    )


def uncache(backward: Backward, run: PatchedRun) -> Candidates:
    """A cache of what depends on the trained weights is out of date after one step."""
    trained = run.meant_to_train
    stale = [
        each for each in stale_nodes(backward)[0] if not trained.isdisjoint(leaves_behind(each))
    ]
    for function in dict.fromkeys(
        it.activation.function for each in stale for it in each.site.stack()
    ):
        # A plain property can be neither assigned nor deleted.
        for decorator in (
            function.decorators if function and not _times_set(function.name, run) else ()
        ):
            if identifier(decorator) == "cached_property":
                yield Candidate(
                    f"compute `{identifier(function)}` each time",
                    expr.replace(decorator, "property"),
                )
    for target in dict.fromkeys(it.site.node for each in stale for it in each.bindings):
        statement = target.parent
        if isinstance(statement, ir.Assign) and not isinstance(target, ir.Name):
            yield from _as_property(target, statement, run)
            # A state is made anew in each iteration, and a cache is not.
            if set(run.bindings_at(target)) <= {it for each in stale for it in each.bindings}:
                yield Candidate(f"stop caching {quoted(target)}", _unguarded(target, statement))


def _unguarded(target: ir.Node, store: ir.Assign) -> list[Change]:
    """Either the store runs only if the cache lacks the value, or an earlier hit returns."""
    cache, guard = (
        spelling(target.owner if isinstance(target, ir.Subscript) else target),
        store.parent,
    )
    if isinstance(guard, ir.If) and scope.mentions(guard.test, cache):
        return stmt.move_out(guard.then[0])
    hits = (
        each for each in scope.scope_of(store) if isinstance(each, ir.If) and not each.otherwise
    )
    exits = [
        each
        for each in hits
        if scope.mentions(each.test, cache) and isinstance(each.then[-1], ir.Return)
    ]
    return (
        stmt.remove(exits)
        if isinstance(target, ir.Subscript) or isinstance(store.value, ir.Name)
        else []
    )


def _as_property(target: ir.Node, store: ir.Assign, run: PatchedRun) -> Candidates:
    """For an attribute that `__init__` derives from the parameters alone."""
    init, value, name = store.parent, store.value, identifier(target)
    if not (
        isinstance(init, ir.Function) and init.name == "__init__" and init.parameters and value
    ):
        return
    owner, parts = init.parameters[0].name, list(walk(value))
    if spelling(target) != f"{owner}.{name}" or not isinstance(init.parent, ir.Define):
        return
    is_pure = all(run.graphs_of(each) for each in parts if isinstance(each, ir.Call))
    variables = {each.name for each in parts if isinstance(each, ir.Name)} - {owner}
    if (
        is_pure
        and not variables & init.local_names
        and not any(_times_set(each, run) for each in variables)
    ):
        if all(
            _times_set(each.name, run) <= 1
            for each in walk([target, value])
            if isinstance(each, ir.Attribute)
        ):
            body = f"{stmt.indent_unit(init.parent)}return {text_of(value)}"
            lines = f"\n@property\ndef {name}({owner}):\n{body}"
            changes = [*stmt.remove([store]), *stmt.insert_after(init.parent, lines)]
            yield Candidate(f"compute {quoted(target)} each time, as a property", changes)


def _times_set(name: str, run: PatchedRun) -> int:
    """How often anything of this name is assigned, deleted, or given as a string."""
    strings = sum(isinstance(each, ir.Const) and each.value == name for each in walk(run.code))
    return strings + sum(identifier(each) == name for each in scope.targets_in(run.code))


def one_by_one(backward: Backward) -> Candidates:
    """A list of losses that only the next loop uses, with a step for each, becomes a generator."""
    for site in backward.errors[0].node.site.stack():
        match site.statement, scope.following(site.statement):
            case ir.Assign(targets=[ir.Name() as name], value=ir.Expr() as value), [
                ir.For() as loop,
                *_,
            ]:
                source = loop.iterable
                lazy = (
                    source.args
                    if isinstance(source, ir.Call) and called_name(source) in ("zip", "enumerate")
                    else [source]
                )
                is_its_only_use = scope.uses_of(name.name, loop)[1:] == scope.mentions(
                    lazy, name.name
                )
                # A generator would see whatever the loop assigns.
                if is_its_only_use and means_the_same([site.statement], loop.body[0]):
                    yield Candidate(
                        "compute each loss just before its backward", _as_generator(value)
                    )


def _as_generator(value: ir.Expr) -> list[Change]:
    """For a list comprehension, or for calls of one function that are written out."""
    if isinstance(value, ir.Comprehension) and value.kind == "list":
        return expr.replace(value, f"({text_of(value)[1:-1]})")
    items = value.items if isinstance(value, ir.Display) else ()
    calls = [each for each in items if isinstance(each, ir.Call) and not each.keywords]
    if len(calls) < len(items) or len({text_of(each.function) for each in calls}) != 1:
        return []
    batches = ", ".join(f"[{', '.join(map(text_of, each.args))}]" for each in calls)
    return expr.replace(value, f"({text_of(calls[0].function)}(*inputs) for inputs in [{batches}])")
