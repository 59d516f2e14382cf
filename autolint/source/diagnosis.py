"""Names the usual causes of a file that does not parse."""

from __future__ import annotations

import re

from autolint.source.lexing import code_only

_CONFLICT = re.compile(r"^(?:<{7}|>{7})(?= |\r?$)", re.MULTILINE)
_PYTHON_2 = {
    "a `print` statement": r"(?:^|[:;])[ \t]*(?P<at>print)[ \t]+(?!(?:if|in|is|or|and)\b)[\w\"{]",
    "an `exec` statement": r"(?:^|[:;])[ \t]*(?P<at>exec)[ \t]+[\w\"]",
    "`except Error, name`": r"^[ \t]*(?P<at>except)[ \t]*\([^()]*\)[ \t]*,[ \t]*\w+[ \t]*:",
    "`raise Error, message`": r"^[ \t]*(?P<at>raise)[ \t]+[\w.]+[ \t]*,",
    "a value in backticks": r"(?<!`)(?P<at>`)[^`\n]+`(?!`)",
    "the `<>` operator": r"(?P<at><>)",
    "a `ur` string": r"\b(?P<at>ur)\"",
    "a long or octal literal": r"(?<![\w.])(?<![\d.][eE][+-])(?P<at>\d+L|0+[1-7][0-7]*)(?![\w.])",
    "a tuple parameter": r"\b(?P<at>lambda)[ \t]*\(",
}
_ASYNC_ARGUMENT = re.compile(r"[(,]\s*(async)\s*=")


def merge_conflict(text: str) -> tuple[int, str] | None:
    """The offset of a conflict mark, and the reason to give."""
    mark = _CONFLICT.search(text)
    return (mark.start(), "the file has unresolved merge conflict marks") if mark else None


def python_2(text: str) -> tuple[int, str] | None:
    """The offset of the first construct that only Python 2 takes, and the reason to give."""
    code = code_only(text)
    found = [
        (match.start("at"), f"{construct} is Python 2, and only Python 3 can be checked")
        for construct, pattern in _PYTHON_2.items()
        if (match := re.search(pattern, code, re.MULTILINE))
    ]
    return min(found, default=None)


def old_cuda_call(text: str) -> tuple[int, str] | None:
    """The offset of `async=`, which torch once took, and the reason to give."""
    found = _ASYNC_ARGUMENT.search(code_only(text))
    reason = "`async` is a keyword since Python 3.7; torch now calls this option `non_blocking`"
    return (found.start(1), reason) if found else None
