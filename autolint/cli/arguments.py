"""The flags. The help is written out, since argparse would spread it over three screens."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from autolint.cli.streams import UsageError
from autolint.config.selection import hint
from autolint.config.settings import FAIL_ON, SettingsFinder
from autolint.report import FORMATS

HELP = """\
usage: autolint [options] [PATH ...]    find PyTorch autograd bugs; - is stdin
  autolint --why [TEXT] [PATH]  find an error's cause, from its log or its text
  autolint --explain AG101      read about a rule; --list-rules names them all
  autolint --graph train.py:42  show what a backward() will reach (FILE[:LINE])

rules     --select, --extend-select, --ignore RULES   as in AG101,AG4 or by name
          --per-file-ignores PATTERN:RULES
files     --exclude, --extend-exclude PATTERNS        --stdin-filename PATH
          --force-exclude        apply exclusions to named files too
fixes     --fix                  apply the safe ones; --interactive asks first
          --unsafe-fixes         add those that choose how the model trains
          --diff                 print them as a patch, and edit nothing
noqa      --add-noqa             silence the present findings   --ignore-noqa
baseline  --write-baseline FILE  accept the present findings    --no-baseline
          --baseline FILE        report only the others         --prune-baseline
output    --output-format full|flake8|concise|json|sarif|github|gitlab
          -o, --output-file FILE    --statistics    --color auto|always|never
          -q, --quiet            -v, --verbose says what was not followed
running   --config FILE or --isolated, in place of the nearest pyproject.toml
          -j, --jobs N   --no-cache   --cache-dir DIR   --watch   --server
          --completion bash|zsh|fish   --version
status    0 clean, 1 findings, 2 could not do the job
          --fail-on error|warning|never   --exit-zero
