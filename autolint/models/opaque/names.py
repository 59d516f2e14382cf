"""What the program's own names suggest of values that are out of sight.

A name is the last resort. It breaks a tie or calls for silence, and never outweighs what is seen.
"""

import functools
import re

from autolint.interpreter.values.base import Unknown

# What a value is.
CRITERION = re.compile(r"(?i)loss|criteri|crit$|^(ce|bce|mse|nll|l1)\d?$|cost|objective|entropy")
NETWORK = re.compile(r"(?i)model|net|coder|generat|discrim|critic|actor|policy|agent|^self$|^[gd]$")
FROZEN = re.compile(r"(?i)teacher|target|ema|^ref|frozen|vgg|old")
OPTIMIZER = re.compile(r"(?i)opt|^(adamw?|sgd|rmsprop|lbfgs)$|solver")
NO_OPTIMIZER = re.compile(r"(?i)sched|lr|env|prof|ema|option")
SCALER = re.compile(r"(?i)scaler")
ACCELERATOR = re.compile(r"(?i)accel|fabric")
# Its `backward` takes the loss.
ENGINE = re.compile(r"(?i)accel|fabric|engine|model|optim|strategy|trainer|boost|^self$")

# What a call does.
GIVES_DATA = re.compile(
    r"(?i)^(step|reset|sample|load|next|get|pop|copy|tensor)$|batch|data|_generator$"
    r"|^(create|build|make|load)_"
)
_LOOKS_ON = re.compile(
    r"(?i)sav(e|ing)|checkpoint|ckpt|^log|_log|logger|print|writ|report|plot|^add_(scalar|image|hist)"
    r"|sched|(^|_)lr($|_)|learning_?rate|warm_?up|^info$|^debug$|^warn|^set_(desc|postfix)|format"
    r"|clip|state_dict|^eval|^valid|^test|accuracy|summary|^watch$|unscale|^unwrap"
)
RESETS = re.compile(r"(?i)reset|detach|clear|zero|init|repackage|flush")
RESTORES = re.compile(r"(?i)restore|load_state|set_(param|weight|flat)")
FREEZES = re.compile(r"(?i)freez|frozen|requires?_?grad|toggle|no_grad|disable|peft|lora")
SETS_MODE = re.compile(r"(?i)grad|infer|eval")


def is_pure(callee: Unknown) -> bool:
    """Saving, logging and scheduling neither step nor clear, and walk no graph."""
    return _is_pure(callee.name) or _is_pure(getattr(callee.owner, "name", ""))


@functools.lru_cache(maxsize=4096)
def _is_pure(name: str) -> bool:
    return _LOOKS_ON.search(name) is not None
