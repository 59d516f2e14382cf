from autolint.config.catalogue import Rule
from autolint.diagnostics.torch_errors import FREED, MODIFIED

RULE = Rule(
    supersedes=("AG104",),
    families=("lifetime",),
    errors=(FREED, MODIFIED),
    symptoms=("memory",),
)
