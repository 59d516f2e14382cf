"""The libraries, other than torch itself, with which weights are written out."""

from __future__ import annotations

from autolint.interpreter.values.base import Model
from autolint.models.nn.state_dicts import save

MODELS: dict[str, Model] = dict.fromkeys(
    (
        *(
            f"{name}.{call}"
            for name in ("pickle", "cloudpickle", "dill")
            for call in ("dump", "dumps")
        ),
        "joblib.dump",
        "safetensors.torch.save_file",
    ),
    save,
)
