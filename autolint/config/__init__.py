"""Settings, the catalogue of rules, and the selection among them."""
