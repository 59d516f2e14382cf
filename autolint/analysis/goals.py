"""What code that an execution did not run might add to the autograd story."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TypeGuard

from autolint.analysis.gradient_cycle import written_backwards
from autolint.analysis.previews import Previews
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward, Optimizer
from autolint.autograd.graph import LIKELY, Node, leaves_behind
from autolint.autograd.weights import Frozen, StateTaken
from autolint.interpreter.effects import Effect, union
from autolint.interpreter.modules import Program
from autolint.models.conventions import FORWARD, is_forward
from autolint.models.tensor import protocol
from autolint.project.outline import Import
from autolint.syntax import ir
from autolint.syntax.blocks import (
    blocks_of,
    called_name,
    drops_a_result,
    enclosing,
    flat_targets,
    function_around,
    identifier,
    simple_statements,
    statements_of,
)
from autolint.syntax.module import Module
from autolint.syntax.walk import walk

_TRAINS = Effect.TRAIN | Effect.STEP
_ON_GRAPHS = Effect.MUTATE | Effect.FRAGILE | Effect.CUT
# These matter wherever they stand. Other effects matter only where a graph is being built.
_SETS_UP = _TRAINS | Effect.GRADIENT | Effect.RESCALE | Effect.BUILD
_IN_TRAINING = _SETS_UP | Effect.SET_MODE | Effect.CUT
_DROPPING_A_GRAPH = frozenset({"item", "detach", "data", "float", "tolist"})
_MOVES = ("cuda", "to")
_USING_WEIGHTS = frozenset({"save", "load_state_dict"})
_WITHOUT_GRAPH = frozenset({"no_grad", "inference_mode"})
# They wrap a model, or schedule its rate, and leave its story as it is.
_NEUTRAL = frozenset({"DataParallel", "DistributedDataParallel", "SyncBatchNorm", "lr_scheduler"})


class Goals:
    """Judges by effect summaries, and by where in the program the trace built its graphs."""

    def __init__(self, program: Program, previews: Previews, trace: Trace) -> None:
        self._program = program
        self._previews = previews
        self._trace = trace

    def trains(self, statement: ir.Stmt) -> bool:
        """Whether it reaches a part of the gradient cycle that the trace did not."""
        own, words = self._program.effects.own(statement), self._program.mentions.of(statement)
        if own & _TRAINS or "numpy" in words:
            is_near = statement.module is self._program.main or self._is_hot(statement)
            return is_near or Effect.BACKWARD in own
        return bool(self._of_callees(statement) & Effect.TRAIN)

    def may_add_a_term(self, branch: ir.Node) -> bool:
        """Whether it is in a `forward` while a loss has no weights, as if each term had a flag."""
        return is_forward(function_around(branch)) and self._has_an_empty_loss

    @cached_property
    def _has_an_empty_loss(self) -> bool:
        return not all(leaves_behind(*each.root_nodes) for each in written_backwards(self._trace))

    def is_risky(self, statement: ir.Stmt) -> bool:
        """Whether it is worth reaching even by a guess at a condition that is not known."""
        own, words = self._program.effects.own(statement), self._program.mentions.of(statement)
        if own & Effect.RESCALE or (own & Effect.GRADIENT and "optim" not in words):
            return statement.module is self._program.main or self._is_hot(statement)
        if self._moves_what_is_optimised(statement):
            return True
        if self._trace.entry.is_library_code:
            is_graph_code = self._is_hot(statement) and (
                own & (_ON_GRAPHS | Effect.STORE)
                or self._of_callees(statement) & Effect.MUTATE
                or (drops_a_result(statement) and any(map(protocol.has_method, words)))
            )
            return bool(is_graph_code) or "inplace" in words or not words.isdisjoint(self._criteria)
        if self._uses_a_snapshot(statement):
            return True
        if not self._is_hot(statement):
            return False
        if _keeps_a_snapshot(statement) or ("append" in words and self._uses_a_graph(words)):
            return True
        effect = self._program.effects.of(statement) & Effect.SET_MODE | self._of_callees(statement)
        if self._trace.events(Frozen):  # The method that has frozen weights may also thaw them.
            effect |= self._program.effects.of(statement) & Effect.GRADIENT
        return bool(own & Effect.FRAGILE or effect & (Effect.SET_MODE | Effect.GRADIENT))

    def _uses_a_snapshot(self, statement: ir.Stmt) -> bool:
        words = self._program.mentions.of(statement)
        return not words.isdisjoint(_USING_WEIGHTS) and not words.isdisjoint(self._snapshots)

    @cached_property
    def _snapshots(self) -> set[str]:
        """The variables and attributes in which a loop has kept a bare `state_dict()`."""
        taken = (e.site.statement for e in self._trace.events(StateTaken) if e.site.iteration)
        return {identifier(each.targets[0]) for each in taken if _keeps_a_snapshot(each)}

    def _uses_a_graph(self, words: frozenset[str]) -> bool:
        return words.isdisjoint(_DROPPING_A_GRAPH) and not words.isdisjoint(self._graph_names)

    def matters(self, branch: ir.Node) -> bool:
        """Whether the way that an option sends this branch may change the story."""
        if isinstance(branch, ir.Call):  # A library's model has asked.
            return True
        if isinstance(branch, ir.Assert) or self._program.effects.only_reports(branch):
            return False
        if not isinstance(branch, ir.If):
            statement = branch.module.statement(branch)
            if isinstance(branch, ir.Conditional) and not blocks_of(statement):
                return self._changes_training(statement) or self._sets_up(statement)
            return self._feeds_a_test(statement)
        visits = self._trace.visits
        skipped = [arm for arm in blocks_of(branch) if arm and arm[0] not in visits]
        if skipped and all(map(self._only_cuts, skipped)):
            return False
        return self._changes_training(branch) or any(
            self._feeds_a_test(each) or (each not in visits and self._sets_up(each))
            for each in simple_statements((branch,))
        )

    def _changes_training(self, statement: ir.Stmt) -> bool:
        effects, mentions = self._program.effects, self._program.mentions
        is_hot = self._is_hot(statement)
        for each in simple_statements((statement,)):
            words = mentions.of(each)
            if not words.isdisjoint(("requires_grad", "requires_grad_", "detach", "eval")):
                return True
            if not is_hot or effects.only_reports(each.parent):
                continue
            if isinstance(each, ir.Jump) and each.kind == "continue":
                return True
            if (effects.of(each) | self._of_callees(each)) & _IN_TRAINING:
                return True
            if "item" not in words and not words.isdisjoint(self._graph_names):
                return True
        return False

    def _moves_what_is_optimised(self, statement: ir.Stmt) -> bool:
        if not isinstance(statement, ir.Assign) or called_name(statement.value) not in _MOVES:
            return False
        leaves = (leaf for each in self._trace.events(Optimizer) for leaf in each.leaves)
        loose = (each for each in leaves if not each.tensor.is_parameter)
        names = {identifier(each.site.node) for leaf in loose for each in leaf.bindings}
        return identifier(statement.targets[0]) in names

    def _sets_up(self, statement: ir.Stmt) -> bool:
        if not _NEUTRAL.isdisjoint(self._program.mentions.of(statement)):
            return False
        return bool((self._program.effects.own(statement) | self._of_callees(statement)) & _SETS_UP)

    def _is_hot(self, node: ir.Node) -> bool:
        """Whether it stands in a loop that builds a graph, or in a function called from one."""
        return not self._hot.isdisjoint(enclosing(node))

    @cached_property
    def _criteria(self) -> set[str]:
        """The attributes in which the entry's constructor keeps a loss that can be misused."""
        constructor, effects = self._trace.entry.constructor, self._program.effects
        statements = statements_of(constructor.body) if constructor else ()
        stores = (each for each in statements if isinstance(each, ir.Assign))
        made = (each for each in stores if called_name(each.value).endswith("Loss"))
        return {identifier(each.targets[0]) for each in made if Effect.FRAGILE in effects.own(each)}

    @cached_property
    def _graph(self) -> list[Node]:
        return [node for node in self._trace.tape.nodes if node.exists >= LIKELY]

    @cached_property
    def _hot(self) -> set[ir.Node | None]:
        trace = self._trace
        sites = [node.site for node in self._graph] + [each.site for each in trace.events(Backward)]
        hot: set[ir.Node | None] = set()
        for site in {(site.activation, site.iteration): site for site in sites}.values():
            hot.update(each.loop.node for each in site.iterations())
            runs = (each.activation for each in site.stack())
            hot.update(run.function for run in runs if run.caller and run.caller.iteration)
        if trace.entry.is_library_code:
            hot |= {trace.entry.function, *self._builders_of_the_call()}
        return hot

    def _builders_of_the_call(self) -> Iterator[ir.Function | None]:
        """Without the constructors, whose only ops are those that set the first weights."""
        assumed = self._trace.differentiated
        began = assumed.site.clock if assumed else 0
        sites = (node.site for node in self._trace.tape.nodes if node.site.clock > began)
        for site in {site.activation: site for site in sites}.values():
            yield from (each.activation.function for each in site.stack())

    @cached_property
    def _graph_names(self) -> set[str]:
        """The variables and attributes that have held a graph, and the parameters of a forward."""
        names = {identifier(each.site.node) for node in self._graph for each in node.bindings}
        forwards = filter(is_forward, self._trace.called)
        return names | {each.name for forward in forwards for each in forward.parameters[1:]}

    @cached_property
    def _settled(self) -> list[ir.If]:
        """The branches that ran on known values, and so left no decision."""
        guards = self._trace.path_condition.guards
        return [each for each in self._trace.visits if type(each) is ir.If and each not in guards]

    @cached_property
    def _tested(self) -> frozenset[str]:
        """The names that settle a test which matters."""
        telling = (e for e in self._settled if self._is_hot(e) and self._changes_training(e))
        return self._program.mentions.of_block(each.test for each in telling)

    def _feeds_a_test(self, statement: ir.Stmt) -> bool:
        targets = flat_targets(statement.targets) if isinstance(statement, ir.Assign) else ()
        return any(identifier(each) in self._tested for each in targets)

    def _only_cuts(self, arm: ir.Block) -> bool:
        """A flag that does nothing but stop a gradient is meant to."""
        mentions = self._program.mentions
        for each in arm:
            if isinstance(each, ir.With) and _WITHOUT_GRAPH & mentions.of(each.manager):
                is_cut = all(isinstance(inner, ir.Assign) for inner in each.body)
            else:
                is_cut = isinstance(each, ir.Assign) and called_name(each.value) == "detach"
            if not is_cut:
                return False
        return True

    @cached_property
    def _ran(self) -> set[str]:
        """The names of the functions that were called, and of their classes."""
        called = self._trace.called
        around = (node for each in called for node in enclosing(each) if type(node) is ir.Class)
        return {each.name for each in called} | {each.name for each in around}

    def _of_callees(self, statement: ir.Stmt) -> Effect:
        """Of the functions and classes that it names, in any file, unless the trace ran them."""
        words = self._program.mentions.of(statement) - self._ran
        if (statement, words) not in self._previews.of_statements:
            self._previews.of_statements[statement, words] = self._of_names(statement, words)
        found = self._previews.of_statements[statement, words]
        for module in self._files_of_objects:
            for effect in self._program.effects.by_name(module, words).values():
                found |= effect
        return found

    @cached_property
    def _files_of_objects(self) -> set[Module]:
        """Where the methods are of the objects that the trace has made."""
        return {each.module for each in self._trace.called if each.name == "__init__"}

    def _of_names(self, statement: ir.Stmt, words: frozenset[str]) -> Effect:
        outline = self._program.outline(statement.module)
        found = set(self._program.effects.by_name(statement.module, words).values())
        bindings = (each for word in sorted(words) for each in outline.bindings.get(word, ()))
        found.update(self._of_binding(each, words) for each in (statement, *bindings))
        for call in walk(statement) if outline.stars else ():
            if isinstance(call, ir.Call) and isinstance(call.function, ir.Name):
                if (name := call.function.name) in words and name not in outline.bindings:
                    found.update(self._of_import(each, name, frozenset()) for each in outline.stars)
        return union(found)

    def _of_import(self, statement: ir.Import, name: str, words: frozenset[str]) -> Effect:
        if not statement.level and self._previews.is_modelled(statement.path.partition(".")[0]):
            return Effect.NONE
        imported = Import(statement.path, statement.level)
        return self._previews.of_import(statement.module.source.path, imported, name, words)

    def _of_binding(self, binding: ir.Stmt, words: frozenset[str]) -> Effect:
        if isinstance(binding, ir.Import):
            return self._of_import(binding, binding.member or "", words)
        if isinstance(binding, ir.Define) and isinstance(cls := binding.value, ir.Class):
            methods = (each.value for each in cls.body if isinstance(each, ir.Define))
            # A subclass of what the trace has run is another version of it.
            is_variant = not self._ran.isdisjoint(map(identifier, cls.bases))
            is_layer = is_variant or any(each.name == FORWARD for each in methods)
            return self._program.effects.own(cls) | (Effect.BUILD if is_layer else Effect.NONE)
        return Effect.NONE


def _keeps_a_snapshot(statement: ir.Stmt) -> TypeGuard[ir.Assign]:
    match statement:
        case ir.Assign(targets=[ir.Name() | ir.Attribute()], value=value):
            return called_name(value) == "state_dict"
    return False
