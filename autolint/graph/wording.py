"""The sentences that the tree and the diagrams share."""

from __future__ import annotations

from autolint.graph.places import on_line, short
from autolint.graph.view import BackwardPass, Parameters

_VERDICTS = {
    "yes": "get{s} a gradient",
    "zero": "get{s} a gradient of zero",
    "no": "get{s} no gradient",
    "depends": "get{s} a gradient or not, depending",
    "unknown": "unknown",
}


def title(backward: BackwardPass, home: str) -> str:
    place = backward.place
    where = f"{home}:{short(place, home)}" if place.path == home else short(place, "")
    text = f"{where}  {backward.code}"
    callers = [on_line(place, home) for place in backward.called_from[:2]]
    return f"{text}  (called {', '.join(callers)})" if callers else text


def fate(group: Parameters, backward: BackwardPass, several: bool = False) -> str:
    text = _VERDICTS[group.gradient].format(s="" if several else "s")
    if group.gradient == "yes" and not group.sure:
        text += " (assumed)"
    if group.reason:
        text += f"{' ' if group.gradient == 'depends' else ': '}{group.reason}"
    if group.stepped_by:
        text += f"; stepped by {' and '.join(group.stepped_by[:2])}"
    elif group.gradient == "yes" and backward.kind == "backward":
        text += "; no step is seen to apply it"
    return text
