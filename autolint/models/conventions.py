"""The names that torch and its neighbours give a meaning to."""

from __future__ import annotations

import re
from collections.abc import Iterable

from autolint.interpreter.effects import Effect
from autolint.interpreter.mentions import stored
from autolint.source.text import Source
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, identifier, statements_of
from autolint.syntax.walk import walk

FORWARD = "forward"
# A parameter that stands for a module's mode, as in `F.dropout(x, training=False)`.
TRAINING_FLAGS = ("training", "is_training", "train", "is_train", "return_loss")
INFERENCE_FLAGS = ("infer", "inference", "is_infer", "is_inference")
WITHOUT_GRAD = frozenset({"no_grad", "inference_mode"})
CACHING = ("cached_property", "lru_cache")
# Their decorators compile a function, or trace it with values of their own.
COMPILERS = frozenset({"numba", "taichi", "triton", "warp", "cupy", "cupyx", "jax", "tensorflow"})
MISSPELT_FLAGS = ("require_grad", "required_grad", "requires_grads", "require_grads")
# Methods that run when a module is made or loaded, and not between batches.
SETTING_UP = frozenset(
    "__init__ reset_parameters _reset_parameters reset_running_stats init_weights _init_weights "
    "load_state_dict _load_from_state_dict __setstate__".split()
)
_DEVICES = ("cpu", "cuda", "mps", "xpu", "npu")
_AFTER_TRAINING = re.compile(r"(\w+_)?metrics?|(eval(uat(e|ion))?|export|visuali[sz]\w+)(_\w+)?")
_TEST_FILE = re.compile(r"tests?|test_\w+|\w+_tests?|conftest")
_LOOK_ALIKE = re.compile(r"^[ \t]*(import|from) (warp|jittor|tinygrad|oneflow)\b", re.MULTILINE)
_TEST_RUNNER = re.compile(r"^(import|from) (pytest|unittest)\b", re.MULTILINE)

EFFECTS = {
    name: effect
    for effect, names in {
        Effect.FRAGILE: "where sqrt rsqrt log2 log10 log1p logit acos asin arccos arcsin "
        "pow isnan maximum acosh atanh clamp clamp_min clip "
        "cross_entropy nll_loss "
        "binary_cross_entropy_with_logits CrossEntropyLoss NLLLoss BCEWithLogitsLoss",
        Effect.FRAGILE | Effect.REPORT: "log",
        Effect.RESCALE: "clip_grad_norm_ clip_grad_norm clip_grad_value_ GradScaler unscale_",
        Effect.BACKWARD: "backward manual_backward",
        Effect.STEP: "step",
        Effect.CLEAR: "zero_grad",
        Effect.GRADIENT: "requires_grad " + " ".join(MISSPELT_FLAGS),
        Effect.GRADIENT | Effect.MANAGE: "grad requires_grad_ optim " + stored("requires_grad"),
        Effect.MANAGE: "add_module register_module",
        Effect.MUTATE: "inplace",
        Effect.STORE: " ".join(CACHING),
        Effect.CONVERT: "numpy np plt pd sklearn scipy",
        Effect.CUT: "detach detach_",
        Effect.RESET: "zeros zeros_like new_zeros new",
        Effect.SET_MODE: "train eval",
        Effect.BUILD: "nn Parameter Variable",
        Effect.REPORT: "info debug warning write flush save save_image savefig plot "
        "add_scalar add_scalars add_image add_images add_histogram set_description set_postfix",
    }.items()
    for name in names.split()
}


def is_forward(function: ir.Function | None) -> bool:
    return function is not None and function.name == FORWARD


def is_custom_function(node: ir.Node | None) -> bool:
    return isinstance(node, ir.Class) and "Function" in map(identifier, node.bases)


def is_in_place(function: ir.Function) -> bool:
    """Whether its name warns callers, as torch's names do, that it writes in place."""
    name = function.name
    return "inplace" in name or (name.endswith("_") and not name.endswith("__"))


def suppresses_boxes(words: Iterable[str]) -> bool:
    """Whether one names a non-maximum suppression, which every library of detectors calls so."""
    return any("nms" in each.lower().split("_") for each in words)


def picks_a_device(branch: ir.Node) -> bool:
    """Whether it is a choice such as `"cuda" if available else "cpu"`."""
    return isinstance(branch, ir.Conditional) and all(
        map(_names_a_device, (branch.then, branch.otherwise))
    )


def _names_a_device(node: ir.Expr) -> bool:
    is_text = isinstance(node, ir.Const) and str(node.value).partition(":")[0] in _DEVICES
    return is_text or called_name(node) == "device" or picks_a_device(node)


def is_test(function: ir.Function | None) -> bool:
    """A test, a module's check of itself, or a benchmark. They drop results on purpose."""
    if function is None:
        return False
    is_collected = function.name.startswith(("test", "bench")) and is_in_tests(function)
    return is_collected or (not function.parameters and _ends_by_checking_a_gradient(function))


def _ends_by_checking_a_gradient(function: ir.Function) -> bool:
    last = [*statements_of(function.body)][-1:]
    checked = walk([each.test for each in last if isinstance(each, ir.Assert)])
    return any(isinstance(each, ir.Attribute) and each.name == "grad" for each in checked)


def is_in_metrics(function: ir.Function) -> bool:
    """Whether its file or folder is one of those that measure, show or export a trained model."""
    path = function.module.source.path
    return any(_AFTER_TRAINING.fullmatch(each) for each in (path.stem, path.parent.name))


def is_in_tests(function: ir.Function) -> bool:
    return any(word in function.module.source.path.stem for word in ("test", "bench"))


def has_unit_tests(source: Source) -> bool:
    """Its name is not enough: many a `test.py` evaluates a model."""
    return bool(_TEST_FILE.fullmatch(source.path.stem)) and (
        is_among_tests(source) or bool(_TEST_RUNNER.search(source.text))
    )


def is_among_tests(source: Source) -> bool:
    return not {"test", "tests"}.isdisjoint(source.path.parent.parts)


def imports_a_look_alike(source: Source) -> bool:
    """Whether it uses a library whose arrays have `requires_grad` and `numpy()` too."""
    return _LOOK_ALIKE.search(source.text) is not None
