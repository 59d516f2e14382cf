"""Puts together what several programs say of the same code: its bugs, and its coverage."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from autolint.diagnostics.findings import Finding
from autolint.diagnostics.outcome import RunCoverage, reading_order
from autolint.diagnostics.results import Analysis, Cause, Detection, Sight
from autolint.source.spans import Span

_BEST_FIRST = ("whole", "stand-in", "unreached")


class Bug(NamedTuple):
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


def upheld(analyses: Sequence[Analysis]) -> list[Detection]:
    """What one program only assumes falls if another runs it, and shows it to be harmless."""
    acquitted: dict[Cause, set[str]] = defaultdict(set)
    for analysis in analyses:
        for cause in analysis.acquitted:
            acquitted[cause].update((cause.statement.path, *analysis.files_run))
    disproved = {presumption for each in analyses for presumption in each.disproved}
    return [
        each
        for analysis in analyses
        for each in analysis.detections
        if not (each.finding.assumption and each.finding.span.path in acquitted.get(each.cause, ()))
        if each.presumes not in disproved
    ]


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


def _preference(detection: Detection) -> tuple[bool, bool, bool, str]:
    """What a caller shows replaces what the file alone could only assume."""
    finding = detection.finding
    is_a_callers = detection.at_cause is not None
    return bool(finding.assumption), detection.needs_configuration, is_a_callers, finding.span.path


def merged_coverage(analyses: Mapping[str, Analysis], checked: Container[str]) -> RunCoverage:
    """Of each call in a checked file or reached from one, the best that any program saw."""
    own = [each for program, each in analyses.items() if program in checked]
    calls = {sight.span for each in own for sight in each.sights}
    best: dict[Span, Sight] = {}
    sights = (sight for each in analyses.values() for sight in each.sights if sight.span in calls)
    for sight in sorted(sights, key=lambda each: _BEST_FIRST.index(each.seen)):
        best.setdefault(sight.span, sight)
    return RunCoverage(
        tuple(best[span] for span in sorted(best, key=_position)),
        tuple(dict.fromkeys(note for each in analyses.values() for note in each.untried)),
        tuple(dict.fromkeys(note for each in analyses.values() for note in each.skipped_files)),
        users=len(analyses) - len(own),
    )


def _position(span: Span) -> tuple[str, int, int, int]:
    return span.path, span.cell or 0, span.line, span.column
