"""Each program really raises under torch, and its real traceback is handed over."""

import pytest
from why_support import ask, log_of, places, program, unseen_causes

PROGRAMS = unseen_causes()
# Two flags each turn on a write that would give this very message.
UNDECIDABLE = {"renormalise-flag"}
# No rule reports this, so the answer is in words alone.
KNOWN_MISSES = {"frozen-by-a-flag"}


def answer_to(text, folder, *words):
    crashing = program(text, *words)
    return ask(crashing.crash(folder), folder), crashing.causes


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_cause_that_a_check_cannot_see_is_named_first(name, project):
    crashing = PROGRAMS[name]
    log = crashing.crash(project)
    assert "Traceback" in log
    answer = ask(log, project)
    named = places(answer)
    assert len(named) <= 3
    if name in KNOWN_MISSES:
        assert answer.verdict == "unexplained"
    elif not crashing.causes:
        assert answer.verdict in ("suspects", "unexplained")
    elif name in UNDECIDABLE:
        assert answer.verdict == "suspects" and crashing.causes & set(named)
    else:
        assert named[0] in crashing.causes
    if answer.verdict == "suspects":
        assert answer.experiment and all(each.assumption for each in answer.findings)


TWO_WRITES = """\
cfg = zoo.settings()
w = torch.ones(3, requires_grad=True)
a, b = w.{}(), w.exp()
if cfg.first:
    a += 1
if cfg.second:
    b += 1
(a + b).sum().backward()
"""


@pytest.mark.parametrize(("flag", "line"), [("first", 10), ("second", 12)])
def test_the_name_of_the_op_tells_which_write_it_was(flag, line, project):
    answer, _ = answer_to(TWO_WRITES.format("sigmoid"), project, flag)
    assert (answer.verdict, places(answer)) == ("cause", [("train.py", line)])
    assert answer.remarks == (f"It happens when `cfg.{flag}` is true.",)


def test_writes_that_give_the_same_message_are_both_suspects(project):
    answer, _ = answer_to(TWO_WRITES.format("exp"), project, "second")
    assert answer.verdict == "suspects"
    assert sorted(places(answer)) == [("train.py", 10), ("train.py", 12)]
    assert "check `cfg." in answer.experiment


@pytest.mark.parametrize(("flag", "line"), [("first", 12), ("second", 14)])
def test_anomaly_mode_then_tells_them_apart(flag, line, project):
    text = TWO_WRITES.replace("a, b = w.{}(), w.exp()", "a = w.exp()\nb = w.exp()")
    answer, _ = answer_to("torch.autograd.set_detect_anomaly(True)\n" + text, project, flag)
    assert (answer.verdict, places(answer)) == ("cause", [("train.py", line)])


def test_the_type_of_the_saved_tensor_tells_which_write_it_was(project):
    answer, causes = answer_to(
        "cfg = zoo.settings()\n"
        "w, x, index = torch.ones(3, requires_grad=True), torch.ones(3), torch.ones(3).long()\n"
        "loss = (w * x)[index].sum()\n"
        "if cfg.rescale:\n    x += 1\n"
        "if cfg.shift:\n    index += 1  # cause\n"
        "loss.backward()\n",
        project,
        "shift",
    )
    assert set(places(answer)) == causes


def test_the_frames_tell_which_call_of_a_helper_failed(project):
    answer, causes = answer_to(
        "def learn(loss):\n    loss.backward()\n"
        "cfg, w = zoo.settings(), torch.ones(3, requires_grad=True)\n"
        "if cfg.first:\n    a = w.exp()\n    a += 1\n    learn(a.sum())\n"
        "b = w.exp()\nb += 1  # cause\nlearn(b.sum())\n",
        project,
    )
    assert (answer.verdict, set(places(answer))) == ("cause", causes)


def test_the_path_is_steered_past_flags_and_early_returns(project):
    answer, causes = answer_to(
        "def tune(cfg, w):\n"
        "    if not cfg.tune:\n        w.sum().backward()\n        return\n"
        "    if cfg.quick or cfg.dry:\n        w.sum().backward()\n"
        "    elif not cfg.exact:\n        w.sum().backward()\n"
        "    else:\n        p = w.exp()\n        p /= 2  # cause\n        p.sum().backward()\n"
        "tune(zoo.settings(), torch.ones(3, requires_grad=True))\n",
        project,
        "tune",
        "exact",
    )
    assert (answer.verdict, set(places(answer))) == ("cause", causes)


