"""The list of rules, and one rule's page."""

from __future__ import annotations

from typing import TextIO

from autolint.config.catalogue import Rule, all_rules
from autolint.report.plain import emit

_PAGE_WIDTH = 100


def write_rule_list(stream: TextIO) -> None:
    rules = all_rules().values()
    width = max(len(info.name) for info in rules)
    for info in rules:
        mark = " (opt-in)" if info.opt_in else ""
        emit(stream, f"{info.code}  {info.name:<{width}}  {info.summary}{mark}\n")


def write_rule_page(info: Rule, stream: TextIO, *, color: bool) -> None:
    """Markdown: rendered when there is colour, and otherwise as written."""
    page = f"# {info.code} {info.name}\n\n{info.page}\n"
    if not color:
        emit(stream, page)
        return

    from rich.markdown import Markdown

    from autolint.report.terminal import Terminal

    terminal = Terminal(stream, color=True)
    width = min(terminal.width or _PAGE_WIDTH, _PAGE_WIDTH)
    terminal.show(Markdown(page, code_theme="ansi_dark"), width)
