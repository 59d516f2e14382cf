"""What an imported definition may do, told from its text: a parse would cost more than it saves."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from autolint.interpreter.effects import Effect
from autolint.interpreter.modules import Program
from autolint.models.conventions import FORWARD
from autolint.project.outline import Import
from autolint.syntax import ir
from autolint.syntax.module import Module

_DEFINITION = re.compile(r"^(?:def|class) +(\w+)", re.MULTILINE)
# Prose and keyword arguments use these words too; code calls them, or reads them as attributes.
_USED = re.compile(r"\w+(?=[(.])|(?<=\.)\w+")
_CALLED = re.compile(r"\b([a-z_]\w*)\(")
_METHOD = re.compile(r"^[ \t]{1,4}def +(\w+)", re.MULTILINE)
_DERIVING = re.compile(r"^class +\w+\((.*)\)", re.MULTILINE)
_BASES = re.compile(r"\(([\w, ]+)\):\s*\n")
_LONGEST_CHAIN = 4


class Previews:
    def __init__(self, program: Program, is_modelled: Callable[[str], bool]) -> None:
        self.is_modelled = is_modelled
        self._program = program
        # What the names in a statement may do, worked out once for all traces.
        self.of_statements: dict[tuple[ir.Stmt, frozenset[str]], Effect] = {}
        self._definitions: dict[Path, dict[str, str]] = {}
        self._found: dict[tuple[Path, str], Effect] = {}

    def of_import(
        self, importer: Path, imported: Import, name: str, words: frozenset[str]
    ) -> Effect:
        """Of the member of that name; or if it is a module, of those of its own among the words."""
        return self._through(importer, imported, name, words, _LONGEST_CHAIN)

    def trainers_imported_by(self, module: Module) -> frozenset[str]:
        """The imported functions and inherited methods that the module calls, and that train."""
        text, path, found = module.source.text, module.source.path, set[str]()
        imports = self._program.imports_of(path) if "optim" in text else ()
        called = frozenset(_CALLED.findall(text) if imports else ())
        for each in imports:
            if each.level or not self.is_modelled(each.module.partition(".")[0]):
                found.update(self._trainers_among(called, path, each))
        return frozenset(found)

    def _trainers_among(
        self, called: frozenset[str], importer: Path, imported: Import
    ) -> Iterator[str]:
        members = dict(zip(imported.aliases, imported.names, strict=True))
        for name in ("", *(each for each in members.values() if each != "*")):
            dotted = f"{imported.module}.{name}".strip(".")
            path = self._program.find(importer, dotted, imported.level)
            if path is None or ".backward(" not in self._program.text(path):
                continue
            yield from called & self._inherited_trainers(importer, path, members)
            is_whole = bool(name) or not members or "*" in members
            words = called & self._definitions_in(path).keys() if is_whole else called & {*members}
            for word in sorted(words):
                own_name = word if is_whole else members[word]
                if Effect.BACKWARD in self._of(path, own_name, _LONGEST_CHAIN):
                    yield word

    def _inherited_trainers(self, importer: Path, path: Path, members: dict[str, str]) -> set[str]:
        """The methods that train, of the classes in the file that the importer derives from."""
        bases = re.findall(r"\w+", " ".join(_DERIVING.findall(self._program.text(importer))))
        definitions = self._definitions_in(path)
        classes = (definitions.get(members.get(each, each), "") for each in bases)
        parts = _METHOD.split("".join(classes))
        bodies, found = dict(zip(parts[1::2], parts[2::2], strict=True)), {"backward"}
        while more := {
            name
            for name, body in bodies.items()
            if name not in found and not found.isdisjoint(_CALLED.findall(body))
        }:
            found |= more
        return {each for each in found - {"backward", FORWARD} if not each.startswith("__")}

    def _through(
        self, importer: Path, imported: Import, name: str, words: frozenset[str], depth: int
    ) -> Effect:
        find, found = self._program.find, Effect.NONE
        path = find(importer, f"{imported.module}.{name}".strip("."), imported.level)
        if path is None:
            path, words = find(importer, imported.module, imported.level), frozenset({name})
        if path is not None:
            for word in sorted(words):
                found |= self._of(path, word, depth)
        return found

    def _of(self, path: Path, name: str, depth: int) -> Effect:
        if (path, name) not in self._found and depth:
            self._found[path, name] = Effect.NONE  # What a cycle finds.
            self._found[path, name] = self._work_out(path, name, depth - 1)
        return self._found.get((path, name), Effect.NONE)

    def _work_out(self, path: Path, name: str, depth: int) -> Effect:
        definitions, found = self._definitions_in(path), Effect.NONE
        if name in definitions:
            words = frozenset(_USED.findall(definitions[name]))
            found = self._program.effects.of_words(words)
            found |= Effect.BUILD if FORWARD in words else found
            bases = _BASES.match(definitions[name])
            inherited = re.findall(r"\w+", bases[1]) if bases else []
            for word in (*sorted(words & definitions.keys()), *inherited):
                found |= self._of(path, word, depth)
            return found
        for each in self._program.imports_of(path):
            members = dict(zip(each.aliases, each.names, strict=True))
            if name in members or "*" in members:
                found |= self._through(path, each, members.get(name, name), frozenset(), depth)
        return found

    def _definitions_in(self, path: Path) -> dict[str, str]:
        if path not in self._definitions:
            parts = _DEFINITION.split(self._program.text(path))
            self._definitions[path] = dict(zip(parts[1::2], parts[2::2], strict=True))
        return self._definitions[path]