def test_a_cut_is_not_blamed_for_certain_while_weights_are_frozen(project):
    answer, _ = answer_to(
        "student, teacher = nn.Linear(4, 4), nn.Linear(4, 4)\n"
        "student.requires_grad_(False)\n"
        "x = torch.ones(4)\n"
        "target = teacher(x).detach()\n"
        "F.mse_loss(student(x), target).backward()\n",
        project,
    )
    assert answer.verdict != "cause" or places(answer) == [("train.py", 7)]


@pytest.mark.parametrize(
    "failing", ["layer(torch.ones(5))", "{}['lr']", "os.environ.get('NO SUCH NAME').upper()"]
)
def test_another_error_is_not_blamed_on_a_bug_that_is_also_there(failing, project):
    answer, _ = answer_to(
        f"layer = nn.Linear(4, 4)\n{failing}\nlayer(torch.ones(4)).numpy()\n", project
    )
    assert (answer.verdict, answer.findings, answer.raised_at.line) == ("not-autograd", (), 7)


def test_an_unexplained_loss_with_no_graph_points_at_what_was_frozen(project):
    answer = ask(PROGRAMS["frozen-by-a-flag"].crash(project), project)
    assert "Weights may be frozen at train.py:9." in answer.remarks


def test_a_gradient_that_is_none_is_followed_through_a_variable(project):
    answer, causes = answer_to(
        "x = torch.ones(3, requires_grad=True) * 2\n"
        "x.sum().backward()\n"
        "slope = x.grad  # cause\n"
        "print(slope.sign())\n",
        project,
    )
    assert (answer.verdict, set(places(answer))) == ("cause", causes)


@pytest.mark.parametrize("name", ["gate-scaled-in-place", "memory-passed-back-in"])
def test_the_fix_of_a_presumed_cause_makes_the_program_run(name, project, command):
    log = PROGRAMS[name].crash(project)
    assert command("--why", log, "--fix").status == 1
    assert log_of(project)
    assert command("--why", log, "--fix", "--unsafe-fixes").status == 0
    assert not log_of(project)


def test_a_custom_function_is_found_by_the_name_in_the_error(project):
    answer, _ = answer_to(
        "class Scale(torch.autograd.Function):\n"
        "    @staticmethod\n    def forward(ctx, x, factor):\n        return x * factor\n"
        "    @staticmethod\n    def backward(ctx, gradient):\n        return gradient\n"
        "zoo.launch(lambda cfg: eval('Scale').apply(zoo.Backbone().table, 2).sum().backward())\n",
        project,
    )
    assert (answer.verdict, places(answer)) == ("cause", [("train.py", 11)])


def test_an_op_may_save_more_than_its_model_says(project):
    answer, causes = answer_to(
        "w = torch.ones(3, requires_grad=True)\n"
        "h = w * 2\n"
        "globals()['tor' + os.environ.get('REST', 'ch')].Tensor.tanh = torch.Tensor.sin\n"
        "out = h.tanh()\n"
        "h += 1  # cause\n"
        "out.sum().backward()\n",
        project,
    )
    assert (answer.verdict, set(places(answer))) == ("suspects", causes)
    assert "`h.tanh()` saves this tensor" in answer.findings[0].assumption


def test_an_option_with_choices_is_tried_with_each(project):
    answer, causes = answer_to(
        "parser = argparse.ArgumentParser()\n"
        "parser.add_argument('--norm', choices=['none', 'max', 'sum'], default='none')\n"
        "args = parser.parse_args()\n"
        "p = torch.ones(3, requires_grad=True).exp()\n"
        "if args.norm == 'none':\n    pass\n"
        "elif args.norm == 'max':\n    p = p / 2\n"
        "elif args.norm == 'sum':\n    p /= 3  # cause\n"
        "p.sum().backward()\n",
        project,
        "--norm=sum",
    )
    assert (answer.verdict, set(places(answer))) == ("cause", causes)
    assert answer.remarks == ("It happens when `--norm` is `'sum'`.",)


def test_anomaly_mode_tells_which_op_made_the_nan(project):
    answer, causes = answer_to(
        "torch.autograd.set_detect_anomaly(True)\n"
        "w = torch.tensor([-1.0, 1.0], requires_grad=True)\n"
        "v = torch.ones(2, requires_grad=True)\n"
        "harmless = torch.where(v > 0, v.sqrt(), v)\n"
        "root = torch.where(w > 0, w.sqrt(), w)  # cause\n"
        "(harmless + root).sum().backward()\n",
        project,
    )
    assert (answer.verdict, set(places(answer))) == ("cause", causes)
