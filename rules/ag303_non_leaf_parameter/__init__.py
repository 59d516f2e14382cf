from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import FLAG_OF_NON_LEAF, NO_GRAPH, NON_LEAF

RULE = Rule(
    paths="some",
    supersedes=("AG101", "AG104", "AG302"),
    families=("cut",),
    errors=(NON_LEAF, NO_GRAPH, FLAG_OF_NON_LEAF),
    symptoms=("flat-loss", "no-grad"),
)
