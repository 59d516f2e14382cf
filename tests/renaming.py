"""Renames a program's own identifiers, and leaves what it does as it was."""

import ast
import builtins
import re

from autolint.models.conventions import TRAINING_FLAGS
from autolint.models.nn.modules import MODULE
from autolint.models.nn.optimizers import OPTIMIZER
from autolint.models.tensor.protocol import has_method

# Each suggests some role or effect, which the identifier that gets it is unlikely to have.
MISLEADING = """
    reset_state clear_all detach_it presets member_state semantic_net unfolder clip_and_step
    save_checkpoint log_metrics teacher ema_model frozen_target old_loss criterion optimizer_two
    scheduler scaler accelerator memory past_cache stats init_hidden test_case evaluate_all
    train_step no_grad_mode freeze_all load_batch restore_weights logger
""".split()
PROTOCOL = {
    *MODULE.attrs,
    *OPTIMIZER.attrs,
    *TRAINING_FLAGS,
    *dir(list),
    *dir(dict),
    *dir(builtins),
    *"self cls ctx forward setup_context weight bias grad data shape device dtype".split(),
    *"param_groups state defaults requires_grad require_grad values indices".split(),
}


def own_identifiers(texts):
    """Those that the program binds, and that no library and no string refers to."""
    bound, attributes, own_attributes, taken = set(), set(), set(), set(PROTOCOL)
    nodes = [node for text in texts for node in ast.walk(ast.parse(text))]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                bound.add(name)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                own_attributes.add(name)
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                own_attributes.add(name)
            case ast.Attribute(value=owner, attr=name):
                attributes.add(name)
                if has_method(name) or re.match(r"(torch|nn|F|np|plt)\b", ast.unparse(owner)):
                    taken.add(name)
            case ast.keyword(arg=name) | ast.ImportFrom(module=name) if name:
                taken.update(name.split("."))
            case ast.alias(name=name):
                taken.update(name.split("."))
            case ast.Constant(value=str(text)) if node not in docstrings:
                taken.update(re.findall(r"\w+", text))
    names = (bound - attributes) | own_attributes
    return sorted(name for name in names - taken if not name.startswith("__"))


def renamed(text, names):
    return re.sub(r"\b[^\W\d]\w*\b(?![\"'])", lambda word: names.get(word[0], word[0]), text)


def neutral_names(identifiers, random):
    numbers = random.sample(range(1000), len(identifiers))
    return {old: f"v{number}x" for old, number in zip(identifiers, numbers, strict=True)}


def misleading_names(identifiers, random):
    return {old: f"{random.choice(MISLEADING)}_{n}" for n, old in enumerate(identifiers)}
