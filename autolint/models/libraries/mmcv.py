"""mmcv: the layers that have weights of their own."""

from __future__ import annotations

from autolint.interpreter.values.base import MISSING, Model
from autolint.models.libraries._stand_ins import layer

_LAYERS = frozenset(
    "ConvModule DepthwiseSeparableConvModule ContextBlock GeneralizedAttention "
    "NonLocal1d NonLocal2d NonLocal3d Scale".split()
)


def resolve(path: str) -> Model:
    is_known = path.startswith("mmcv.cnn.") and path.rpartition(".")[2] in _LAYERS
    return layer(path, weights=True) if is_known else MISSING
