"""`--completion SHELL`: the script with which a shell completes autolint's flags."""

from __future__ import annotations

import shtab

from autolint.cli.arguments import GRAPH_FORMATS, build_parser
from autolint.config.catalogue import all_rules
from autolint.report import FORMATS

_TAKE_RULES = ("select", "extend_select", "ignore", "explain")
_TAKE_FILES = "paths config baseline write_baseline output_file stdin_filename graph why".split()


def completion_script(shell: str) -> str:
    parser = build_parser()
    for action in parser._actions:
        if action.dest in _TAKE_RULES:
            action.choices = [*all_rules(), *(rule.name for rule in all_rules().values())]
        elif action.dest == "output_format":
            action.choices = list(dict.fromkeys((*FORMATS, *GRAPH_FORMATS)))
        elif action.dest in _TAKE_FILES:
            vars(action)["complete"] = shtab.FILE
        elif action.dest == "cache_dir":
            vars(action)["complete"] = shtab.DIRECTORY
    return shtab.complete(parser, shell)
