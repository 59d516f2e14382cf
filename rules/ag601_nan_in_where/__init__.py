from autolint.config.catalogue import Rule

RULE = Rule(paths="some", supersedes=("AG602",), symptoms=("nan",))
