from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import NO_GRAPH, NON_LEAF

RULE = Rule(
    supersedes=("AG101", "AG104", "AG302"),
    families=("cut",),
    errors=(NON_LEAF, NO_GRAPH),
    symptoms=("flat-loss", "no-grad"),
)
