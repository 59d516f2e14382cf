"""How many of a file's `backward()` calls were followed, and why the others were not."""

from __future__ import annotations

from autolint.analysis.exploration import backward_calls, is_followed
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward
from autolint.diagnostics.findings import Note
from autolint.syntax import ir
from autolint.syntax.module import Module


class Coverage:
    def __init__(self, module: Module) -> None:
        self._module = module
        self.calls = backward_calls(module.body) if "backward" in module.source.text else []
        self._reasons: dict[ir.Node, str] = dict.fromkeys(self.calls, "no execution reached it")

    def observe(self, trace: Trace) -> Trace:
        for backward in trace.events(Backward):
            # A method named `backward` is followed if the walk inside it is.
            for site in backward.site.stack():
                if is_followed(backward):
                    self._reasons.pop(site.node, None)
                elif site.node in self._reasons:
                    self._reasons[site.node] = _reason(backward)
        return trace

    @property
    def followed(self) -> int:
        return len(self.calls) - len(self._reasons)

    def blind_spots(self) -> tuple[Note, ...]:
        return tuple(Note(self._module.span(call), why) for call, why in self._reasons.items())


def _reason(backward: Backward) -> str:
    callee = next((node.call.callee.name for node in backward.reached if node.call), "")
    if callee:
        return f"its loss comes from `{callee}`, which is out of sight"
    return "its loss comes from an argument or another value that is not known"
