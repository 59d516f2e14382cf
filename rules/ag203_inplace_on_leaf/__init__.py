from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import LEAF_WRITE

RULE = Rule(supersedes=("AG201",), errors=(LEAF_WRITE,))
