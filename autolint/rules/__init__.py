"""In a checkout, makes the top-level `rules/` importable as `autolint.rules`.

A wheel holds the real package in place of this one.
"""

from pathlib import Path

__path__ = [str(Path(__file__).parents[2] / "rules")]
