"""What importing the project's files does to torch itself.

An imported file's body is not run, so this is read from the text, and only to confirm a report.
"""

from __future__ import annotations

import re

from autolint.interpreter.modules import Program

_TURNS_GRAD_MODE_OFF = re.compile(
    r"^[\w.]*(set_grad_enabled\(False\)|(no_grad|inference_mode)\(\)\.__enter__\(\))", re.MULTILINE
)
_PATCH = re.compile(
    r"\n[ \t]*(?:torch\.Tensor|(?:torch\.)?(?:nn\.Module|optim\.\w+))\.(\w+) *=[^=]"
)


def turns_grad_mode_off(program: Program) -> bool:
    """Whether an imported file does so for good."""
    texts = (each for each in program.imported_texts() if "set_grad_enabled(True)" not in each)
    return any(map(_TURNS_GRAD_MODE_OFF.search, texts))


def patched_methods(program: Program) -> set[str]:
    """The methods of torch's classes that the project replaces with its own."""
    texts = (program.main.source.text, *program.imported_texts())
    return {name for each in texts for name in _PATCH.findall(each)}
