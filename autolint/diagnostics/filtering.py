"""The one filter that every finding passes: rule selection, `# noqa`, then the baseline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from autolint.diagnostics.baseline import Baseline, Comparison
from autolint.diagnostics.merging import Bug, merged, placed
from autolint.diagnostics.noqa import Suppressions
from autolint.diagnostics.results import Detection


class Filtered(NamedTuple):
    """The `bugs` to show, how many more were `accepted`, and how each baseline compares."""

    bugs: tuple[Bug, ...]
    accepted: int
    comparisons: tuple[Comparison, ...]


class Filter(NamedTuple):
    """Serves one run. Each function takes the absolute path of a file.

    Of the `checked` files, those that `is_settled` holds for were analysed along with every
    program that uses them. Only there does it mean anything that a finding is absent.
    """

    checked: Collection[str]
    codes: Callable[[str], frozenset[str]]
    comments: Callable[[str], Suppressions]
    baseline: Callable[[str], Baseline | None]
    is_settled: Callable[[str], bool]
    heeds_noqa: bool = True

    def apply(
        self, detections: Iterable[Detection], audit: Callable[[], Iterable[Detection]] = tuple
    ) -> Filtered:
        """`audit` reports on the comments, once it is known what each of them silences."""
        kept = list(filter(self._passes, detections))
        kept += filter(self._passes, audit())
        return self._against_baselines(merged(kept, self.checked))

    def _passes(self, detection: Detection) -> bool:
        finding = detection.finding
        # Every comment is asked, so that each learns that it is of use.
        silenced = [
            self.comments(span.path).silences(span, finding.code)
            for span in (finding.span, *detection.statements)
        ]
        files = {finding.span.path, placed(detection, self.checked).span.path}
        is_selected = all(finding.code in self.codes(path) for path in files)
        return is_selected and not (self.heeds_noqa and any(silenced))

    def _against_baselines(self, bugs: list[Bug]) -> Filtered:
        """A bug outside the checked files is not shown, but it still takes its own entry."""
        shares: dict[Baseline, _Share] = defaultdict(_Share)
        for path in self.checked:
            if (baseline := self.baseline(path)) is not None:
                shares[baseline].files.append(path)
        for bug in bugs:
            if (baseline := self.baseline(bug.finding.span.path)) in shares:
                shares[baseline].bugs.append(bug)
        comparisons = tuple(
            baseline.compare(share.bugs, share.files, self._would_be_found)
            for baseline, share in shares.items()
        )
        accepted = {id(bug) for each in comparisons for bug in each.accepted}
        asked_for = [bug for bug in bugs if bug.finding.span.path in self.checked]
        shown = tuple(bug for bug in asked_for if id(bug) not in accepted)
        return Filtered(shown, len(asked_for) - len(shown), comparisons)

    def _would_be_found(self, path: str, code: str) -> bool:
        return code in self.codes(path) and self.is_settled(path)


@dataclass
class _Share:
    """What one baseline answers for."""

    files: list[str] = field(default_factory=list)
    bugs: list[Bug] = field(default_factory=list)
