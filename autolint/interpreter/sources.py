"""The project's files as one program sees them. Each is found, read and parsed at most once."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from pathlib import Path

from autolint.interpreter.mentions import Mentions
from autolint.interpreter.outline import Outline
from autolint.project.outline import Import, outline_of
from autolint.project.workspace import Workspace
from autolint.source.reading import source_from_text
from autolint.source.text import Unreadable
from autolint.syntax import ir
from autolint.syntax.blocks import functions_of
from autolint.syntax.module import Module

_STAR_IMPORT = re.compile(r"import[\s\\]*\*")


@functools.lru_cache(maxsize=640)  # Neighbouring programs search the same packages.
def _imports_in(text: str, path: Path) -> tuple[Import, ...]:
    try:
        return outline_of(source_from_text(text, path)).imports
    except Unreadable:
        return ()


class Sources:
    def __init__(self, main: Module, workspace: Workspace) -> None:
        self.main = main
        self.mentions = Mentions()
        self.workspace = workspace
        self._modules: dict[Path, Module | None] = {main.source.path: main}
        self._found: dict[tuple[Path, str, int], Path | None] = {}
        self._users: dict[Module, dict[str, list[ir.Function | None]]] = {}
        self._outlines: dict[Module, Outline] = {}
        self._methods: dict[ir.Class, dict[str, list[ir.Function]]] = {}
        self._texts: dict[Path, str] = {}
        self._imports: dict[Path, tuple[Import, ...]] = {}

    def find(self, importer: Path, dotted: str, level: int) -> Path | None:
        key = (importer, dotted, level)
        if key not in self._found:
            self._found[key] = self.workspace.find(*key)
        return self._found[key]

    def load(self, path: Path) -> Module | None:
        if path not in self._modules:
            self._modules[path] = self.workspace.load(path) if path.suffix == ".py" else None
        return self._modules[path]

    @property
    def loaded(self) -> list[Module]:
        return [each for each in self._modules.values() if each]

    def may_export(self, path: Path, name: str) -> bool:
        """Tells without parsing: a package may star-import hundreds of files."""
        if path in self._modules or not name.isascii():
            return True
        return name in self.text(path) or _STAR_IMPORT.search(self.text(path)) is not None

    def text(self, path: Path) -> str:
        """A module's text, good enough to scan for words."""
        if path not in self._texts:
            content = self.workspace.peek(path) if path.suffix == ".py" else b""
            self._texts[path] = content.decode("utf-8-sig", "replace").replace("\r", "\n")
        return self._texts[path]

    def imports_of(self, path: Path) -> tuple[Import, ...]:
        if path not in self._imports:
            self._imports[path] = _imports_in(self.text(path), path)
        return self._imports[path]

    def users_of(self, module: Module, word: str) -> list[ir.Function | None]:
        """The module's functions that mention the word; None stands for its body."""
        if module not in self._users:
            users = self._users[module] = defaultdict(list)
            for function, _ in functions_of(module.body):
                for each in self.mentions.of(function):
                    users[each].append(function)
            for each in self.outline(module).words if module is self.main else ():
                users[each].append(None)
        return self._users[module].get(word, [])

    def functions_named(self, cls: ir.Class, name: str) -> list[ir.Function]:
        """Among the methods of the class, and the functions within those."""
        if cls not in self._methods:
            found = self._methods[cls] = defaultdict(list)
            for function, _ in functions_of(cls.body):
                found[function.name].append(function)
        return self._methods[cls].get(name, [])

    def outline(self, module: Module) -> Outline:
        if module not in self._outlines:
            self._outlines[module] = Outline(module, self.mentions)
        return self._outlines[module]
