"""What the import index knows of a file, from a scan that is far cheaper than a parse.

It only chooses which programs to run, so it errs towards seeing an import where there is none.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from autolint.project.imports import added_folders
from autolint.source.text import Source

# How far the imports of a script are searched for a sign of PyTorch.
LEVELS_OF_IMPORTS = 3

_GAP = r"(?:[ \t]|\\\n)*"
_REST_OF_LINE = r"(?:\\\n|[^\n#;])*"
# Each pattern begins with a literal, which `re` finds many times faster than a set of characters.
_FROM = re.compile(rf"from{_GAP}([.\w]+?){_GAP}\bimport\b{_GAP}(\((?:#.*|[^)#])*|{_REST_OF_LINE})")
_IMPORT = re.compile(rf"import[ \t]({_REST_OF_LINE})")
_COMMENT = re.compile(r"#.*")
_ALIAS = re.compile(r"([\w.]+|\*)(?:\s+as\s+(\w+))?")
_DEFINITION = re.compile(r"\n(?:(?:class|def|async def)[ \t]+(\w+)|(\w+)[ \t]*[:=])")
_LOOSE_WORK = re.compile(r"\n(?:for |while |with |[\w.]+\(|\w[\w, ]*=[ \t]*\w+\.\w+\(\))")
_TRAINS = re.compile(r"\.(?:backward|manual_backward|fit|grad)\(")
_IMPORT_BY_NAME = (
    "import_module( __import__( spec_from_file_location( walk_packages( iter_modules( instantiate( "
    "get_class( locate( Config.fromfile("
).split()
_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)+"
_QUOTED_NAMES = [
    re.compile(rf"""{quote}({_DOTTED}|\w+(?=\.[{{%"']))(?=[.:"'])""") for quote in "\"'"
]
_QUOTED_WORD = re.compile(r"""["'](\w+)["']""")
_SCANS = re.compile(
    r"(?:iter_modules|walk_packages|listdir|scandir|iterdir|glob|walk)\("
    r"|__package__|(?<!\.)__name__ *[}+]"
)
_BARE_NAME = re.compile(rf"(?<![\w./]){_DOTTED}")


@dataclass(frozen=True)
class Import:
    """`from module import names as aliases`, or without any names, `import module`."""

    module: str
    level: int = 0
    names: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()

    @property
    def candidates(self) -> tuple[str, ...]:
        """The modules that it may load: each name may be a submodule."""
        return self.module, *(f"{self.module}.{name}".lstrip(".") for name in self.names)


@dataclass(frozen=True)
class Outline:
    """`strings` has the dotted names that a file quotes, any of which may be a module's.

    A file `runs` if it looks like a script, and `trains` if it calls for gradients itself.
    One that `imports_by_name` also `scans` if the names may be those of the files below it.
    """

    imports: tuple[Import, ...] = ()
    defines: tuple[str, ...] = ()
    strings: tuple[str, ...] = ()
    size: int = 0
    runs: bool = False
    trains: bool = False
    imports_by_name: bool = False
    scans: bool = False
    is_training_script: bool = False
    added_folders: tuple[str, ...] = ()


def outline_of(source: Source) -> Outline:
    text = "\n" + source.text
    defined = (function or variable for function, variable in _DEFINITION.findall(text))
    imports = tuple(dict.fromkeys(_imports(text)))
    is_loose_script = not any(each.level for each in imports) and bool(_LOOSE_WORK.search(text))
    is_guarded, trains = "__main__" in text, bool(_TRAINS.search(text))
    imports_by_name = any(
        call in text and re.search(rf"\b{re.escape(call)}", text) for call in _IMPORT_BY_NAME
    )
    quoted = [*_QUOTED_NAMES, *[_QUOTED_WORD] * imports_by_name]
    return Outline(
        imports=imports,
        defines=tuple(name for name in dict.fromkeys(defined) if not name.startswith("__")),
        strings=tuple(dict.fromkeys(name for each in quoted for name in each.findall(text))),
        size=len(text),
        runs=source.is_notebook or is_guarded or is_loose_script,
        trains=trains,
        # A module of layers may try them out under `__main__`.
        is_training_script=trains and ("\nclass " not in text if is_guarded else is_loose_script),
        imports_by_name=imports_by_name,
        added_folders=added_folders(text),
        scans=imports_by_name and bool(_SCANS.search(text)),
    )


def outline_of_configuration(text: str) -> Outline:
    return Outline(strings=tuple(dict.fromkeys(_BARE_NAME.findall(text))))


def _imports(text: str) -> Iterator[Import]:
    for found in _IMPORT.finditer(text):
        before = text[text.rfind("\n", 0, found.start()) : found.start()].rstrip(" \t")
        if before.endswith(("\n", ";", ":")):
            yield from (Import(name) for name, _ in _ALIAS.findall(found[1]))
    for origin, members in _FROM.findall(text):
        if pairs := _ALIAS.findall(_COMMENT.sub("", members)):
            module = origin.lstrip(".")
            names = tuple(name for name, _ in pairs)
            aliases = tuple(alias or name for name, alias in pairs)
            yield Import(module, len(origin) - len(module), names, aliases)
