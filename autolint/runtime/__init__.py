"""What the linter asks of its own Python process: a deep stack, and rare garbage collections."""
