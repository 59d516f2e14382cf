from autolint.config.catalogue import Rule

from .errors import NO_PARAMETERS

RULE = Rule(paths="some", errors=(NO_PARAMETERS,), symptoms=("flat-loss", "nan"))
