from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import SPLIT_WRITE

RULE = Rule(families=("write",), errors=(SPLIT_WRITE,))
