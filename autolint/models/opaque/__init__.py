"""Code that cannot be seen: what it may do, and what its use reveals."""
