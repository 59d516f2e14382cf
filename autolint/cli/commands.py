"""Picks what the flags ask for. Each command imports only what it needs."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence

from autolint.cli import arguments
from autolint.cli.streams import CLEAN, UsageError, output, wants_color
from autolint.config import selection
from autolint.config.catalogue import all_rules
from autolint.config.version import __version__
from autolint.report import write_rule_list, write_rule_page


def dispatch(words: Sequence[str] | None) -> int:
    options = arguments.parse(sys.argv[1:] if words is None else words)
    if options.help:
        sys.stdout.write(arguments.HELP)
    elif options.version:
        print(f"autolint {__version__}")
    elif options.list_rules:
        with output(options.output_file, sys.stdout) as stream:
            write_rule_list(stream)
    elif options.explain is not None:
        _explain(options)
    elif options.graph is not None:
        return _graph(options)
    elif options.why is not None:
        from autolint.cli.why import run

        return run(options)
    elif options.server:
        from autolint.editors.server import serve

        return serve()
    elif options.completion:
        from autolint.cli.completion import completion_script

        print(completion_script(options.completion))
    elif options.watch:
        from autolint.cli.watch import watch

        return watch(options)
    else:
        from autolint.cli.check import check

        return check(options)
    return CLEAN


def _explain(options: Namespace) -> None:
    try:
        rule = all_rules()[selection.code_of(options.explain)]
    except selection.UnknownRule as error:
        raise UsageError(str(error)) from None
    with output(options.output_file, sys.stdout) as stream:
        write_rule_page(rule, stream, color=wants_color(options.color, stream))


def _graph(options: Namespace) -> int:
    from autolint.cli.graph import show, view_of

    finder = arguments.settings_finder(options)
    view = view_of(options.graph, finder)  # first, so that an error leaves the output file alone
    with output(options.output_file, sys.stdout) as stream:
        return show(view, options.output_format, stream, color=wants_color(options.color, stream))
