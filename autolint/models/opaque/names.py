"""The one name classifier: what the program's own name for an opaque value suggests.

It is asked only where code or its callers cannot be seen, and matches whole tokens. A hint
tells kinds of opaque value apart, or adds a possible effect. It never takes one away.
"""

from __future__ import annotations

import enum
import functools
import re


class Hint(enum.Enum):
    """Each value lists the tokens. `*net` also matches a compound that ends so, as `resnet`."""

    CRITERION = "*loss criterion criteria crit ce bce mse nll l1 cost objective entropy"
    NETWORK = (
        "*model *net netg netd network *coder generator discriminator critic actor policy agent "
        "self g d"
    )
    FROZEN = "teacher target ema ref reference frozen vgg old"
    # What a loss compares its prediction with, and other data that no network computes.
    GIVEN = (
        "target tgt label gt true truth real teacher ref reference mask id idx index indices "
        "position timestep"
    )
    OPTIMIZER = "opt optim *optimizer optimiser adam adamw sgd rmsprop lbfgs solver"
    # Other things that have a `step`.
    STEPPER = "*scheduler sched schedule lr *env environment prof profiler logger writer ema option"
    SETTINGS = "cfg config conf arg opt option hparam hyp param setting flag"
    SCALER = "*scaler"
    ACCELERATOR = "accelerator accel fabric"
    # Its `backward` takes the loss.
    ENGINE = "accelerator accel fabric engine *model optim optimizer strategy trainer booster self"
    # By custom, a model cuts the graph of what it returns under these names.
    CUT_INSIDE = (
        "mem memory memories past cache stat statistic metric acc accuracy log info baseline reward"
    )

    # Of a function whose callers are not seen: what it is for.
    LOSS = "*loss criterion penalty regularizer regularization"
    DIFFERENTIATED = (
        "forward inverse encode embed attend attention propagate rsample reparameterize "
        "prob logprob likelihood entropy kl divergence elbo jacobian"
    )
    UNTRAINED = (
        "val valid validation eval evaluate test metric print plot predict infer inference "
        "generate sample cache cached stream streaming flop deploy export onnx"
    )
    # Of a class: it works before or after the part that is trained.
    OUTSIDE_TRAINING = "inference onnx export postprocess postprocessor augment augmentation"

    GIVES_DATA = (
        "step reset sample load next pop copy replace tensor *batch data *loader create build make "
        "parse"
    )
    RESETS = "reset detach clear zero init initialize reinit repackage flush"
    STEPS = "step"
    HOOK = "hook callback before after pre post begin"
    RESTORES = "restore load set"
    FREEZES = "freeze unfreeze frozen require toggle disable peft lora"
    SETS_MODE = "*grad infer inference eval evaluate evaluating"
    OF_GRADIENTS = "*grad gradient"


_TOKEN = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*")
# The `d` of `blur2d` is no discriminator.
_DIMENSIONS = re.compile(r"(?<=\d)[dD](?![a-z])")
# One word, however it is written.
_POST_PROCESS = re.compile(r"(?<=post)_?p(?=rocess)", re.IGNORECASE)
_ENDING = re.compile(r"(fn|func|function|[a-z])\d*", re.IGNORECASE)
_PREPOSITION = re.compile(r"[^_]_(of|for|from|wrt)_")


@functools.lru_cache(maxsize=4096)
def hints(name: str) -> frozenset[Hint]:
    name = _POST_PROCESS.sub("p", _DIMENSIONS.sub("_", name))
    tokens = {token.lower() for token in _TOKEN.findall(name)}
    tokens |= {token.rstrip("0123456789") for token in tokens}
    tokens |= {token.removesuffix(plural) for token in tokens for plural in ("s", "es")}
    return frozenset(
        hint for hint in Hint for word in hint.value.split() if _is_among(word, tokens)
    )


def head_word(name: str) -> str:
    """The token that says what the thing is: the last, but for endings as in `loss_fn_2d`.

    After a preposition, as in `norm_of_loss`, the last token says no such thing.
    """
    tokens = (each for each in reversed(_TOKEN.findall(name)) if not _ENDING.fullmatch(each))
    return "" if _PREPOSITION.search(name) else next(tokens, "")


def _is_among(word: str, tokens: set[str]) -> bool:
    return any(each.endswith(word[1:]) for each in tokens) if word[0] == "*" else word in tokens
