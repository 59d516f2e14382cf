"""The values of string literals."""

from __future__ import annotations

import ast
import warnings

import libcst as cst


def string_value(node: cst.SimpleString) -> str | bytes | None:
    """None if Python would reject the literal."""
    written = node.value
    if written[0] in "'\"" and "\\" not in written:
        quotes = 3 if written[:3] in ('"""', "'''") else 1
        return written[quotes:-quotes]
    return _evaluate(written)


def template_text(written: str, *, raw: bool) -> str:
    """The value of the text between an f-string's fields."""
    written = written.replace("{{", "{").replace("}}", "}")
    if raw or "\\" not in written:
        return written
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # The space keeps a backslash before a field from ending the text.
            escaped = (written + " ").encode("latin-1", "backslashreplace")
            return escaped.decode("unicode_escape")[:-1]
    except UnicodeError:
        return written


def _evaluate(written: str) -> str | bytes | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of escapes such as "\d"
            value: str | bytes = ast.literal_eval(written)
    except (SyntaxError, ValueError):
        return None
    return value
