"""The view as boxes, arrows and frames, ready to be spelt in Mermaid or DOT."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import Literal

from autolint.graph import wording
from autolint.graph.places import short
from autolint.graph.view import BackwardPass, Link, Step, View
from autolint.report.plain import printable

Look = Literal["start", "operation", "unknown", "cut", "finding", "trained", "untrained", "note"]

# The fill and the outline of each kind of box.
COLOURS: dict[Look, tuple[str, str]] = {
    "start": ("#dbeafe", "#1d4ed8"),
    "operation": ("#ffffff", "#475569"),
    "unknown": ("#fef9c3", "#a16207"),
    "cut": ("#f1f5f9", "#b91c1c"),
    "finding": ("#fee2e2", "#b91c1c"),
    "trained": ("#dcfce7", "#15803d"),
    "untrained": ("#e2e8f0", "#b91c1c"),
    "note": ("#f8fafc", "#94a3b8"),
}
_WIDTH = 60


@dataclass(frozen=True)
class Box:
    id: str
    lines: list[str]
    look: Look


@dataclass(frozen=True)
class Arrow:
    """It points the way that the gradient goes. A `broken` one carries none."""

    start: str
    end: str
    label: str = ""
    broken: bool = False


@dataclass
class Frame:
    id: str
    lines: list[str]
    boxes: list[Box] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)


def diagram(view: View) -> tuple[list[Frame], list[Arrow]]:
    arrows: list[Arrow] = []
    frames = [
        _frame(backward, f"w{n}", view.path, arrows) for n, backward in enumerate(view.walks, 1)
    ]
    return frames, arrows


def _wrapped(*texts: str) -> list[str]:
    lines = (printable(text) for text in texts)
    return [row for line in lines for row in textwrap.wrap(line, _WIDTH, break_on_hyphens=False)]


def _frame(backward: BackwardPass, prefix: str, home: str, arrows: list[Arrow]) -> Frame:
    top = Frame(prefix, _wrapped(wording.title(backward, home)))
    top.boxes.append(Box(f"{prefix}start", _wrapped(backward.code), "start"))
    frames: dict[str | None, Frame] = {None: top}
    for loop in backward.loops:
        if not loop.around_backward and loop.inside is None:
            lines = _wrapped(f"{short(loop.place, home)}  {loop.code}", loop.summary)
            frames[loop.id] = Frame(prefix + loop.id, lines)
            frames.get(loop.outer, top).frames.append(frames[loop.id])
    cuts = {step.id for step in backward.steps if step.kind == "cut"}

    def connect(start: str, links: list[Link]) -> None:
        for link in links:
            label = printable(link.variable) + (" (earlier iteration)" if link.carried else "")
            arrows.append(Arrow(start, prefix + link.source, label.strip(), link.source in cuts))

    connect(f"{prefix}start", backward.inputs)
    for step in backward.steps:
        frames.get(step.loop, top).boxes.append(_step_box(step, backward, prefix, home))
        connect(prefix + step.id, step.inputs)
    for number, group in enumerate(backward.parameters, 1):
        looks: dict[str, Look] = {"yes": "trained", "no": "untrained", "zero": "untrained"}
        lines = _wrapped(group.name, wording.fate(group, backward))
        box = Box(f"{prefix}p{number}", lines, looks.get(group.gradient, "unknown"))
        top.boxes.append(box)
        users = [step for step in backward.steps if group.name in step.parameters]
        arrows += [Arrow(prefix + step.id, box.id) for step in users]
        if group.cut is not None and not users:
            at = [step for step in backward.steps if group.cut in step.cuts]
            arrows += [Arrow(prefix + step.id, box.id, broken=True) for step in at[:1]]
    if notes := _notes(backward, home):
        top.boxes.append(Box(f"{prefix}notes", _wrapped(*notes), "note"))
    return top


def _step_box(step: Step, backward: BackwardPass, prefix: str, home: str) -> Box:
    inner = [loop for loop in backward.loops if loop.inside == step.id]
    lines = _wrapped(
        f"{short(step.place, home)}  {step.code}",
        step.note,
        *(f"loop at {short(loop.place, home)}: {loop.summary}" for loop in inner),
        *step.findings,
    )
    return Box(prefix + step.id, lines, "finding" if step.findings else step.kind)


def _notes(backward: BackwardPass, home: str) -> list[str]:
    rows = [("loop", loop.place, loop.summary) for loop in backward.loops if loop.around_backward]
    rows += [("cost", loop.place, loop.cost.summary) for loop in backward.loops if loop.cost]
    rows += [("assuming", each.place, each.text) for each in backward.assumptions]
    rows += [("unknown", each.place, each.text) for each in backward.unknowns]
    rows += [(mark.code, mark.place, mark.message) for mark in backward.findings]
    return [f"{heading} ({short(place, home)}): {text}" for heading, place, text in rows]
