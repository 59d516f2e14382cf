from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import MODIFIED

RULE = Rule(families=("lifetime", "write"), errors=(MODIFIED,))
