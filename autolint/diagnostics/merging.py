"""Makes one bug of all the detections of one cause, and chooses the file in which it is shown."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass

from autolint.diagnostics.findings import Finding
from autolint.diagnostics.outcome import reading_order
from autolint.diagnostics.results import Cause, Detection


@dataclass(frozen=True)
class Bug:
    """A `finding` as the user sees it. The first of its `detections` tells the story."""

    finding: Finding
    detections: tuple[Detection, ...]

    @property
    def cause(self) -> Cause:
        return self.detections[0].cause

    @property
    def program(self) -> str:
        """The path of the program whose story is told."""
        return self.detections[0].finding.span.path


def placed(detection: Detection, checked: Container[str]) -> Finding:
    """At its best place among the `checked` files; if it has none there, at its cause."""
    placements = detection.placements
    return next((each for each in placements if each.span.path in checked), placements[0])


def merged(detections: Iterable[Detection], checked: Container[str]) -> list[Bug]:
    """In order of path and place."""
    groups: dict[tuple[str, Cause], list[Detection]] = defaultdict(list)
    for detection in sorted(detections, key=_preference):
        groups[placed(detection, checked).span.path, detection.cause].append(detection)
    bugs = [Bug(placed(group[0], checked), tuple(group)) for group in groups.values()]
    return sorted(bugs, key=lambda bug: (bug.finding.span.path, reading_order(bug.finding)))


def _preference(detection: Detection) -> tuple[bool, bool, str]:
    """What a caller shows replaces what the file alone could only assume."""
    finding = detection.finding
    return bool(finding.assumption), detection.at_cause is not None, finding.span.path
