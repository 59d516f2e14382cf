"""Lint a program in process, without settings or `# noqa`."""

import re
from pathlib import Path

from autolint.config.catalogue import all_rules
from autolint.config.options import Options


def default_codes():
    return frozenset(code for code, rule in all_rules().items() if not rule.opt_in)


def version_of(text, buggy):
    """In the text, `<bug|repair>` stands for the two versions."""
    return re.sub(r"<([^<|\n]*)\|([^>\n]*)>", r"\1" if buggy else r"\2", text)


def lint_file(path, codes=None, *, at_cause=False):
    """The findings of the default rules, or of just `codes`; `at_cause` in whichever file."""
    from autolint.source.reading import read_source

    return _lint(read_source(Path(path).absolute()), codes, at_cause)


def lint_text(text, codes=None):
    from autolint.source.reading import source_from_text

    return _lint(source_from_text(text, Path("program.py").absolute()), codes)


def _lint(source, codes, at_cause=False):
    from autolint.project.workspace import Workspace
    from autolint.runner.engine import analyse

    options = Options(default_codes() if codes is None else frozenset(codes))
    detections = analyse(source, Workspace(), options).detections
    return [(at_cause and each.at_cause) or each.finding for each in detections]
