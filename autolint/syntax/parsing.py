"""From a source to its lowered module."""

from __future__ import annotations

from autolint.runtime import deep_stack
from autolint.source.text import Source, Unreadable
from autolint.syntax.limits import MAX_CHARACTERS
from autolint.syntax.module import Module


def parse(source: Source, *, lazily: bool = True) -> Module:
    """Raises Unreadable. Of a notebook, the cells that do not parse are only left out.

    Parsing the bodies of functions `lazily` costs a seventh more if all of them are read.
    """
    if len(source.text) > MAX_CHARACTERS:
        reason = f"the code is over the size limit of {MAX_CHARACTERS:,} characters"
        raise Unreadable.whole_file(source.path, reason)
    return deep_stack.run(Module, source, lazily=lazily)
