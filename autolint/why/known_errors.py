"""torch's autograd errors: how each is recognised, what it means, and which rules explain it."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from autolint.config.catalogue import Rule, Symptom, all_rules
from autolint.diagnostics import torch_errors


@dataclass(frozen=True)
class KnownError:
    """`text` is the part of the message that never varies, and `variants` are other wordings.

    An `immediate` error is raised by the very operation that is the mistake. The rules with its
    `symptom` can cause it too, though they cannot foretell it.
    """

    text: str
    meaning: str = ""
    remedy: str = ""
    variants: tuple[str, ...] = ()
    immediate: bool = False
    symptom: Symptom | None = None

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        """A terminal may have wrapped the message, and an editor curled its quotes."""
        wordings = (r"\s+".join(map(re.escape, each.split())) for each in self.wordings)
        return re.compile("|".join(wordings).replace("'", "(?:\\\\?'|\u2019)"))

    def is_in(self, text: str) -> bool:
        """Looking for one long word first makes a large log quick to search."""
        return any(word in text for word in self._long_words) and bool(self._pattern.search(text))

    @functools.cached_property
    def _long_words(self) -> list[str]:
        return [max(re.split("[ ']", each), key=len) for each in self.wordings]

    @property
    def wordings(self) -> tuple[str, ...]:
        return self.text, *self.variants

    def is_worded(self, text: str) -> bool:
        """Whether a rule's or a report's text, which may be longer or shorter, means this error."""
        return bool(text) and any(text in each or each in text for each in self.wordings)

    @property
    def rules(self) -> list[Rule]:
        return [
            rule
            for rule in all_rules().values()
            if any(map(self.is_worded, rule.errors)) or self.symptom in rule.symptoms
        ]


FREED = KnownError(
    torch_errors.FREED,
    "a backward pass reached a part of the graph that an earlier one had freed",
    "find the tensor that both passes share, and compute it anew or `.detach()` it; "
    "`retain_graph=True` is right only if both passes are meant to use one forward pass",
)
MODIFIED = KnownError(
    torch_errors.MODIFIED,
    "a tensor that the forward pass saved was changed before the backward pass read it",
    "use the out-of-place form of the write, or step the optimizer after the backward pass",
    ("has been modified by an inplace operation",),
)
NO_GRAPH = KnownError(
    torch_errors.NO_GRAPH,
    "the loss has no graph: it was cut from the parameters, or none of them requires grad",
    "print `.requires_grad` along the forward pass, and repair the step at which it turns false",
    ("does not require grad and does not have a grad_fn",),
)
NUMPY = KnownError(
    torch_errors.NUMPY,
    "a tensor that requires grad is converted to numpy",
    "either `.detach()` it, or, if the result feeds a loss, use torch's own function",
    ("Can't call numpy() on Variable that requires grad",),
    immediate=True,
)
LEAF_WRITE = KnownError(
    torch_errors.LEAF_WRITE,
    "a parameter or another leaf is changed in place outside `torch.no_grad()`",
    "either do it under `with torch.no_grad():`, or compute a new tensor to train on",
    (
        "a leaf Variable that requires grad has been used in an in-place operation",
        "leaf variable has been moved into the graph interior",
    ),
    immediate=True,
)
NAN = KnownError(
    "returned nan values in its",
    "anomaly mode found NaN in a gradient",
    "keep the operand of that op away from its singular points, or find where the NaN came in",
    symptom="nan",
)
GRAD_IS_NONE = KnownError(
    "The .grad attribute of a Tensor that is not a leaf Tensor is being accessed",
    "a `.grad` is None, which soon shows as an error about `NoneType`",
    "read the gradient of a leaf, after a backward pass has reached it, or call `.retain_grad()`",
    symptom="no-grad",
)

_DESCRIBED = (
    FREED,
    MODIFIED,
    NO_GRAPH,
    NUMPY,
    LEAF_WRITE,
    KnownError(
        torch_errors.SPLIT_WRITE,
        "one of the pieces that `chunk`, `split`, `unbind` or iteration gives is changed in place",
        "compute a new tensor, as `x = x + y` does, or write to a clone",
        immediate=True,
    ),
    KnownError(
        "is a view and its base or another view of its base has been modified inplace",
        "a piece of a tensor is used after the whole tensor was changed in place",
        "clone the piece, or change the whole tensor out of place",
    ),
    KnownError(
        torch_errors.NON_LEAF,
        "an optimizer is given a computed tensor, which collects no gradient",
        "move or scale the tensor first, and call `.detach().requires_grad_()` on the result",
        immediate=True,
    ),
    GRAD_IS_NONE,
    KnownError(
        "optimizer got an empty parameter list",
        "the iterator of parameters is spent, or the module has registered none",
        "keep the parameters in a list, and the layers in an `nn.ModuleList`",
    ),
    NAN,
    KnownError(
        "grad can be implicitly created only for scalar outputs",
        "`backward()` is called on a tensor with several elements",
        "reduce the loss with `.mean()` or `.sum()`, or pass a `gradient`",
    ),
    KnownError(
        "One of the differentiated Tensors does not require grad",
        "`autograd.grad` is asked for the gradient of a tensor that does not require one",
        "call `.requires_grad_()` on it before the forward pass",
    ),
    KnownError(
        "appears to not have been used in the graph",
        "`autograd.grad` is given an input from which the output was not computed",
        "pass the very tensor that went into the forward pass, not a slice or a copy made later",
    ),
    KnownError(
        "you can only change requires_grad flags of leaf variables",
        "`requires_grad` is set on a computed tensor",
        "start afresh from its `.detach()`",
    ),
    KnownError(
        "(graph leaves) support the deepcopy protocol",
        "`copy.deepcopy` met a computed tensor, perhaps one that a module keeps",
        "keep its `.detach()`, or copy the module before its first forward pass",
    ),
    KnownError(
        "refusing to serialize non-leaf tensor which requires_grad",
        "a tensor with a graph is sent to another process",
        "send its `.detach()`",
    ),
    KnownError(
        "can require gradients",
        "an integer or boolean tensor is set to require grad",
        "make it a float tensor first",
    ),
    KnownError(
        "arguments don't support automatic differentiation",
        "an op is given `out=` and an operand that requires grad",
        "assign the op's result instead",
    ),
    KnownError(
        "cannot register a hook on a tensor that doesn't require gradient",
        "a gradient hook or `retain_grad()` is asked of a tensor with no graph",
        "do it only if the tensor `.requires_grad`, or turn grad mode on",
        ("can't retain_grad on Tensor that has requires_grad=False",),
    ),
    KnownError(
        "Can't detach views in-place",
        "`detach_()` is called on a view",
        "assign its `.detach()` instead",
    ),
    KnownError(
        "Trying to use a saved tensor that has been detached in-place",
        "`detach_()` was called on a tensor that a pending backward pass needs",
        "assign its `.detach()` instead",
    ),
    KnownError(
        "A view was created in no_grad mode and",
        "a view that was taken under `no_grad` is changed outside it",
        "take the view and change it in the same grad mode",
    ),
    KnownError(
        "Inference tensors cannot be saved for backward",
        "a tensor that was made under `inference_mode` is used outside it",
        "clone it, or make it under `torch.no_grad()`",
        ("inference tensor outside InferenceMode is not allowed",),
    ),
    KnownError(
        "Legacy autograd function with non-static forward method",
        "an instance of an `autograd.Function` is called",
        "call the class's `.apply`, with static `forward` and `backward` methods",
        immediate=True,
    ),
    KnownError(
        "returned an incorrect number of gradients",
        "a custom `backward` does not return one gradient for each argument of `apply`",
        "return None for each argument that needs none",
    ),
    KnownError(
        "but the corresponding forward input was not a Variable",
        "a custom `backward` returns a gradient for an argument that is no tensor",
        "return None in its place",
    ),
    KnownError(
        "returned an invalid gradient at index",
        "a custom `backward` returns a gradient of the wrong shape, type or device",
        "return the gradients in the order of the arguments, each shaped as its argument",
    ),
    KnownError(
        "_scale is None",
        "a `GradScaler` steps, unscales or updates before it has scaled any loss",
        "call `scaler.scale(loss).backward()` first",
        immediate=True,
    ),
    KnownError(
        "No inf checks were recorded",
        "a `GradScaler` found no gradients at its step, or no step before its `update()`",
        "make a scaled backward pass reach the optimizer's parameters, then step, then update",
    ),
    KnownError(
        "step() has already been called since the last update()",
        "a `GradScaler` steps one optimizer twice with no `update()` between",
        "call `scaler.update()` after the step",
        immediate=True,
    ),
    KnownError(
        "unscale_() has already been called on this optimizer since the last update()",
        "a `GradScaler` unscales one optimizer twice with no `update()` between",
        "unscale once, just before the step, and call `scaler.update()` even if that is skipped",
        immediate=True,
    ),
    KnownError(
        "unscale_() is being called after step()",
        "a `GradScaler` unscales an optimizer that has stepped since the last `update()`",
        "unscale before the step, and call `scaler.update()` after it",
        immediate=True,
    ),
)


@functools.cache
def known_errors() -> tuple[KnownError, ...]:
    """Those that are described here, and any other that a rule declares."""
    declared = dict.fromkeys(text for rule in all_rules().values() for text in rule.errors)
    others = (text for text in declared if not any(each.is_worded(text) for each in _DESCRIBED))
    return (*_DESCRIBED, *map(KnownError, others))


def recognise(message: str) -> KnownError | None:
    return next((each for each in known_errors() if each.is_in(message)), None)
