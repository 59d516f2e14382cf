"""Verifies the edits that rules propose, by executing the patched program."""
