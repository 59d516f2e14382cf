"""What the verifier refuses, whichever rule proposes it, and what it costs."""

from pathlib import Path

import pytest

from autolint.analysis.exploration import Explorer
from autolint.config.options import Options
from autolint.fixes import choosing
from autolint.fixes.patched_run import Candidate
from autolint.fixes.text.expr import Change
from autolint.fixes.verifier import FixVerifier
from autolint.project.workspace import Workspace
from autolint.runner.engine import analyse
from autolint.source.reading import source_from_text
from tests.fixing.repairs import repair
from tests.fixing.variants import PRELUDE
from tests.generated.verdicts import torch_error
from tests.linting import default_codes

UNCLEARED = f"""{PRELUDE}\
loss = None
for x in data:
    y = net(x)  # the trunk
    loss = head(y).mean()
    loss.backward()
    opt.step()
"""
CLEARED = {"opt.step()\n": "opt.step()\n    opt.zero_grad()\n"}


def fixes(text, path=Path("program.py"), **options):
    source = source_from_text(text, path.absolute())
    analysis = analyse(source, Workspace(), Options(frozenset(default_codes()), **options))
    return [each.finding.fix for each in analysis.detections]


def is_offered(monkeypatch, program, replacements):
    """Whether the edit would be, if the rule of the program's one finding proposed it."""

    def propose(report, run):
        starts = {old: program.index(old) for old in replacements}
        near = report.cause.node
        changes = [Change(near, at, at + len(old), replacements[old]) for old, at in starts.items()]
        return iter([] if run.steps else [Candidate("an edit", changes)])

    monkeypatch.setattr(choosing, "_candidates", propose)
    (fix,) = fixes(program)
    return bool(fix.edits)


@pytest.mark.parametrize(
    "harm",
    [
        pytest.param({"head(y)": "head(y.detach())"}, id="ends the training of a layer"),
        pytest.param({"head(y)": "head(y if loss is None else y.detach())"}, id="ends it later"),
        pytest.param({"net(x)": "nn.Linear(4, 4)(net(x))"}, id="rebuilds a layer"),
        pytest.param({"net(x)": "net(x) + 0 * y"}, id="reads an unbound variable"),
        pytest.param({"net(x)": "net(x) + len(x).detach()"}, id="detaches a number"),
        pytest.param({"net(x)": "net(x) + round(x.sum())"}, id="rounds a tensor"),
        pytest.param({"net(x)": "net(x).exp().mul_(2)"}, id="adds a bug"),
        pytest.param({"  # the trunk": ""}, id="drops a comment"),
    ],
)
def test_an_edit_that_ends_the_finding_is_refused_if_it(monkeypatch, harm):
    assert is_offered(monkeypatch, UNCLEARED, CLEARED)
    assert not is_offered(monkeypatch, UNCLEARED, CLEARED | harm)


def test_an_optimizer_that_persisted_is_not_rebuilt(monkeypatch):
    program = UNCLEARED.replace("    opt.step()", "    pass\n    opt.step()")
    rebuilt = {"pass": "opt = torch.optim.SGD(opt.param_groups[0]['params'], lr=0.1)"}
    assert is_offered(monkeypatch, program, CLEARED)
    assert not is_offered(monkeypatch, program, CLEARED | rebuilt)


def test_a_statement_is_not_moved_to_where_it_never_runs(monkeypatch):
    program = UNCLEARED.replace("    loss.backward()", "    print(loss)\n    loss.backward()")

    def moved(test):
        return {"print(loss)": f"if {test}:\n        print(loss)"} | CLEARED

    assert is_offered(monkeypatch, program, moved("loss is not None"))
    assert not is_offered(monkeypatch, program, moved("loss is None"))


def test_an_edit_must_suit_the_files_that_import_its_own(tmp_path):
    module = f"{PRELUDE}def show(value):\n    print(np.asarray(value))\n"
    module += "if __name__ == '__main__':\n    show(head(x))\n"
    (tmp_path / "shared.py").write_text(module)
    (tmp_path / "user.py").write_text("from shared import show\nshow(0.5)\n")
    (alone,) = fixes(module, tmp_path / "shared.py")
    (shared,) = fixes(module, tmp_path / "shared.py", users=(tmp_path / "user.py",))
    assert (alone.title, shared.title) == ("detach it first", "pass it detached")


@pytest.mark.parametrize(("model", "safety"), [("head", "safe"), ("build()", "unsafe")])
def test_a_cut_is_safe_only_without_an_assumption(model, safety):
    program = (
        f"{PRELUDE}from elsewhere import build\nmodel, total = {model}, 0\n"
        "for x in data:\n    loss = model(x).mean()\n    opt.zero_grad()\n"
        "    loss.backward()\n    opt.step()\n    total += loss\n"
    )
    (finding,) = repair(program).applied
    assert (bool(finding.assumption), finding.fix.safety) == (safety == "unsafe", safety)


MANY = {
    "statements": "y{0} = net(x).exp()\ny{0} += 1\ny{0}.sum().backward()\n",
    "functions": (
        "def train{0}(model, batches):\n    own = torch.optim.SGD(model.parameters(), lr=0.1)\n"
        "    for x in batches:\n        model(x).mean().backward()\n        own.step()\n"
    ),
}


@pytest.mark.parametrize("piece", MANY.values(), ids=MANY)
def test_ten_times_the_findings_take_one_parse_and_ten_times_the_steps(monkeypatch, piece):
    parses, steps, watch, edit = [], [], FixVerifier._watch, FixVerifier.edited

    def watched(*args):
        trace, machine = watch(*args)
        steps.append(trace.steps)
        return trace, machine

    monkeypatch.setattr(FixVerifier, "_watch", watched)
    monkeypatch.setattr(FixVerifier, "edited", lambda *args: parses.append(1) or edit(*args))
    costs = []
    for count in (10, 100):
        found = fixes(PRELUDE + "".join(map(piece.format, range(count))))
        assert [bool(each.edits) for each in found] == [True] * count
        costs.append(sum(steps) - sum(costs))
    assert len(parses) == 2 and costs[1] <= 12 * costs[0]


def test_a_file_is_not_explored_again_for_its_fixes(monkeypatch):
    explorations, explore = [], Explorer.all
    monkeypatch.setattr(
        Explorer, "all", lambda it, **how: explorations.append(it) or explore(it, **how)
    )
    (fix,) = fixes(PRELUDE + MANY["functions"].format(0))
    assert fix.edits and len(explorations) == 1


def test_one_edit_that_fails_holds_up_no_other():
    # Here the best edit would hide the write from `alias`.
    odd = "z = net(x).exp()\nalias = z\nz += 1\n(alias * z).sum().backward()\n"
    program = PRELUDE + odd + "".join(map(MANY["statements"].format, range(11)))
    source = source_from_text(program, Path("program.py").absolute())
    found = fixes(program)
    assert [each.title.split()[0] for each in found] == ["clone", *["compute"] * 11]
    assert torch_error(source.edited([it for each in found for it in each.edits]).text) == ""
