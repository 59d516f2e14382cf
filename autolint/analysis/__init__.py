"""Executes one program, and turns what happened into findings."""
