from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import FREED

RULE = Rule(families=("lifetime",), errors=(FREED,))
