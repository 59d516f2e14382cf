"""torchvision: its models, its operators, and transforms of tensors."""

from __future__ import annotations

import re

from autolint.interpreter.values.base import MISSING, Model
from autolint.models.libraries._stand_ins import differentiable, layer, network, only_reads

_BUILDER = re.compile(
    r"\*|get_model|alexnet|googlenet|inception_v3|(?:convnext|densenet|efficientnet|maxvit|mnasnet"
    r"|mobilenet|regnet|resnet|resnext|shufflenet|squeezenet|swin|vgg|vit|wide_resnet|deeplabv3|fcn"
    r"|lraspp|fasterrcnn|maskrcnn|keypointrcnn|retinanet|fcos|ssd|ssdlite|r3d|mc3|r2plus1d|mvit|raft)"
    r"[\d_][a-z\d_]+"
)
_WITH_WEIGHTS = frozenset(
    "Conv2dNormActivation Conv3dNormActivation DeformConv2d FeaturePyramidNetwork MLP "
    "SqueezeExcitation".split()
)
_WITHOUT_WEIGHTS = frozenset(
    "DropBlock2d DropBlock3d FrozenBatchNorm2d MultiScaleRoIAlign Permute RoIAlign RoIPool "
    "StochasticDepth CenterCrop GaussianBlur Normalize Resize".split()
)
_FUNCTIONS = frozenset(
    "box_area box_convert box_iou complete_box_iou_loss deform_conv2d distance_box_iou_loss "
    "generalized_box_iou generalized_box_iou_loss roi_align roi_pool sigmoid_focal_loss "
    "stochastic_depth center_crop crop gaussian_blur hflip normalize resize rgb_to_grayscale "
    "vflip".split()
)
_READERS = frozenset({"make_grid", "save_image", "nms", "batched_nms"})


def resolve(path: str) -> Model:
    owner, _, name = path.rpartition(".")
    if owner.startswith("torchvision.models"):
        return network("torchvision") if _BUILDER.fullmatch(name) else MISSING
    if not owner.startswith(("torchvision.ops", "torchvision.transforms", "torchvision.utils")):
        return MISSING
    if name in _WITH_WEIGHTS | _WITHOUT_WEIGHTS:
        return layer(path, weights=name in _WITH_WEIGHTS)
    return (
        differentiable(name) if name in _FUNCTIONS else only_reads if name in _READERS else MISSING
    )
