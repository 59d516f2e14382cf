"""Which options a finding has to name: not those that were given a value only to go on."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from autolint.analysis.exploration import Explorer
from autolint.analysis.replays import Key
from autolint.analysis.rule import Report
from autolint.analysis.suspicions import reports
from autolint.analysis.trace import Trace
from autolint.interpreter.options import Option
from autolint.interpreter.path_condition import selecting

_MOST_PICKS = 3


def configurations(explorer: Explorer, confirmed: Sequence[tuple[Report, Trace]]) -> dict[Key, str]:
    """An option with no default is left out if another of its values shows the bug too."""
    codes = {report.code for report, _ in confirmed}

    @functools.cache
    def shown_otherwise(trace: Trace, option: Option) -> set[Key]:
        path = trace.path_condition
        values = option.choices or [value for each, value in path.candidates if each == option]
        if not (others := [each for each in values if each != path.values[option]]):
            return set()
        replay = explorer.replay(trace, selecting(trace.overrides, option, others[-1]))
        return {each.key for each in reports(replay, codes, strict=True)}

    found = {}
    for report, trace in confirmed:
        # Of many, the first picks the model. To name each of its parts would bury the message.
        picks = trace.path_condition.picks
        tried = [*picks[:1], *picks[1:][1 - _MOST_PICKS :]]
        idle = [e for e in picks if e not in tried or report.key in shown_otherwise(trace, e)]
        found[report.key] = trace.path_condition.configuration_without(idle)
    return found
