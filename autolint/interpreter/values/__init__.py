"""The abstract values: opaque ones, functions, objects and containers."""
