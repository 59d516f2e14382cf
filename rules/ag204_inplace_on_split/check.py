from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis import places
from autolint.analysis.networks import decodes_detections, prepares_data
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import is_row, quoted, written
from autolint.autograd.events import ForbiddenWrite
from autolint.diagnostics.torch_errors import SPLIT_WRITE


def check(trace: Trace) -> Iterator[Report]:
    for write in trace.events(ForbiddenWrite):
        if write.target != "split" or decodes_detections(trace, write.site):
            continue
        node = write.site.node
        name = quoted(written(node))
        piece = "row" if is_row(write.tensor) else "piece"
        advice = f"compute a new tensor, as `x = x + y` does, and leave {name} as it is"
        if places.writes_items(write.site):
            advice = (
                f"either index the whole tensor instead of taking its {piece}s, "
                f"or write to a clone of {name} if the whole need not change"
            )
        yield Report(
            write.site,
            f"{name} is a {piece} of a larger tensor, and is changed in place",
            advice,
            label=f"autograd cannot record a change to one of these {piece}s",
            story=[(write.tensor.site, f"the {piece}s are taken here; they are not copies")],
            torch_error=SPLIT_WRITE,
            sure=write.sure,
            assumption="" if write.tensor.view == "split" else "the reshape makes no copy",
            evidence=(write,),
            strict=prepares_data(trace, write.tensor.node),
        )
