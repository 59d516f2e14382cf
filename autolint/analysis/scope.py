"""Whether a file is about PyTorch at all: `.backward()` means other things elsewhere."""

from __future__ import annotations

import re

from autolint.interpreter.modules import Program
from autolint.project.outline import LEVELS_OF_IMPORTS, outline_of
from autolint.syntax import ir
from autolint.syntax.blocks import statements_of

_TORCH = re.compile(
    r"^[ \t]*(import|from)[ \t]+([\w., ]+,[ \t]*)?"
    r"(\w*torch\w*|lightning\w*|accelerate|transformers|timm|deepspeed|apex|fastai|ignite)\b"
    r"|^[^#\n]*\btorch\.\w+\(",
    re.MULTILINE,
)
_RIVALS = frozenset(
    "turtle mxnet paddle chainer jittor oneflow megengine mindspore tinygrad "
    "micrograd tensorflow jax flax theano caffe dynet warp".split()
)
_MOST_IMPORTS_READ = 12


def uses_torch(program: Program) -> bool:
    """True if the nearest framework in the file or its imports is torch, or it is a fragment."""
    main = program.main
    if _TORCH.search(main.source.text):
        return True
    if not any(isinstance(each, ir.Import) for each in statements_of(main.body)):
        if not re.search(r"^\s*(import|def backward)\b", main.source.text, re.MULTILINE):
            return True
    imports = [(main.source.path, each) for each in outline_of(main.source).imports]
    for _ in range(LEVELS_OF_IMPORTS):
        if any(each.module.partition(".")[0] in _RIVALS for _, each in imports):
            return False
        found = (
            program.find(importer, dotted, each.level)
            for importer, each in imports
            for dotted in each.candidates
        )
        paths = list(dict.fromkeys(filter(None, found)))[:_MOST_IMPORTS_READ]
        if any(_TORCH.search(program.text(path)) for path in paths):
            return True
        imports = [(path, each) for path in paths for each in program.imports_of(path)]
    return False
