from autolint.config.catalogue import Rule

from .errors import NO_PARAMETERS

RULE = Rule(errors=(NO_PARAMETERS,), symptoms=("flat-loss",))