"""

GRAPH_FORMATS = ("full", "mermaid", "dot", "json")
_SWITCHES = (
    ("-h", "--help"),
    ("-V", "--version"),
    ("--list-rules",),
    ("--server",),
    ("--force-exclude",),
    ("--fix",),
    ("--unsafe-fixes",),
    ("--diff",),
    ("--statistics",),
    ("--exit-zero",),
    ("-q", "--quiet"),
    ("-v", "--verbose"),
    ("--isolated",),
    ("--no-cache",),
    ("--interactive",),
    ("--add-noqa",),
    ("--ignore-noqa",),
    ("--no-baseline",),
    ("--prune-baseline",),
    ("--watch",),
)
_LISTS = ("select", "extend-select", "ignore", "exclude", "extend-exclude", "per-file-ignores")
_COMMANDS = ("explain", "list-rules", "graph", "server", "completion")
_EXCLUSIVE = (
    ("config", "isolated"),
    ("quiet", "verbose"),
    ("baseline", "write-baseline", "no-baseline"),
    ("no-baseline", "prune-baseline"),
    ("diff", "statistics"),
    ("add-noqa", "ignore-noqa"),
    ("interactive", "statistics"),
    ("interactive", "output-file"),
    (*_COMMANDS, "watch", "add-noqa", "fix"),
    (*_COMMANDS, "watch", "add-noqa", "diff", "interactive", "write-baseline", "prune-baseline"),
    (*_COMMANDS, "watch", "add-noqa", "why", "interactive", "write-baseline", "prune-baseline"),
)
_NEED_FILES = ("why", "interactive", "add-noqa", "watch")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see autolint --help)")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="autolint", usage="", add_help=False, allow_abbrev=False)
    parser.add_argument("paths", nargs="*")
    for names in _SWITCHES:
        parser.add_argument(*names, action="store_true")
    for name in _LISTS:
        aliases = ["--extend-ignore"] if name == "ignore" else []
        parser.add_argument(f"--{name}", *aliases, action="append")
    for name in ("--config", "--baseline", "--write-baseline", "--cache-dir"):
        parser.add_argument(name, type=Path)
    parser.add_argument("-o", "--output-file", type=Path)
    parser.add_argument("--stdin-filename", "--stdin-display-name")
    parser.add_argument("--explain")
    parser.add_argument("--graph")
    parser.add_argument("--why", nargs="?", const="-")
    parser.add_argument("--output-format", default="full")
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto")
    parser.add_argument("--fail-on", choices=FAIL_ON)
    parser.add_argument("--completion", choices=("bash", "zsh", "fish"))
    parser.add_argument("-j", "--jobs", type=_job_count, default=0)
    return parser


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    words = list(arguments)
    end = words.index("--") if "--" in words else len(words)
    # argparse takes one run of paths; the rest come back unparsed, with any unknown flags.
    options, rest = build_parser().parse_known_args(words[:end])
    for word in rest:
        if word.startswith("-") and word != "-":
            flag = word.partition("=")[0]
            known = re.findall(r"--[a-z-]+", HELP)
            advice = hint(flag, known) or "; see autolint --help"
            raise UsageError(f"unknown option `{flag}`{advice}")
    options.paths += rest + words[end + 1 :]
    if not options.help:
        _validate(options)
    return options


def settings_finder(options: argparse.Namespace) -> SettingsFinder:
    return SettingsFinder(settings_flags(options), config=options.config, isolated=options.isolated)


def settings_flags(options: argparse.Namespace) -> dict[str, object]:
    """The flags that are also settings, as `[tool.autolint]` would hold them."""
    flags: dict[str, object] = {}
    for key in _LISTS:
        if (values := _value(options, key)) is not None:
            items = [item.strip() for value in values for item in value.split(",") if item.strip()]
            flags[key] = _per_file_ignores(items) if key == "per-file-ignores" else items
    if options.force_exclude:
        flags["force-exclude"] = True
    if options.baseline or options.no_baseline or options.write_baseline:
        flags["baseline"] = str(options.baseline or "")
    if options.fail_on:
        flags["fail-on"] = options.fail_on
    return flags


def _per_file_ignores(items: list[str]) -> dict[str, list[str]]:
    """`a.py:AG1,AG2,b.py:AG3`: a rule with no pattern of its own joins the one before."""
    table: dict[str, list[str]] = {}
    pattern = ""
    for item in items:
        own_pattern, _, rule = item.rpartition(":")
        if not (pattern := own_pattern or pattern):
            raise UsageError(f"--per-file-ignores takes PATTERN:RULES, not `{item}`")
        table.setdefault(pattern, []).append(rule)
    return table


def _validate(options: argparse.Namespace) -> None:
    for group in _EXCLUSIVE:
        if len(given := [name for name in group if _value(options, name)]) > 1:
            raise UsageError(f"--{given[0]} cannot be used with --{given[1]}")
    for name in _COMMANDS:
        if _value(options, name) and options.paths:
            raise UsageError(f"--{name} takes no paths, but `{options.paths[0]}` was given")
    formats = FORMATS if options.graph is None else GRAPH_FORMATS
    if options.output_format not in formats:
        choices = ", ".join(formats)
        raise UsageError(f"unknown output format `{options.output_format}`; choose from {choices}")
    if "" in options.paths:
        raise UsageError("a path is empty")
    if options.interactive and (not options.fix or options.output_format != "full"):
        raise UsageError("--interactive needs --fix, and the full output format")
    for name in _NEED_FILES:
        if _value(options, name) and ("-" in options.paths or options.stdin_filename):
            raise UsageError(f"--{name} cannot check source from standard input")
    if options.stdin_filename and not options.paths:
        options.paths = ["-"]
    if ("-" in options.paths or options.stdin_filename) and options.paths != ["-"]:
        raise UsageError("standard input cannot be checked together with other paths")
    for name in ("output-file", "write-baseline"):
        # Most likely the flag's own argument was forgotten, and this is a file to check.
        if (file := _value(options, name)) and file.suffix.lower() in (".py", ".pyw", ".ipynb"):
            raise UsageError(f"--{name} would write over the source file {file}")


def _value(options: argparse.Namespace, flag: str) -> Any:
    return vars(options)[flag.replace("-", "_")]


def _job_count(text: str) -> int:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"`{text}` is not a number of processes")
    return 0 if text == "auto" else int(text)
