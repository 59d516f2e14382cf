"""What a run amounts to: the closing lines, and the counts by rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, TextIO

from autolint.report.plain import counted, emit, location, path_text, printable

if TYPE_CHECKING:
    from autolint.diagnostics.outcome import RunReport

_MOST_NAMED = 3
_HOW_SEEN = {"stand-in": "seen only through a stand-in", "unreached": "not reached"}


def write_summary(report: RunReport, stream: TextIO, *, verbose: bool, color: bool) -> None:
    if verbose:
        emit(stream, "".join(f"{printable(line)}\n" for line in _details(report)))
    verdict = _verdict(report)
    if color:
        # Styled by hand: importing rich for one line would slow every clean run.
        hue = 31 if report.findings or report.errors else 32
        verdict = f"\x1b[1;{hue}m{verdict}\x1b[0m"
    lines = [verdict, _reach(report, verbose), _users(report), _repairs(report), _stale(report)]
    if report.skipped and (verbose or not report.files):
        lines.append(f"Skipped {counted(report.skipped, 'file')} with no sign of PyTorch.")
    stream.writelines(f"{line}\n" for line in lines if line)


def _details(report: RunReport) -> Iterator[str]:
    coverage = report.coverage
    for sight in (each for each in coverage.sights if each.seen != "whole"):
        words = "; ".join(filter(None, (sight.reason, sight.advice)))
        yield f"{location(sight.span)}: {_HOW_SEEN[sight.seen]}: {words}"
    yield from (f"{location(each.span)}: not tried: {each.message}" for each in coverage.untried)
    for each in coverage.skipped_files:
        yield f"{path_text(each.span.path)}: skipped: it {each.message}"
    for file in report.files:
        if users := file.unchecked_users:
            more = f" and {len(users) - _MOST_NAMED:,} more" if users[_MOST_NAMED:] else ""
            listed = ", ".join(users[:_MOST_NAMED])
            yield f"{path_text(file.path)}: not checked through {listed}{more}"
    for entry in report.stale_entries:
        yield f"{path_text(entry.path)}: stale in the baseline: {entry.code} at `{entry.source}`"


def _verdict(report: RunReport) -> str:
    checked = sum(not file.error for file in report.files)
    severities = Counter(finding.severity for finding in report.findings)
    found = " and ".join(counted(number, kind) for kind, number in sorted(severities.items()))
    clauses = [f"Checked {counted(checked, 'file')}: {found or 'no findings'}"]
    if report.fixed:
        clauses.append(f"{report.fixed:,} fixed")
    if report.baselined:
        clauses.append(f"{report.baselined:,} in the baseline")
    if failed := len(report.files) - checked:
        clauses.append(f"{counted(failed, 'file')} failed")
    return "; ".join(clauses) + "."


def _reach(report: RunReport, verbose: bool) -> str:
    """Silence is a clean bill only for the code that the analysis could follow."""
    coverage = report.coverage
    if coverage.sights:
        calls = counted(len(coverage.sights), "backward() call")
        clauses = [f"Followed {coverage.count('whole'):,} of {calls}"]
    elif report.files:
        clauses = ["No checked file calls backward() directly"]
    else:
        return ""
    gaps = [
        f"{count:,} {words}" for seen, words in _HOW_SEEN.items() if (count := coverage.count(seen))
    ]
    if coverage.untried:
        gaps.append(f"{counted(len(coverage.untried), 'configuration')} not tried")
    if coverage.skipped_files:
        gaps.append(f"{counted(len(coverage.skipped_files), 'configuration file')} skipped")
    if gaps:
        clauses += [", ".join(gaps)] + ["--verbose says why"] * (not verbose)
    return "; ".join(clauses) + "."


def _users(report: RunReport) -> str:
    ran = report.coverage.users
    left_out = len({user for file in report.files for user in file.unchecked_users})
    if not left_out:
        return f"Ran {counted(ran, 'other program')} that may use this code." if ran else ""
    programs = counted(ran + left_out, "other program")
    return (
        f"Ran {ran:,} of {programs} that may use this code; the rest are broken or over the budget."
    )


def _stale(report: RunReport) -> str:
    if not (count := sum(entry.count for entry in report.stale_entries)):
        return ""
    gone = counted(count, "finding")
    return (
        f"The baseline holds {gone} that no longer occur{'s' * (count == 1)}; see --prune-baseline."
    )


def _repairs(report: RunReport) -> str:
    fixes = Counter(finding.fix.safety for finding in report.findings if finding.fix.edits)
    safe, unsafe = fixes["safe"], fixes["unsafe"]
    if safe:
        more = f", and {unsafe:,} more with --unsafe-fixes" if unsafe else ""
        return f"--fix would repair {counted(safe, 'finding')}{more}."
    return f"--fix --unsafe-fixes would repair {counted(unsafe, 'finding')}." if unsafe else ""


def write_statistics(report: RunReport, stream: TextIO) -> None:
    """One row a rule, the most frequent first."""
    counts = Counter((finding.code, finding.name) for finding in report.findings)
    width = len(str(max(counts.values(), default=0)))
    for (code, name), number in sorted(counts.items(), key=lambda row: (-row[1], row[0])):
        stream.write(f"{number:>{width}}  {code}  {name}\n")
