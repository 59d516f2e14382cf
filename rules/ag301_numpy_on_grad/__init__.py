from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import NUMPY

# A branch that a `forward` takes only on request is likely for inference.
RULE = Rule(paths="all", supersedes=("AG104", "AG302"), errors=(NUMPY,))
