"""Settings: the defaults, then `[tool.autolint]` in pyproject.toml, then the flags."""

from __future__ import annotations

import codecs
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from autolint.config import selection
from autolint.config.options import Options, Wrappers
from autolint.config.patterns import Patterns, is_valid
from autolint.diagnostics.findings import Severity

Table = Mapping[str, object]

KEYS = (
    "select",
    "extend-select",
    "ignore",
    "per-file-ignores",
    "exclude",
    "extend-exclude",
    "force-exclude",
    "src",
    "wrappers",
    "baseline",
    "fail-on",
    "strict",
)
FAIL_ON = ("error", "warning", "never")
WRAPPER_KEYS = ("backward", "step", "zero-grad", "detach")
DEFAULT_EXCLUDE = frozenset(
    {
        ".eggs",
        ".git",
        ".hg",
        ".ipynb_checkpoints",
        ".mypy_cache",
        ".nox",
        ".pytest_cache",
        ".ruff_cache",
        ".svn",
        ".tox",
        ".venv",
        "__pycache__",
        "__pypackages__",
        "_build",
        "node_modules",
        "site-packages",
    }
)


class SettingsError(ValueError):
    """The settings cannot be used. The message names where they came from, and the cause."""


@dataclass(frozen=True)
class Settings:
    """What applies to one file. `root` is the folder of its settings file, if it has one."""

    codes: frozenset[str] = field(default_factory=selection.default_codes)
    per_file_ignores: tuple[tuple[Patterns, frozenset[str]], ...] = ()
    excluded_names: frozenset[str] = DEFAULT_EXCLUDE
    exclude: tuple[Patterns, ...] = ()
    extend_exclude: tuple[Patterns, ...] = ()
    force_exclude: bool = False
    src: tuple[Path, ...] = ()
    wrappers: Wrappers = field(default_factory=Wrappers)
    root: Path | None = None
    baseline: Path | None = None
    fail_on: str = "warning"
    strict: bool = False
    only_in_training: frozenset[str] = field(default_factory=selection.only_in_training)

    def options_for(self, path: Path) -> Options:
        codes = self.codes
        for patterns, ignored in self.per_file_ignores:
            if patterns.matches(path):
                codes -= ignored
        held_back = frozenset() if self.strict else self.only_in_training
        return Options(codes, self.wrappers, strict=self.strict, only_in_training=held_back)

    def fails_on(self, severity: Severity) -> bool:
        return self.fail_on in ("warning", severity)

    def excludes(self, path: Path, *, is_folder: bool = False, named: Path | None = None) -> bool:
        """Whether `path` is left out, in a search of the folder `named` that the user asked for."""
        return path.name in self.excluded_names or any(
            (patterns.sparing(named) if named else patterns).matches(path, is_folder=is_folder)
            for patterns in (*self.exclude, *self.extend_exclude)
        )

    def overlaid(self, table: Table, base: Path) -> Settings:
        """These settings with `table` on top. Its paths and patterns are relative to `base`."""
        _reject_unknown_keys(table, KEYS, "")
        try:
            settings = self._with_rules(table, base)
        except selection.UnknownRule as error:
            raise SettingsError(str(error)) from None
        if "exclude" in table:
            patterns = _patterns(_strings(table, "exclude"), base)
            settings = replace(settings, excluded_names=frozenset(), exclude=(patterns,))
        if "extend-exclude" in table:
            patterns = _patterns(_strings(table, "extend-exclude"), base)
            settings = replace(settings, extend_exclude=(*self.extend_exclude, patterns))
        if "force-exclude" in table:
            settings = replace(settings, force_exclude=_flag(table, "force-exclude"))
        if "strict" in table:
            settings = replace(settings, strict=_flag(table, "strict"))
        if "src" in table:
            roots = tuple(Path(os.path.abspath(base / name)) for name in _strings(table, "src"))
            settings = replace(settings, src=roots)
        if "wrappers" in table:
            settings = replace(settings, wrappers=_wrappers(_subtable(table, "wrappers")))
        if "baseline" in table:
            if not isinstance(name := table["baseline"], str):
                raise SettingsError("`baseline` must be the path of a file")
            settings = replace(settings, baseline=base / _checked(name) if name else None)
        if "fail-on" in table:
            if (level := table["fail-on"]) not in FAIL_ON:
                raise SettingsError(f"`fail-on` must be one of {', '.join(FAIL_ON)}, not `{level}`")
            settings = replace(settings, fail_on=str(level))
        return settings

    def _with_rules(self, table: Table, base: Path) -> Settings:
        codes = selection.apply_selection(
            self.codes,
            _words(table, "select") if "select" in table else None,
            _words(table, "extend-select"),
            _words(table, "ignore"),
        )
        named = map(selection.prefix_of, _words(table, "select") + _words(table, "extend-select"))
        selected = replace(self, codes=codes, only_in_training=self.only_in_training - set(named))
        if "per-file-ignores" not in table:
            return selected
        ignores = _subtable(table, "per-file-ignores")
        per_file = tuple(
            (_per_file_patterns(pattern, base), selection.codes_matching(_words(ignores, pattern)))
            for pattern in ignores
        )
        return replace(selected, per_file_ignores=per_file)


