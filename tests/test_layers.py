"""Imports run one way, as `docs/architecture.md` lays the code out."""

import ast
import graphlib
import re
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TREES = {
    "autolint." * (top == "rules") + ".".join(path.relative_to(ROOT).with_suffix("").parts): (
        ast.parse(path.read_text(encoding="utf-8"))
    )
    for top in ("autolint", "rules")
    for path in (ROOT / top).rglob("*.py")
}
CHECKS = [module for module in TREES if fnmatch(module, "autolint.rules.*.check")]

# The types that really are mutually recursive. Any other cycle fails, though only mypy sees it.
BACK_REFERENCES = [
    ("interpreter.*", "interpreter.machine"),  # values run code on the machine that holds them
    ("interpreter.values.functions", "interpreter.modules"),  # a frame has its module's globals
    ("syntax.*", "syntax.module"),  # a node knows its file
    ("autograd.graph", "autograd.events"),  # a node knows the backward that freed it
    ("models.state", "models.*"),  # the state that the models share holds their values
]
# The trace, the questions that several rules ask of it, and the helpers for wording and placing.
FOR_RULES = re.compile(
    r"__future__|collections|dataclasses|functools|itertools|math|typing"
    r"|autolint\.(autograd|analysis|diagnostics\.torch_errors"
    r"|interpreter\.(context|effects|values))"
)
RUNS_CODE = {"harness", "exploration", "entry_points", "validation", "unseen_callers"}


def imported_by(module):
    found = set()
    for statement in ast.walk(TREES[module]):
        if isinstance(statement, ast.Import):
            found.update(alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            base = module.split(".")[: -statement.level] if statement.level else []
            base = ".".join([*base, *filter(None, [statement.module])])
            wholes = (f"{base}.{alias.name}" for alias in statement.names)
            found.update(whole if whole in TREES else base for whole in wholes)
    return found - {"autolint.rules"}  # The catalogue only lists that folder's files.


def is_back_reference(importer, imported):
    return any(
        fnmatch(importer, f"autolint.{source}") and fnmatch(imported, f"autolint.{target}")
        for source, target in BACK_REFERENCES
    )


def package_of(module):
    parts = module.split(".")
    return parts[1] if parts[0] == "autolint" and parts[1:] else parts[0]


IMPORTS = {module: imported_by(module) for module in TREES}
MODULES = {
    module: {each for each in imported if not is_back_reference(module, each)}
    for module, imported in IMPORTS.items()
}
PACKAGES = defaultdict(set)
for _module, _imported in IMPORTS.items():
    PACKAGES[package_of(_module)] |= set(map(package_of, _imported)) - {package_of(_module)}


@pytest.mark.parametrize("graph", [MODULES, PACKAGES], ids=["modules", "packages"])
def test_there_is_no_cycle(graph):
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(graph) > 10


@pytest.mark.parametrize(
    ("package", "strangers"),
    [
        ("source", "libcst syntax"),
        ("syntax", "interpreter autograd models"),
        ("interpreter", "autograd models rules analysis"),
        ("autograd", "syntax models rules"),
        ("models", "rules analysis"),
        ("analysis", "fixes report runner"),
        *((each, "syntax interpreter models") for each in ("runner", "report", "editors", "cli")),
    ],
)
def test_a_layer_knows_nothing_of(package, strangers):
    assert PACKAGES[package]
    assert PACKAGES[package].isdisjoint([*strangers.split(), "torch", "numpy"])


def test_no_module_lies_loose():
    loose = {path.stem for path in (ROOT / "autolint").glob("*.py")}
    assert loose == {"__init__", "__main__", "api"}


def test_the_engine_names_no_rule():
    """Only the examples in the command line's help do."""
    constants = (
        (module, node.value)
        for module, tree in TREES.items()
        if package_of(module) not in ("rules", "cli")
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    assert [(module, text) for module, text in constants if re.match(r"AG\d", text)] == []


@pytest.mark.parametrize("check", CHECKS)
def test_a_rule_reads_only_the_trace(check):
    own_folder = check.removesuffix("check")
    foreign = {each for each in IMPORTS[check] if not each.startswith(own_folder)}
    assert {each for each in foreign if not FOR_RULES.match(each)} == set()
    assert {each.rpartition(".")[2] for each in foreign}.isdisjoint(RUNS_CODE)
    attributes = {node.attr for node in ast.walk(TREES[check]) if isinstance(node, ast.Attribute)}
    assert attributes.isdisjoint({"mentions", "parent", "body", "local_names", "text"})
    names = {node.id for node in ast.walk(TREES[check]) if isinstance(node, ast.Name)}
    assert names.isdisjoint({"getattr", "hasattr"})
