from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import NO_GRAPH

RULE = Rule(families=("cut",), errors=(NO_GRAPH,), symptoms=("flat-loss", "no-grad"))
