"""Findings and results as plain data, and the filter that hides some of them."""
