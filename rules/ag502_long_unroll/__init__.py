from autolint.config.catalogue import Rule

RULE = Rule(opt_in=True, symptoms=("memory",))
