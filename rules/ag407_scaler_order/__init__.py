from autolint.config.catalogue import Rule

from .errors import (
    NEVER_SCALED,
    NOTHING_TO_STEP,
    NOTHING_TO_UPDATE,
    STEPPED_TWICE,
    UNSCALED_LATE,
    UNSCALED_TWICE,
)

RULE = Rule(
    paths="some",
    errors=(
        STEPPED_TWICE,
        UNSCALED_TWICE,
        UNSCALED_LATE,
        NEVER_SCALED,
        NOTHING_TO_STEP,
        NOTHING_TO_UPDATE,
    ),
    symptoms=("flat-loss", "nan"),
)
