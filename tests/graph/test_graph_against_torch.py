"""For every fixture: what the view says of each parameter is what torch does."""

import json

import pytest

from autolint.config.options import Options
from autolint.graph.building import build
from autolint.project.workspace import Workspace
from autolint.runtime import deep_stack
from autolint.source.reading import read_source
from tests.cases import BUGS, CASES
from tests.judge import run_file

PROGRAMS = [(case, "good") for case in CASES]
PROGRAMS += [(case, "bad") for case in BUGS if not case.outcome.startswith("raises")]


def backwards_of(main):
    """Without the findings, which would double the time."""
    workspace = Workspace()
    module = workspace.parse(read_source(main))
    found = deep_stack.run(build, module, workspace, Options(frozenset()).wrappers)
    return [backward for backward in found.walks if backward.kind == "backward"]


def chain(backward):
    return " ".join(str(place.line) for place in (backward.place, *backward.called_from))


def compare(main):
    """The claims that torch could check, and those of them that are false."""
    backwards = backwards_of(main)
    if not backwards:
        return [], []
    runner = main.with_name("witness_runner.txt")
    runner.write_text(
        "from tests.graph.gradient_witness import witness\n"
        f"witness({str(main)!r}, {[chain(backward) for backward in backwards]!r})\n",
        encoding="utf-8",
    )
    run = run_file(runner)
    assert run.error == ""
    truth = json.loads(run.last_line)
    checked, false = [], []
    for backward in backwards:
        seen, reached = truth.get(chain(backward), ((), ()))
        for group in backward.parameters:
            for member in group.members if group.gradient in ("yes", "no") else ():
                for name in seen:
                    if name == member or name.startswith(f"{member}."):
                        checked.append((backward.place.line, name, group.gradient))
                        if (name in reached) != (group.gradient == "yes"):
                            false.append(checked[-1])
    return checked, false


@pytest.mark.parametrize(("case", "variant"), PROGRAMS, ids=str)
def test_no_claim_is_false(case, variant, tmp_path):
    main = case.stage(variant, tmp_path)
    checked, false = compare(main)
    assert false == []
    if case.folder.parent.name == "graph-view":
        assert checked


def test_the_comparison_notices_a_false_claim(tmp_path):
    """The linter reads the first `net`; at run time, `exec` has swapped it."""
    main = tmp_path / "train.py"
    main.write_text(
        "import torch\n"
        "net, other = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)\n"
        "loss = net(torch.ones(1))\n"
        "exec('net, other = other, net')\n"
        "loss.backward()\n"
    )
    assert {(name, claim) for _, name, claim in compare(main)[1]} >= {
        ("net.weight", "yes"),
        ("other.weight", "no"),
    }
