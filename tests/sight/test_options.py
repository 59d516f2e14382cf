"""Which configurations are tried, and what a finding under one of them rests on."""

import pytest

from autolint.analysis.budget import MOST_ALTERNATIVES
from tests.linting import lint_text
from tests.sight.projects import explorer_of, findings, write

SCRIPT = """
parser = argparse.ArgumentParser()
for name in ("--a", "--b"):
    parser.add_argument(name, action="store_true")
args = parser.parse_args()
encoder, head = nn.Linear(4, 4), nn.Linear(4, 1)
optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], lr=0.1)
for batch in torch.randn(9, 2, 4):
    optimizer.zero_grad()
    hidden = encoder(batch).sigmoid()
    {}
    head(hidden).sum().backward()
    optimizer.step()
"""


def script(folder, *lines):
    return write(folder, SCRIPT.format("\n    ".join(lines)))


def configurations(path):
    return [each.path_condition.configuration for each in explorer_of(path).all()]


@pytest.mark.parametrize(
    ("arm", "is_tried"),
    [
        ("hidden = hidden * 2", True),
        ("encoder.requires_grad_(False)", True),
        ("continue", True),
        ("print(hidden)", False),
        ("optimizer.param_groups[0]['lr'] = 0.01", False),
        ("hidden = hidden.detach()", False),
    ],
)
def test_a_flag_is_tried_if_it_may_change_the_story(arm, is_tried, tmp_path):
    assert ("`--a`" in configurations(script(tmp_path, f"if args.a: {arm}"))) == is_tried


def test_a_switch_is_tried_though_it_stands_in_a_loop_over_seeds():
    text = """
import torch
for seed in (0, 1):
    TRAIN = False
    if TRAIN:
        torch.nn.Linear(4, 1)(torch.ones(4)).exp().mul_(2).backward()
"""
    assert [each.code for each in lint_text(text)] == ["AG201"]


def test_a_flag_that_only_another_reaches_is_tried_with_it(tmp_path):
    path = script(tmp_path, "if args.a:", "    if args.b: hidden *= 2")
    assert findings(path) == [("AG201", "`--a` and `--b`")]


def test_a_dry_run_is_meant_not_to_step(tmp_path):
    text = SCRIPT.format("pass").replace("optimizer.step()", "if not args.a: optimizer.step()")
    assert findings(write(tmp_path, text)) == []


def test_clipping_is_tried_again_with_a_scaler(tmp_path):
    text = SCRIPT.format("pass").partition("    head(hidden)")[0]
    text += "    loss = head(hidden).sum()\n"
    text += "    if args.a: scaler.scale(loss).backward()\n    else: loss.backward()\n"
    text += "    if args.b: nn.utils.clip_grad_norm_(head.parameters(), 1)\n"
    text += "    if args.a: scaler.step(optimizer); scaler.update()\n    else: optimizer.step()\n"
    text = text.replace("for batch", "scaler = torch.amp.GradScaler()\nfor batch")
    assert findings(write(tmp_path, text)) == [("AG406", "`--a` and `--b`")]


@pytest.mark.parametrize("flags", [3, 30, 300])
def test_the_replays_grow_with_the_flags_up_to_the_budget(flags, tmp_path):
    declared = "".join(
        f"parser.add_argument('--f{n}', action='store_true')\n" for n in range(flags)
    )
    used = "\n    ".join(f"if args.f{n}: hidden = hidden * 2" for n in range(flags))
    explorer = explorer_of(
        write(tmp_path, SCRIPT.format(used).replace("args =", declared + "args ="))
    )
    replays = len(list(explorer.all())) - 1
    assert replays + len(explorer.untried) == flags
    assert replays == flags if flags < MOST_ALTERNATIVES else replays < MOST_ALTERNATIVES


def test_a_loop_that_first_trains_in_its_second_iteration_gets_a_third(tmp_path):
    text = (
        SCRIPT.format("pass")
        .replace("for batch", "kept = None\nfor batch")
        .partition("    head(")[0]
    )
    text += "    value = head(hidden)\n    if kept is not None:\n"
    text += "        (kept - value).pow(2).sum().backward()\n        optimizer.step()\n"
    text += "    kept = value\n"
    assert [code for code, _ in findings(write(tmp_path, text))] == ["AG101"]


LAUNCHED = """
import argparse, torch
from accelerate import notebook_launcher
def work({rank}options):
    net = torch.nn.Sequential(torch.nn.Linear(3, 3), options.activation)
    out = net(torch.randn(3))
    out += 1
    out.sum().backward()
if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--squash", action="store_true")
    options = parser.parse_args()
    options.activation = torch.nn.Sigmoid() if options.squash else torch.nn.Identity()
    {launch}
"""


@pytest.mark.parametrize(
    ("rank", "launch"),
    [
        ("rank, ", "torch.multiprocessing.spawn(work, nprocs=2, args=(options,))"),
        ("", "notebook_launcher(work, (options,))"),
    ],
)
def test_options_reach_a_function_that_runs_in_other_processes(rank, launch):
    (finding,) = lint_text(LAUNCHED.format(rank=rank, launch=launch))
    assert finding.code == "AG201"
    assert "--squash" in finding.message


def test_the_arm_without_a_scaler_is_reached_by_the_choice_that_made_the_scaler():
    (finding,) = lint_text("""
import torch, elsewhere
net = torch.nn.Linear(3, 3)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
scaler = torch.amp.GradScaler() if elsewhere.device.type == "cuda" else None
for x in elsewhere.data():
    loss = net(x).sum()
    if scaler is not None:
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    else:
        loss.backward()
        optimizer.zero_grad()
        optimizer.step()
""")
    assert finding.code == "AG402"


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("if far.frozen: net.requires_grad_(False)", "pass"),
        ("if far.testing: torch.set_grad_enabled(False)", "pass"),
        ("pass", "if batch.sum() == 0: loss = torch.zeros(1, requires_grad=True)"),
    ],
)
def test_a_guess_under_which_nothing_trains_is_taken_back(first, then):
    text = f"""
import far, torch
net = torch.nn.Linear(4, 1)
{first}
for batch in far.loader:
    loss = net(batch).exp().mul_(2).sum()
    {then}
    loss.backward()
"""
    assert [each.code for each in lint_text(text)] == ["AG201"]
    assert lint_text(text.replace("mul_", "mul")) == []


def test_a_write_counts_though_only_one_arm_of_an_expression_makes_it():
    text = """
import far, torch
net = torch.nn.Linear(4, 1)
for batch in far.loader:
    extra = net(batch).exp().mul_(2).sum() if far.wanted else 0
    (net(batch).sum() + extra).backward()
"""
    assert [each.code for each in lint_text(text)] == ["AG201"]
