from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import GRADIENT_COUNT, GRADIENT_FOR_OPTION

RULE = Rule(paths="some", errors=(GRADIENT_COUNT, GRADIENT_FOR_OPTION))
