from autolint.config.catalogue import Rule

RULE = Rule(supersedes=("AG602",), symptoms=("nan",))
