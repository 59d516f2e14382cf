from autolint.config.catalogue import Rule

RULE = Rule(opt_in=True, tidies=True, symptoms=("memory",))
