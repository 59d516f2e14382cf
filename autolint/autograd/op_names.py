"""One name for an op, whether it is spelled as a layer, a function, a method or in place."""

from __future__ import annotations

import functools
import re

_WORD_BREAK = re.compile(r"(?<=[a-z\d])(?=[A-Z])(?!LU)|(?<=[A-Z]{2})(?=[A-Z][a-z])")
_SYNONYMS = {
    spelling: name
    for name, spellings in {
        "abs": "absolute __abs__",
        "neg": "negative __neg__",
        "add": "__radd__",
        "sub": "subtract",
        "mul": "multiply __rmul__",
        "div": "divide true_divide",
        "pow": "float_power",
        "clamp": "clip clamp_min clamp_max",
        "maximum": "fmax",
        "minimum": "fmin",
        "gt": "greater",
        "ge": "greater_equal",
        "lt": "less",
        "le": "less_equal",
        "ne": "not_equal",
        "logical_and": "bitwise_and",
        "logical_or": "bitwise_or",
        "logical_not": "bitwise_not",
        "matmul": "mm bmm",
        "cat": "concat concatenate",
        "sigmoid": "expit",
        "softmax": "softmax2d",
        "logsigmoid": "log_sigmoid",
        "cross_entropy": "cross_entropy_loss",
        "nll_loss": "nll_loss2d",
        "kl_div": "kl_div_loss",
        "binary_cross_entropy": "bce_loss",
        "binary_cross_entropy_with_logits": "bce_with_logits_loss",
        **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    }.items()
    for spelling in spellings.split()
}


@functools.cache
def canonical(spelling: str) -> str:
    """The function's name: "softmax" for `nn.Softmax`, and "clamp" for `clamp_min_`."""
    name = _WORD_BREAK.sub("_", spelling).lower()
    name = name if name.endswith("__") else name.removesuffix("_")
    return _SYNONYMS.get(name, name)
