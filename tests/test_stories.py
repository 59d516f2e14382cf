"""A finding uses the program's own names, points at the lines that matter, and gives fit advice."""

import json

import pytest

from tests.cases import case_named
from tests.linting import lint_file, lint_text

SET_UP = "import torch\nfrom torch import nn\nnet, other = nn.Linear(2, 2), nn.Linear(2, 2)\n"


@pytest.fixture
def first(tmp_path):
    """The first finding of a fixture."""
    return lambda name: lint_file(case_named(name).stage("bad", tmp_path))[0]


def noted(finding):
    return [note.span.line for note in finding.notes]


def words(finding):
    notes = (note.message for note in finding.notes)
    return "\n".join(
        [finding.message, finding.label, *notes, finding.fix.title, finding.fix.sketch]
    )


def test_a_criterion_that_is_made_where_it_is_called_is_named_as_written():
    loss = "nn.CrossEntropyLoss()(net(torch.ones(1, 2)).softmax(1), torch.tensor([0]))"
    (finding,) = lint_text(f"{SET_UP}{loss}.backward()")
    assert finding.message.startswith("`nn.CrossEntropyLoss()` expects logits")


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        # The calls of a shared helper.
        ("criterion-and-task-both-backward", [35, 25, 26]),
        ("deterministic-actor-through-critic", [11, 20, 19]),
        ("hand-written-update-between-two-losses", [33, 30, 34]),
        # A function that is called from one place needs no note.
        ("dice-loss-with-cutoff", [37]),
        # The branch, and the call that it skips.
        ("optional-scheduler-branch", [13, 16]),
        ("full-precision-branch-of-flag", [21, 22]),
        # Where two tensors come to share their memory.
        ("branches-added-onto-their-input", [14, 16, 24]),
        ("style-probe-before-inplace-relu", [13, 14, 43, 47]),
    ],
)
def test_the_notes_stand_on_the_lines_that_matter(first, name, lines):
    assert noted(first(name)) == lines


@pytest.mark.parametrize(
    ("name", "said", "not_said"),
    [
        ("stacked-cells-all-read-input", "overwrites `states`", "`_`"),
        ("weight-columns-edited-by-hand", "neuron]` shares memory with a parameter", "view"),
        ("dice-loss-with-cutoff", "a comparison passes no gradient", "`gt`"),
        ("rotation-matrix-from-scalars", "new_tensor()` copies", "torch.tensor"),
        ("gradient-at-the-perturbed-input", "`images` is computed", "leaf"),
        ("class-prompts-encoded-once", "the result of `class_vectors`", "normalize"),
        ("perturbation-inner-ascent", "`noise` is updated", "noise.data"),
        ("client-updates-screened-by-median", "`reports` holds a tensor", "has a graph"),
        ("optional-scheduler-branch", "is skipped", "never steps"),
        ("fusion-weights-through-shared-relu", "`ReLU` has `inplace` turned on", "grad mode"),
        ("criterion-and-task-both-backward", "the same loss", "two losses"),
        ("energy-closure-given-old-field", "inside `closure`", "two losses"),
        ("parameters-chained-with-extra-tensor", "rows", "scale"),
        ("padding-cleared-row-by-row", "index the whole tensor", "new tensor"),
        ("predicted-labels-into-criterion", "hand the loss `logits`", "in torch"),
        ("evolving-graph-weights-across-epochs", "`self.current` carries", "state"),
    ],
)
def test_the_words_fit_the_program(first, name, said, not_said):
    text = words(first(name))
    assert said in text
    assert not_said not in text


def test_with_two_optimizers_the_forward_is_run_again_and_the_step_stays():
    (finding,) = lint_text(
        SET_UP
        + """\
class Judge(nn.Module):
    def forward(self, x):
        return other(x).mean()
judge = Judge()
mine, theirs = torch.optim.SGD(net.parameters()), torch.optim.SGD(other.parameters())
for x in torch.randn(8, 2):
    score = judge(net(x))
    total = score + score.exp()
    score.backward(retain_graph=True)
    theirs.step()
    total.backward()
    mine.step()
""",
        {"AG202"},
    )
    assert noted(finding) == [10, 14]
    assert finding.fix.title.startswith("recompute `score, total` just before")


def test_a_skipped_step_of_another_optimizer_is_not_blamed():
    (finding,) = lint_text(
        SET_UP
        + """\
mine, theirs = torch.optim.SGD(net.parameters()), torch.optim.SGD(other.parameters())
both = False
for x in torch.randn(8, 2):
    mine.zero_grad()
    net(x).sum().backward()
    if both:
        theirs.step()
"""
    )
    assert finding.message.endswith("`mine` never steps")


def test_a_write_by_a_function_of_torch_names_its_argument():
    (finding,) = lint_text(SET_UP + "torch.relu_(net.weight)\n")
    assert finding.message.startswith("`net.weight` is a parameter")


