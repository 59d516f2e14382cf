"""Whether a file is about PyTorch at all: `.backward()` means other things elsewhere."""

from __future__ import annotations

import re

from autolint.interpreter.modules import Program
from autolint.syntax import ir
from autolint.syntax.blocks import statements_of
from autolint.syntax.module import Module

_TORCH = re.compile(
    r"^[ \t]*(import|from)[ \t]+([\w., ]+,[ \t]*)?"
    r"(\w*torch\w*|lightning\w*|accelerate|transformers|timm|deepspeed|apex|fastai|ignite)\b"
    r"|^[^#\n]*\btorch\.\w+\(",
    re.MULTILINE,
)
_RIVALS = frozenset(
    "turtle mxnet paddle chainer jittor oneflow megengine mindspore tinygrad "
    "micrograd tensorflow jax flax theano caffe dynet".split()
)
_MOST_IMPORTS_READ = 12


def _imports(module: Module) -> list[ir.Import]:
    return [each for each in statements_of(module.body) if isinstance(each, ir.Import)]


def uses_torch(program: Program) -> bool:
    """True if the file or one of its imports uses torch, or if it is a bare fragment."""
    main = program.main
    if _TORCH.search(main.source.text):
        return True
    imports = _imports(main)
    if any(each.path.partition(".")[0] in _RIVALS for each in imports):
        return False
    if not imports:
        return not re.search(r"^\s*(import|def backward)\b", main.source.text, re.MULTILINE)
    found = (program.find(main.source.path, each.path, each.level) for each in imports)
    paths = list(dict.fromkeys(filter(None, found)))[:_MOST_IMPORTS_READ]
    return any(module and _TORCH.search(module.source.text) for module in map(program.load, paths))
