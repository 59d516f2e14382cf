from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import FREED

RULE = Rule(supersedes=("AG101",), errors=(FREED,), symptoms=("memory",))