def test_a_message_about_another_file_says_so(tmp_path):
    (tmp_path / "model.py").write_text("def shift(y):\n    y += 1\n    return y\n")
    main = tmp_path / "train.py"
    main.write_text(SET_UP + "import model\nmodel.shift(net(torch.ones(2)).exp()).sum().backward()")
    assert lint_file(main)[0].message.endswith("its old value (in model.py, line 2)")
    assert lint_file(main, at_cause=True)[0].message.endswith("its old value")


def test_losses_that_were_all_computed_ahead_are_to_be_added_up():
    [finding] = lint_text(
        f"{SET_UP}trunk = net(torch.ones(2))\n"
        "for loss in [trunk.sum(), other(trunk).sum()]:\n"
        "    print(loss)\n"
        "    (2 * loss).backward()\n"
    )
    assert finding.fix.title == "hand all the losses to one backward"


def test_a_detached_argument_may_be_the_wrong_one():
    [finding] = lint_text(
        f"{SET_UP}def distance(output, target):\n"
        "    return (output - target.detach()).pow(2).sum()\n"
        "distance(torch.ones(2), net(torch.ones(2))).backward()\n"
    )
    assert "order of the arguments" in finding.fix.title


LOOP = """\
optimizer = torch.optim.SGD(net.parameters())
for x in torch.randn(80, 2):
    loss = net(x).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


def test_the_call_that_hands_a_meter_its_loss_is_noted():
    meter = "class Meter:\n    total = 0\n    def update(self, v):\n        self.total += v\n"
    text = SET_UP + meter + "meter = Meter()\n" + LOOP + "    meter.update(loss)\n"
    (finding,) = lint_text(text)
    assert (finding.code, noted(finding)) == ("AG104", [text.count("\n")])


def test_a_history_of_losses_that_numpy_refuses_is_one_error_where_it_is_kept():
    text = f"import numpy\nkept = []\n{SET_UP}{LOOP}    kept.append(loss)\nnumpy.mean(kept)\n"
    (finding,) = lint_text(text)
    last = text.count("\n")
    assert (finding.code, finding.severity) == ("AG104", "error")
    assert (finding.span.line, noted(finding)) == (last - 1, [last])


def test_a_kept_loss_that_is_itself_converted_is_two_bugs():
    text = f"kept = []\n{SET_UP}{LOOP}    kept.append(loss)\n    print(loss.numpy())\n"
    assert [each.code for each in lint_text(text)] == ["AG104", "AG301"]


def test_a_correct_no_grad_is_not_blamed_for_a_critic_that_is_left_frozen():
    text = (
        SET_UP
        + """\
optimizer = torch.optim.SGD(net.parameters())
for x in torch.randn(8, 2):
    with torch.no_grad():
        goal = other(x)
    optimizer.zero_grad()
    (net(x) - goal).sum().backward()
    optimizer.step()
    net.requires_grad_(False)
"""
    )
    assert lint_text(text, {"AG302"}) == []


@pytest.mark.parametrize(("suffix", "codes"), [(".py", ["AG303"]), (".ipynb", [])])
def test_a_notebook_may_show_that_a_result_has_no_gradient(suffix, codes, tmp_path):
    text = f"{SET_UP}loss = net(torch.ones(2)).sum()\nloss.backward()\nprint(loss.grad)\n"
    notebook = {"nbformat": 4, "cells": [{"cell_type": "code", "source": text}]}
    path = tmp_path / f"lesson{suffix}"
    path.write_text(text if suffix == ".py" else json.dumps(notebook))
    assert [each.code for each in lint_file(path)] == codes


def test_the_optimizer_that_a_scaler_steps_is_named_whatever_the_scaler_is_called():
    text = """
import torch
net, amp = torch.nn.Linear(3, 1), torch.amp.GradScaler()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(8, 2, 3):
    amp.scale(net(x).sum()).backward()
    amp.step(optimizer)
    amp.update()
"""
    [finding] = lint_text(text)
    assert finding.message.startswith("`optimizer` steps again")


def test_the_graph_that_is_freed_is_not_named_after_data_that_both_losses_use():
    text = f"""{SET_UP}
import elsewhere
for past, future in elsewhere.data():
    fake = torch.cat([past, net(past)])
    real = torch.cat([past, future])
    (other(fake) - other(real)).sum().backward()
    (other(fake) + real).sum().backward()
"""
    [finding] = lint_text(text)
    assert "the graph of `fake`" in finding.message


def test_the_clearing_that_is_blamed_is_that_of_the_weights_which_the_loss_reaches():
    text = f"""{SET_UP}
import elsewhere
third = nn.Linear(2, 2)
first = torch.optim.SGD(net.parameters(), lr=0.1)
second = torch.optim.SGD([*other.parameters(), *third.parameters()], lr=0.1)
for x in elsewhere.data():
    first.zero_grad()
    net(x).sum().backward()
    first.step()
    second.zero_grad()
    other(elsewhere.noisy(x)).sum().backward()
    second.zero_grad()
    third(x).sum().backward()
    second.step()
"""
    [finding] = lint_text(text)
    assert finding.message.startswith("`second.zero_grad()` erases")
