from autolint.config.catalogue import Rule

RULE = Rule(about="noqa", opt_in=True)
