from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import LEAF_WRITE

RULE = Rule(errors=(LEAF_WRITE,))
