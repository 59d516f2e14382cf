from autolint.config.catalogue import Rule

RULE = Rule(tidies=True, symptoms=("memory",))
