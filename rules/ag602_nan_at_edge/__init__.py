from autolint.config.catalogue import Rule

RULE = Rule(paths="some", symptoms=("nan",))
