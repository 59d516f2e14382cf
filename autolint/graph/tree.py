"""The view as a tree in the terminal."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TextIO

from rich.text import Text
from rich.tree import Tree

from autolint.graph import wording
from autolint.graph.places import short
from autolint.graph.view import (
    BackwardPass,
    Cost,
    Loop,
    Mark,
    Parameters,
    Place,
    Remark,
    Step,
    View,
)
from autolint.report.plain import printable
from autolint.report.terminal import Terminal

_MOST_REMARKS = 6
_MOST_NAMES = 6
_STYLES = {"yes": "green", "zero": "red", "no": "red", "depends": "yellow", "unknown": "yellow"}


def write_tree(view: View, stream: TextIO, *, color: bool) -> None:
    terminal = Terminal(stream, color=color)
    trees = [_Drawing(backward, view.path).tree() for backward in view.walks]
    if view.other_findings:
        trees.append(Tree(Text("findings elsewhere", "bold"), guide_style="dim"))
        for mark in view.other_findings:
            trees[-1].add(_finding(mark, view.path))
    for index, tree in enumerate(trees):
        lines = [Text()] if index else []
        terminal.write_lines([*lines, *_lines(terminal, tree, "", "")])


def _lines(terminal: Terminal, tree: Tree, first: str, rest: str) -> Iterator[Text]:
    """Laid out here, since rich would pad every line and choose its guides by the wrong stream."""
    bar = f"{terminal.bar}  "
    fork, end = ("├─ ", "└─ ") if terminal.bar == "│" else ("|- ", "`- ")
    assert isinstance(tree.label, Text)
    rows = [row for line in tree.label.split() for row in terminal.wrap(line, len(rest) + 3)]
    for index, row in enumerate(rows):
        guide = rest + (bar if tree.children else "   ") if index else first
        yield Text.assemble((guide, "dim"), row)
    for child in tree.children:
        own, below = (end, "   ") if child is tree.children[-1] else (fork, bar)
        yield from _lines(terminal, child, rest + own, rest + below)


def _prose(text: str, style: str = "") -> Text:
    result = Text(printable(text), style)
    result.highlight_regex(re.compile("`[^`]+`"), "bold")
    return result


def _at(place: Place, home: str) -> Text:
    return Text.assemble((printable(short(place, home)), "cyan"), " ")


def _finding(mark: Mark, home: str) -> Text:
    return _at(mark.place, home) + Text(f"{mark.code} ", "bold red") + _prose(mark.message)


def _largest_owner(name: str, names: list[str], others: list[str]) -> str:
    for dot in re.finditer(r"(?<!^self)\.", name) if "(" not in name else ():
        prefix = name[: dot.end()]
        if sum(each.startswith(prefix) for each in names) > 1:
            if not any(each.startswith(prefix) for each in others):
                return prefix[:-1]
    return name


class _Drawing:
    def __init__(self, backward: BackwardPass, home: str) -> None:
        self._backward = backward
        self._home = home
        self._loops = {loop.id: loop for loop in backward.loops}
        self._branches: dict[str, Tree] = {}

    def tree(self) -> Tree:
        backward = self._backward
        root = Tree(Text(printable(wording.title(backward, self._home)), "bold"))
        if backward.steps:
            self._flow(root.add(Text("goes back through", "bold")))
        if backward.parameters:
            self._parameters(root.add(Text("parameters", "bold")))
        for loop in backward.loops:
            if loop.cost is not None:
                self._cost(root, loop, loop.cost)
        self._remarks(root, "assuming", backward.assumptions)
        self._remarks(root, "unknown", backward.unknowns)
        if backward.findings:
            branch = root.add(Text("findings", "bold"))
            for mark in backward.findings:
                branch.add(_finding(mark, self._home))
        if not root.children:
            root.add(Text("nothing in it requires grad"))
        return root

    def _flow(self, flow: Tree) -> None:
        for step in self._backward.steps:
            branch = self._branch(step.loop, flow).add(self._step(step))
            for loop in self._backward.loops:
                if loop.inside == step.id:
                    self._branch(loop.id, branch)
        for loop in reversed(self._backward.loops):
            self._branch(loop.id, flow)

    def _branch(self, loop_id: str | None, top: Tree) -> Tree:
        if loop_id is None:
            return top
        if loop_id not in self._branches:
            loop = self._loops[loop_id]
            label = _at(loop.place, self._home) + Text(printable(loop.code) + "  ")
            style = "magenta" if loop.sure and loop.reach != "unknown" else "yellow"
            label += _prose(f"[{loop.summary}]", style)
            self._branches[loop_id] = self._branch(loop.outer, top).add(label)
        return self._branches[loop_id]

    def _step(self, step: Step) -> Text:
        label = _at(step.place, self._home)
        label.append(printable(step.code), "dim" if step.kind == "cut" else "")
        if step.returned_as:
            label += _prose(f"  (as `{step.returned_as}`)")
        if step.parameters:
            label.append(f"  -> {self._names(step.parameters)}", "green")
        if step.note:
            label += _prose(f"  [{step.note}]", "red" if step.cuts else "yellow")
        for code in step.findings:
            label.append(f"  ! {code}", "bold red")
        return label

    def _names(self, names: list[str]) -> str:
        """A module stands for its parts, if they are all there."""
        others = [group.name for group in self._backward.parameters if group.name not in names]
        whole = list(dict.fromkeys(_largest_owner(name, names, others) for name in names))
        if len(whole) > _MOST_NAMES:
            whole[_MOST_NAMES - 1 :] = [f"{len(whole) - _MOST_NAMES + 1} more"]
        return printable(", ".join(whole))

    def _parameters(self, branch: Tree) -> None:
        alike: dict[str, list[Parameters]] = defaultdict(list)
        order = list(_STYLES)
        for group in sorted(self._backward.parameters, key=lambda each: order.index(each.gradient)):
            alike[wording.fate(group, self._backward)].append(group)
        for groups in alike.values():
            names = Text.assemble((self._names([group.name for group in groups]), "bold"), "  ")
            text = wording.fate(groups[0], self._backward, several=", " in names.plain)
            branch.add(names + _prose(text, _STYLES[groups[0].gradient]))

    def _cost(self, root: Tree, loop: Loop, cost: Cost) -> None:
        heading = f"cost of the loop at {printable(short(loop.place, self._home))}"
        branch = root.add(Text.assemble((heading, "bold"), ": ", _prose(cost.summary)))
        for remedy in cost.remedies:
            label = Text.assemble((remedy.title, "bold"), f": {remedy.trade_off}")
            for line in remedy.sketch.split("\n"):
                label.append(f"\n{printable(line)}", "blue")
            branch.add(label)

    def _remarks(self, root: Tree, heading: str, remarks: list[Remark]) -> None:
        if not remarks:
            return
        branch = root.add(Text(heading, "bold"))
        shown = remarks if len(remarks) <= _MOST_REMARKS else remarks[: _MOST_REMARKS - 1]
        for remark in shown:
            branch.add(_at(remark.place, self._home) + _prose(remark.text))
        if len(shown) < len(remarks):
            branch.add(Text(f"{len(remarks) - len(shown)} more, listed in the JSON format", "dim"))
