from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import LEGACY_FUNCTION, NO_GRAPH, NUMPY

RULE = Rule(
    supersedes=("AG301", "AG302"),
    errors=(LEGACY_FUNCTION, NO_GRAPH, NUMPY),
    symptoms=("flat-loss", "no-grad"),
)
