from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import NO_GRAPH

RULE = Rule(
    supersedes=("AG302", "AG402", "AG403"), errors=(NO_GRAPH,), symptoms=("flat-loss", "no-grad")
)
