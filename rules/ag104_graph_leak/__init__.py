from autolint.config.catalogue import Rule

RULE = Rule(tidies=True, supersedes=("AG301",), symptoms=("memory",))
