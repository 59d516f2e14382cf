"""Gets libcst's tree for a script or a cell, or says why there is none."""

from __future__ import annotations

import ast
import re
import symtable
import warnings

import libcst as cst

from autolint.source import diagnosis
from autolint.source.lexing import code_only
from autolint.source.text import Lines, Source, Unreadable, apply_splices
from autolint.syntax import limits
from autolint.syntax.outline import Outline

_PARENTHESISED_TARGET = re.compile(
    r"(?:^|[;:])[ \t]*(?P<open>(?:\([ \t]*)+)[^\W\d](?:[\w.]|\[[^\[\]\n]*\])*"
    r"(?P<close>(?:[ \t]*\))+)[ \t]*:(?!=)",
    re.MULTILINE,
)
_T_PREFIX = re.compile(r'\br?(t)r?"', re.IGNORECASE)
_INDENTATION = re.compile(r"^[ \t]+", re.MULTILINE)
_TIGHT_ASSERT = re.compile(r"\bassert(?=[^\w\s])")


def check_limits(source: Source, start: int, outline: Outline) -> None:
    """Raises Unreadable for the text at `start` if it would be too much for a parser."""
    if problem := limits.exceeded(outline.code):
        raise _placed(source, start, outline.text, problem)


def python_accepts(text: str) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            symtable.symtable(text, "", "exec")  # the one way to parse that builds no objects
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def parse(text: str) -> cst.Module | Exception:
    """Needs a deep stack, and text that is within the limits."""
    tree = _parse(text)
    if isinstance(tree, Exception) and (simpler := _simplified(text)) != text:
        return _parse(simpler)
    return tree


def unreadable(source: Source, start: int, text: str, error: Exception) -> Unreadable:
    """Why the text at `start` gave no tree."""
    usual = (diagnosis.merge_conflict, diagnosis.python_2, diagnosis.old_cuda_call)
    problem = next(filter(None, (cause(text) for cause in usual)), None) or _explain(text, error)
    return _placed(source, start, text, problem)


def _placed(source: Source, start: int, text: str, problem: tuple[int, str]) -> Unreadable:
    offset = start + min(problem[0], len(text.rstrip("\n")))
    return Unreadable(source.span(offset, offset), problem[1])


def _parse(text: str) -> cst.Module | Exception:
    try:
        return cst.parse_module(text)
    except (cst.ParserSyntaxError, cst.CSTValidationError, cst.CSTLogicError, ValueError) as error:
        return error


def _simplified(text: str) -> str:
    """Respells valid Python that libcst rejects. Positions are found in the original.

    That is `(a): int = 1`, adjacent t-strings, `assert` with no space after it, and tabs among
    spaces. Python takes tabs only where it would be the same if each were one space.
    """
    code = code_only(text)
    splices = [
        (*match.span(side), "")
        for match in _PARENTHESISED_TARGET.finditer(code)
        if match["open"].count("(") == match["close"].count(")")
        for side in ("open", "close")
    ]
    splices += [(*match.span(1), "f") for match in _T_PREFIX.finditer(code)]
    splices += [(match.end(), match.end(), " ") for match in _TIGHT_ASSERT.finditer(code)]
    if "\t" in code and python_accepts(text):
        splices += [(*each.span(), " " * len(each[0])) for each in _INDENTATION.finditer(code)]
    return apply_splices(text, sorted(splices))


def _explain(text: str, error: Exception) -> tuple[int, str]:
    """Python words and places a syntax error far better than libcst, so it is asked too."""
    line, column, message = 1, 1, "invalid syntax"
    if isinstance(error, cst.ParserSyntaxError):
        line, column = error.raw_line, error.raw_column + 1
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(text)
        message = "libcst cannot read this code, although Python can"
    except SyntaxError as better:
        if better.lineno and not _stumbled_on_newer_syntax(text, better.lineno, line):
            line, column, message = better.lineno, better.offset or 1, better.msg
    except (ValueError, RecursionError, MemoryError):
        pass
    lines = Lines(text)
    line = min(max(line, 1), len(lines.contents))
    column = min(max(column, 1), len(lines.contents[line - 1]) + 1)
    return lines.offset(line, column), f"syntax error: {message}"


def _stumbled_on_newer_syntax(text: str, line: int, libcst_line: int) -> bool:
    """Whether libcst read well past the line on which the running Python gave up."""
    between = text.split("\n")[line : libcst_line - 1]
    head = "\n".join(text.split("\n")[:line])
    return any(map(str.strip, between)) and (
        isinstance(_parse(head), cst.Module) or isinstance(_parse(head + " pass"), cst.Module)
    )
