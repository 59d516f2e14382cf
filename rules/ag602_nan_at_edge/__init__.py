from autolint.config.catalogue import Rule

RULE = Rule(opt_in_untrained=True, paths="some", symptoms=("nan",))
