"""torchmetrics. A metric runs no backward pass, and only some pass the gradient on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import MISSING, Args, Kwargs, Model, Val
from autolint.interpreter.values.objects import Class
from autolint.models.libraries._stand_ins import differentiable, only_reads
from autolint.models.nn.modules import MODULE, Method, methods
from autolint.models.tensor.values import TensorValue

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

# The classes with `is_differentiable` that serve as losses, and their functions.
_DIFFERENTIABLE = {
    "CosineSimilarity": "cosine_similarity",
    "KLDivergence": "kl_divergence",
    "MeanAbsoluteError": "mean_absolute_error",
    "MeanSquaredError": "mean_squared_error",
    "MultiScaleStructuralSimilarityIndexMeasure": "multiscale_structural_similarity_index_measure",
    "PeakSignalNoiseRatio": "peak_signal_noise_ratio",
    "PearsonCorrCoef": "pearson_corrcoef",
    "R2Score": "r2_score",
    "ScaleInvariantSignalNoiseRatio": "scale_invariant_signal_noise_ratio",
    "StructuralSimilarityIndexMeasure": "structural_similarity_index_measure",
    "TotalVariation": "total_variation",
}
# These count, so that no graph reaches their results.
_COUNTING = {
    "Accuracy": "accuracy",
    "ConfusionMatrix": "confusion_matrix",
    "F1Score": "f1_score",
    "JaccardIndex": "jaccard_index",
    "Precision": "precision",
    "Recall": "recall",
}
_TASKS = ("Binary", "Multiclass", "Multilabel")


def _count(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return TensorValue(vm.site(), "metric", scalar=None)


def _metric(path: str, passes_gradient: bool) -> Class:
    """Only a call of it has a graph: `update` runs with grad mode off."""
    on_batch = differentiable(path.rpartition(".")[2]) if passes_gradient else _count
    table: dict[str, Method] = {
        "forward": lambda vm, metric, args, kwargs: on_batch(vm, args, kwargs),
        **dict.fromkeys(
            ("update", "reset", "compute"), lambda vm, _, args, kwargs: only_reads(vm, args, kwargs)
        ),
    }
    return Class.modelled(path, [MODULE], methods(table))


def resolve(path: str) -> Model:
    if not path.startswith("torchmetrics."):
        return MISSING
    name = path.rpartition(".")[2]
    for task in _TASKS:
        name = name.removeprefix(task).removeprefix(f"{task.lower()}_")
    if name in _DIFFERENTIABLE or name in _COUNTING:
        return _metric(path, name in _DIFFERENTIABLE)
    if ".functional." not in path:
        return MISSING
    if name in _DIFFERENTIABLE.values():
        return differentiable(name)
    return _count if name in _COUNTING.values() else MISSING
