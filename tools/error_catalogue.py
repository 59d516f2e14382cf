"""Writes `docs/errors.md` from the rules' metadata: `python -m tools.error_catalogue`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from autolint.config.catalogue import Rule
from autolint.why.known_errors import KnownError, known_errors
from autolint.why.symptoms import DESCRIPTIONS, rules_causing

PAGE = Path(__file__).parent.parent / "docs" / "errors.md"
_OPENING = """\
# torch's autograd errors

Each heading is the part of a message that never varies. To find the cause in your own code, hand
the traceback to [`autolint --why`](why.md).

`python -m tools.error_catalogue` writes this page from the rules.
"""


def _link(rule: Rule) -> str:
    return f"[{rule.code} {rule.name}](../rules/{rule.folder.name}/README.md)"


def _section(error: KnownError) -> Iterator[str]:
    yield f"## `{error.text}`"
    if error.meaning:
        yield f"It means that {error.meaning}. To repair it, {error.remedy}."
    if others := [each for each in error.variants if each not in error.text]:
        yield "Also worded " + ", or ".join(f"`{each}`" for each in others) + "."
    if error.rules:
        rows = (f"| {_link(rule)} | {rule.summary} |" for rule in error.rules)
        yield "\n".join(("| Rule | Cause |", "| --- | --- |", *rows))


def _symptoms() -> Iterator[str]:
    yield "## Symptoms with no error"
    rows = (
        f"| `--why {symptom}` | {description} | {', '.join(map(_link, rules_causing(symptom)))} |"
        for symptom, description in DESCRIPTIONS.items()
    )
    yield "\n".join(("| Ask | Symptom | Rules |", "| --- | --- | --- |", *rows))


def page() -> str:
    """The errors that a rule explains come first."""
    errors = sorted(known_errors(), key=lambda error: not error.rules)
    paragraphs = [each for error in errors for each in _section(error)]
    return "\n\n".join((_OPENING.strip(), *paragraphs, *_symptoms())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
