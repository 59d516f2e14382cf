"""Finds the model of a dotted name among the modules of `autolint.models.libraries`."""

from __future__ import annotations

import functools
import importlib
import itertools
import pkgutil
import types
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import MISSING, Model, Native, Unknown, Val, Value
from autolint.models import libraries
from autolint.models.harness import Harness
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


@functools.cache
def _modules() -> list[types.ModuleType]:
    names = sorted(info.name for info in pkgutil.iter_modules(libraries.__path__))
    return [importlib.import_module(f"{libraries.__name__}.{name}") for name in names]


@functools.cache
def usual_path(path: str) -> str:
    """Editors complete an import to any module that happens to have the name."""
    tables = (vars(module).get("ALIASES", {}) for module in _modules())
    return next((table[path] for table in tables if path in table), path)


@functools.cache
def model_of(path: str) -> Val:
    """MISSING if there is none. A model is shared by all executions, so it holds no state."""
    tables = (vars(module).get("MODELS", {}).get(path, MISSING) for module in _modules())
    resolved = (module.resolve(path) for module in _modules() if "resolve" in vars(module))
    found = (each for each in itertools.chain(tables, resolved) if each is not MISSING)
    model: Model = next(found, MISSING)
    return Native(model, path) if callable(model) else model


@functools.cache
def opaque_kind(path: str) -> type[Unknown]:
    """The class of the value that each execution makes for a name that has no model."""
    tables = (vars(module).get("OPAQUE_KINDS", {}) for module in _modules())
    return next((table[path] for table in tables if path in table), Unknown)


@functools.cache
def known_packages() -> frozenset[str]:
    """Those of which something has a model, so that they are no project's own code."""
    paths = (path for module in _modules() for path in vars(module).get("MODELS", ()))
    return frozenset(each.partition(".")[0] for each in paths)


def opaque_scope(vm: Machine) -> Value | None:
    """What a library knows of the opaque context manager of the `with` statement at hand."""
    found = (module.scope(vm) for module in _modules() if "scope" in vars(module))
    return next(filter(None, found), None)


@functools.cache
def harnesses() -> list[Harness]:
    """Those of the most derived base classes first."""
    found = (each for module in _modules() for each in vars(module).get("HARNESSES", ()))
    return sorted(found, key=lambda harness: -len(harness.base.mro))


def has_harness(function: ir.Function) -> bool:
    return any(function.name in harness.always for harness in harnesses())
