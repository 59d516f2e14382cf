"""The rules' codes, metadata and pages, found without importing their checks or the engine."""

from __future__ import annotations

import functools
import importlib
import pkgutil
import re
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Literal

import autolint.rules

Subject = Literal["trace", "source", "noqa"]
Family = Literal["lifetime", "write", "cut"]
Symptom = Literal["flat-loss", "nan", "memory", "no-grad"]

_FOLDER_NAME = re.compile(r"(ag\d{3})_(\w+)")


@dataclass(frozen=True)
class Rule:
    """What `RULE` in a folder `rules/agNNN_its_name/` declares. The catalogue adds the names."""

    opt_in: bool = False
    # It is opt-in only for a loss or a layer that no program in sight trains.
    opt_in_untrained: bool = False
    # What it judges. Only a rule about the trace has a `check(trace)`.
    about: Subject = "trace"
    # Where the bug must show: on "some" path, as a torch error need; on every path that has
    # "reached" its statements; or, if only a harness trains the code, on "all" paths.
    paths: Literal["some", "reached", "all"] = "reached"
    # The rules that report a symptom of this one's cause, at the same cause or failure.
    supersedes: tuple[str, ...] = ()
    # Where one backward has two bugs of a family, the repair of one decides that of the other.
    families: tuple[Family, ...] = ()
    # Its edit removes what the repair of a failing graph may need, and so waits for that.
    tidies: bool = False
    # What a user sees of the bug: torch's errors, by their text, and the silent symptoms.
    errors: tuple[str, ...] = ()
    symptoms: tuple[Symptom, ...] = ()

    code: str = ""
    name: str = ""
    folder: Path = Path()

    @functools.cached_property
    def page(self) -> str:
        """Markdown; the first line sums the rule up."""
        return (self.folder / "README.md").read_text(encoding="utf-8").strip()

    @property
    def summary(self) -> str:
        return self.page.partition("\n")[0]

    @functools.cached_property
    def can_edit(self) -> bool:
        return (self.folder / "fix.py").exists()

    def load(self, part: Literal["check", "fix"]) -> ModuleType | None:
        name = f"autolint.rules.{self.folder.name}.{part}"
        return importlib.import_module(name) if (self.folder / f"{part}.py").exists() else None


@functools.cache
def all_rules() -> dict[str, Rule]:
    """By code, in order."""
    root = Path(autolint.rules.__path__[0])
    found = {}
    for folder in sorted(info.name for info in pkgutil.iter_modules([str(root)])):
        if match := _FOLDER_NAME.fullmatch(folder):
            code, name = match[1].upper(), match[2].replace("_", "-")
            declared = importlib.import_module(f"autolint.rules.{folder}").RULE
            found[code] = replace(declared, code=code, name=name, folder=root / folder)
    return found


@functools.cache
def rule_about(subject: Subject) -> Rule:
    return next(rule for rule in all_rules().values() if rule.about == subject)
