"""lpips: its trunk is frozen, but its linear layers require grad, and so does each distance."""

from autolint.models.libraries._stand_ins import network

MODELS = dict.fromkeys(("lpips.LPIPS", "lpips.lpips.LPIPS"), network("lpips", training=False))
