from autolint.config.catalogue import Rule

RULE = Rule()