class SettingsFinder:
    """Finds each file's settings, reading every pyproject.toml once.

    `flags` has the keys of `[tool.autolint]`, and wins over it. With `config`, that file applies
    everywhere; with `isolated`, none does.
    """

    def __init__(
        self, flags: Table | None = None, *, config: Path | None = None, isolated: bool = False
    ) -> None:
        self._flags = flags or {}
        self._by_folder: dict[Path, Settings] = {}
        self._defaults = self._with_flags(Settings())
        self._everywhere = self._defaults if isolated else None
        if config is not None:
            settings = _read(Path(os.path.abspath(config)), named=True)
            self._everywhere = self._with_flags(settings or Settings())

    def for_folder(self, folder: Path) -> Settings:
        """The settings of the files in `folder`, which is absolute."""
        if self._everywhere is not None:
            return self._everywhere
        if (known := self._by_folder.get(folder)) is not None:
            return known
        passed = []
        for place in (folder, *folder.parents):
            settings = self._by_folder.get(place) or self._declared_in(place)
            passed.append(place)
            if settings is not None:
                break
        else:
            settings = self._defaults
        self._by_folder.update(dict.fromkeys(passed, settings))
        return settings

    def _declared_in(self, folder: Path) -> Settings | None:
        file = folder / "pyproject.toml"
        settings = _read(file, named=False) if os.path.isfile(file) else None
        return settings and self._with_flags(settings)

    def _with_flags(self, settings: Settings) -> Settings:
        return settings.overlaid(self._flags, Path.cwd()) if self._flags else settings


def _read(file: Path, *, named: bool) -> Settings | None:
    try:
        table = _table_in(_decode(file.read_bytes()), file, named=named)
        if table is None:
            return None
        root = file.parent
        return Settings(src=(root, root / "src"), root=root).overlaid(table, root)
    except OSError as error:
        raise SettingsError(f"{file}: {error.strerror}") from None
    except SettingsError as error:
        raise SettingsError(f"{file}: {error}") from None


def _decode(data: bytes) -> str:
    """TOML is UTF-8 with LF or CRLF, but editors save it in other ways too."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    else:
        encoding = "utf-8-sig"
    # Stray bytes in a comment or an author's name do no harm; `_checked` rejects ours.
    return re.sub(r"\r+\n?", "\n", data.decode(encoding, "replace"))


def _table_in(text: str, file: Path, *, named: bool) -> Table | None:
    if not named and "autolint" not in text.lower():
        return None  # not ours, so not ours to complain about either
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"not valid TOML: {error}") from None
    except RecursionError:
        raise SettingsError("not valid TOML: nested too deeply") from None
    tools = _subtable(document, "tool") if "tool" in document else {}
    if "autolint" in tools:
        return _subtable(tools, "autolint")
    for name in (*document, *(f"tool.{tool}" for tool in tools)):
        if name.lower() in ("autolint", "tool.autolint", "tool.autolint-torch"):
            raise SettingsError(f"`[{name}]` should be `[tool.autolint]`")
    if not named:
        return None
    return {} if tools or file.name == "pyproject.toml" else document


def _reject_unknown_keys(table: Table, keys: tuple[str, ...], prefix: str) -> None:
    for key in table:
        if key not in keys:
            hint = selection.hint(key, keys, prefix) or f"; the keys are {', '.join(keys)}"
            raise SettingsError(f"unknown key `{prefix}{key}`{hint}")


def _subtable(table: Table, key: str) -> Table:
    value = table[key]
    if not isinstance(value, Mapping):
        raise SettingsError(f"`{key}` must be a table")
    return value


def _strings(table: Table, key: str) -> list[str]:
    value = table.get(key, [])
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise SettingsError(f"`{key}` must be a list of strings")
    return [_checked(item) for item in items]


def _checked(text: str) -> str:
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise SettingsError(f"`{text}` is not UTF-8; save the file as UTF-8")
    if "\0" in text:
        raise SettingsError(f"{text!r} holds a NUL character")
    return text


def _words(table: Table, key: str) -> list[str]:
    return [word for item in _strings(table, key) for word in item.replace(",", " ").split()]


def _patterns(lines: list[str], base: Path) -> Patterns:
    inside_base = os.path.join(base, "")
    cleaned = []
    for line in lines:
        # `./data` and `/the/base/data` both mean what .gitignore spells `/data`.
        pattern = re.sub(rf"^(\./|{re.escape(inside_base)})", "/", line.strip())
        if not is_valid(pattern):
            raise SettingsError(f"`{line}` is not a valid pattern")
        cleaned.append(pattern)
    return Patterns(base, tuple(cleaned))


def _per_file_patterns(pattern: str, base: Path) -> Patterns:
    # As in ruff, `!pattern` is every file that does not match.
    lines = ["*", pattern] if pattern.startswith("!") else [pattern]
    return _patterns(list(map(_checked, lines)), base)


def _flag(table: Table, key: str) -> bool:
    if not isinstance(value := table[key], bool):
        raise SettingsError(f"`{key}` must be true or false, without quotes")
    return value


def _wrappers(table: Table) -> Wrappers:
    _reject_unknown_keys(table, WRAPPER_KEYS, "wrappers.")
    names = {key: tuple(_words(table, key)) for key in WRAPPER_KEYS}
    for key, group in names.items():
        for name in group:
            if not all(part.isidentifier() for part in name.split(".")):
                raise SettingsError(f"`{name}` in `wrappers.{key}` is not a plain or dotted name")
    return Wrappers(names["backward"], names["step"], names["zero-grad"], names["detach"])
