from __future__ import annotations

import re
from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import quoted
from autolint.autograd.events import Discarded
from autolint.autograd.graph import LIKELY
from autolint.syntax import ir


def check(trace: Trace) -> Iterator[Report]:
    for event in trace.events(Discarded):
        call, source = event.site.node, event.source
        if not isinstance(call, ir.Call) or getattr(call.function, "name", "") != event.op:
            continue
        has_graph = event.node is not None and event.node.exists >= LIKELY
        if not (has_graph or source.grad_of or source.storage.leaf) or event.op == "to":
            continue
        function = event.site.activation.function
        if function is not None and function.name.startswith(("test", "bench")):
            continue
        if _ends_a_cell(call):
            continue
        yield Report(
            event.site,
            f"the result of {quoted(call)} is dropped, so the statement does nothing",
            "either assign the result, or use the method's in-place form, if it has one",
            label=f"`{event.op}` returns a new tensor, and leaves this one as it is",
            evidence=event,
        )


def _ends_a_cell(node: ir.Node) -> bool:
    """Editors display the last value of a `# %%` cell, as notebooks do."""
    text, end = node.module.source.text, node.module.offsets(node)[1]
    at_top = node.module.statement(node).parent is None
    return at_top and "# %%" in text and re.match(r"\s*(# %%|\Z)", text[end:]) is not None
