"""What the view says of loops, parameters and conditions."""

import json
import re
import textwrap

import pytest

from tests.cases import FIXTURES
from tests.graph.graph_support import gradients, rendered, view, written
from tests.judge import run_text

SET_UP = """
net, other = nn.Linear(2, 2), nn.Linear(2, 2)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
x = torch.ones(2)
"""


@pytest.fixture
def backward_of(tmp_path):
    def make(text, line=None):
        (backward,) = view(
            written(tmp_path, SET_UP + textwrap.dedent(text).lstrip("\n")), line
        ).walks
        return backward

    return make


def guide_example(name):
    return FIXTURES / "clean" / "graph-view" / name / "good.py"


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("simulation-steps", ["all 100 iterations of `t`, through `state`"]),
        (
            "nested-lstm-loops",
            ["6 iterations of `row`, through `h` and `c`", "7 iterations of `column`"],
        ),
        ("log-probabilities-in-a-list", ["policy  gets a", "no gradient: cut by `item()`"]),
        ("if-and-builtin-max", ["encoder  gets a", "or not, depending on `gate(x) > 0`"]),
        ("slow-backward", ["1,200", "hidden = hidden.detach()", "checkpoint(run"]),
    ],
)
def test_each_question_is_answered_on_one_screen(name, answers):
    text = rendered(view(guide_example(name)))
    assert [answer for answer in answers if answer not in text] == []
    assert text.count("\n") <= 24


@pytest.mark.parametrize(
    ("cut", "reach", "told", "iterations"),
    [
        ("pass", "all", "all 12 iterations of `t`, through `h`", 12),
        ("h = h.detach()", "last", "`h` is cut by `detach()` on line 8", 1),
        ("h = x", "last", "only the last iteration of `t`", 1),
        ("if t % 4 == 0: h = h.detach()", "window", "as `t % 4 == 0` decides", 4),
        ("if t < 9: h = h.detach()", "unknown", "depends on `t < 9`", 4),
        ("if t == 5: h = x", "unknown", "depends on `t == 5`", 7),
    ],
)
def test_how_far_a_loop_is_reached(backward_of, cut, reach, told, iterations):
    loop = f"h = x\nfor t in range(12):\n    {cut}\n    h = net(h).tanh()\n"
    (found,) = backward_of(loop + "h.sum().backward()\n").loops
    assert (found.reach, told in found.summary) == (reach, True), found.summary
    count = "print(sum('Tanh' in node.name() for node in graph_of([h])))"
    imports = "import torch\nfrom torch import nn\nfrom tests.judge_server import graph_of\n"
    assert run_text(imports + SET_UP + loop + count).last_line == str(iterations)


def test_a_cut_under_a_fixed_flag_is_no_window(backward_of):
    backward = backward_of("""
        import os
        stateful, h = os.environ.get("STATEFUL"), x
        for batch in torch.ones(9, 2):
            if stateful:
                h = h.detach()
            h = net(h + batch)
            h.sum().backward()
        """)
    assert [(loop.reach, loop.around_backward) for loop in backward.loops] == [("last", True)]


@pytest.mark.parametrize(
    ("code", "gradient", "reason"),
    [
        ("y = other(x).detach()", "no", "cut by `detach()` on line 6"),
        ("with torch.no_grad():\n    y = other(x)", "no", "cut by `no_grad` on line 6"),
        ("other.requires_grad_(False)\ny = other(x)", "no", "frozen"),
        ("y = x", "no", "not in the graph"),
        ("y = other(x).round()", "zero", "zero"),
        ("y = max(other(x).sum(), net(x).sum()) * x", "depends", "`max`"),
        ("import mystery\ny = mystery.f(other(x))", "unknown", "opaque"),
        ("import mystery\ny = mystery.wrap(other)(x)", "unknown", "opaque"),
        (
            "y = z = w = x\nfor t in range(9):\n    y, z, w = z + net(x), w, other(x)",
            "unknown",
            "iteration",
        ),
    ],
)
def test_why_a_parameter_goes_without(backward_of, code, gradient, reason):
    backward = backward_of(f"{code}\n(net(x) + y).sum().backward()\nopt.step()\n")
    net, other = backward.parameters
    assert (net.gradient, other.gradient) == ("yes", gradient)
    assert reason in other.reason
    assert net.stepped_by[0].startswith("`opt` on line")


def test_the_last_arm_of_an_elif_chain_is_not_written_off(backward_of):
    backward = backward_of("""
        if x[0] > 2:
            y = net(x)
        elif x[0] > 1:
            y = net(x) * 2
        else:
            y = other(x)
        y.sum().backward()
        """)
    assert gradients(backward) == {"net": "depends", "other": "depends"}


def test_a_layer_used_in_one_middle_iteration_is_not_written_off(backward_of):
    backward = backward_of("""
        for t in range(12):
            x = net(x)
            if t == 5:
                x = other(x)
        x.sum().backward()
        """)
    assert gradients(backward)["other"] in ("unknown", "depends")


def test_only_the_flags_that_matter_are_listed(backward_of):
    backward = backward_of("""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--deep", action="store_true")
        parser.add_argument("--loud", action="store_true")
        args = parser.parse_args()
        if args.loud:
            print("training")
        y = other(x) if args.deep else x
        net(y).sum().backward()
        """)
    assert [each.text for each in backward.assumptions] == ["`args.deep` is false, by default"]


def test_modules_from_one_factory_keep_their_own_names(backward_of):
    backward = backward_of("""
        def make():
            model = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
            return model
        student, teacher = make(), make()
        (student(x) - teacher(x).detach()).sum().backward()
        """)
    assert gradients(backward) == {"net": "no", "other": "no", "student": "yes", "teacher": "no"}


def test_a_module_made_as_an_argument_goes_by_the_name_it_is_called_by(backward_of):
    backward = backward_of("""
        class Trainer:
            def __init__(self, model):
                self.model = model
            def fit(self):
                self.model(x).sum().backward()
        trainer = Trainer(nn.Linear(2, 2))
        trainer.fit()
        """)
    assert gradients(backward)["trainer.model"] == "yes"


def test_a_fragment_gets_an_answer_with_its_assumptions(tmp_path):
    fragment = """
        for t in range(self.steps):
            h = self.cell(x[t], h)
        loss = F.mse_loss(self.head(h), y)
        loss.backward()
        """
    (backward,) = view(written(tmp_path, fragment, prelude="")).walks
    (loop,) = backward.loops
    assert (loop.reach, loop.carries, loop.trips) == ("all", ["h"], None)
    assert "nothing is imported" in backward.assumptions[0].text
    assert not any(group.sure for group in backward.parameters)
    assert [step.kind for step in backward.steps] == ["unknown", "unknown"]


def test_a_line_picks_a_backward_or_a_forward(tmp_path):
    path = written(
        tmp_path,
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.used, self.spare = nn.Linear(2, 2), nn.Linear(2, 2)
            def forward(self, x):
                return self.used(x)
        net = Net()
        net(torch.ones(2)).sum().backward()
        net(torch.ones(2)).mean().backward()
        """,
    )
    assert [backward.place.line for backward in view(path).walks] == [10, 11]
    assert [backward.place.line for backward in view(path, 11).walks] == [11]
    (result,) = view(path, 8).walks
    assert (result.kind, result.code) == ("result", "the result of Net.forward()")
    assert gradients(result) == {"self.used": "yes", "self.spare": "unknown"}


def test_findings_are_marked_unless_silenced(backward_of):
    loop = "h = x\nfor batch in torch.ones(9, 2):\n    h = net(h){}\n    h.sum().backward()\n"
    loop += "    opt.step()\n    opt.zero_grad()\n"
    assert [s.findings for s in backward_of(loop.format("")).steps if s.place.line == 8] == [
        ["AG101"]
    ]
    assert backward_of(loop.format("  # noqa: AG101")).findings == []


def test_the_sketches_run_and_have_the_trade_offs_claimed():
    path = guide_example("simulation-steps")
    source = path.read_text(encoding="utf-8").replace("range(3)", "range(1)")
    loop = re.search(r"    for t in .*\n((?:        .*\n)+)", source)
    body = textwrap.dedent(loop[1])

    def gradient(code):
        code = re.sub(r"(?m)^( *)\.\.\..*$", lambda dots: textwrap.indent(body, dots[1]), code)
        program = source.replace(loop[0], textwrap.indent(code, "    ") + "\n")
        imports = "from torch.utils.checkpoint import checkpoint\n"
        run = run_text(f"{imports}{program}print(controller.weight.grad.flatten().tolist())")
        assert run.error == ""
        return json.loads(run.last_line)

    truncated, checkpointed = view(path).walks[0].loops[0].cost.remedies
    whole = gradient(textwrap.dedent(loop[0]))
    assert gradient(checkpointed.sketch) == pytest.approx(whole, rel=1e-4)
    assert gradient(truncated.sketch) != pytest.approx(whole, rel=1e-2)


def test_each_parameter_goes_by_the_variable_that_holds_it(backward_of):
    backward = backward_of("""
        def pair():
            g, d = nn.Linear(2, 2), nn.Linear(2, 2)
            return g, d
        d, g = pair()
        layer = nn.Linear(2, 2)
        first, layer = layer, nn.Linear(2, 2)
        (d(x) + first(x)).sum().backward()
        """)
    expected = {"d": "yes", "first": "yes", "g": "no", "layer": "no", "net": "no", "other": "no"}
    assert gradients(backward) == expected


def test_a_shared_layer_gets_its_gradient_under_every_owner(backward_of):
    backward = backward_of("""
        actor, critic = nn.Sequential(net, other), nn.Sequential(net, nn.Linear(2, 2))
        critic(x).sum().backward()
        """)
    assert gradients(backward) == {"critic": "yes", "actor.0": "yes", "actor.1": "no"}
    assert [step.parameters for step in backward.steps] == [["critic"]]


def test_a_name_that_an_argument_hides_is_marked(backward_of):
    backward = backward_of("""
        def train(net):
            net(x).sum().backward()
        train(other)
        """)
    assert gradients(backward) == {"other": "yes", "outer net": "no"}


def test_an_imported_function_is_no_parameter(backward_of):
    backward = backward_of("""
        from mystery import augment, focal
        focal(augment(x)).backward()
        """)
    assert set(gradients(backward)) == {"net", "other"}


def test_a_layer_thawed_in_a_middle_iteration_is_not_written_off(backward_of):
    backward = backward_of("""
        def thaw(layers):
            for layer in layers:
                layer.requires_grad_(True)
        waiting = [other.requires_grad_(False)]
        for epoch in range(12):
            if epoch == 5:
                thaw(waiting)
            net(other(x)).sum().backward()
        """)
    assert gradients(backward)["other"] != "no"


def test_an_opaque_attribute_that_is_never_called_is_no_parameter(backward_of):
    backward = backward_of("""
        import mystery
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.options, self.trunk = mystery.options(), mystery.trunk()
            def forward(self, x):
                return self.trunk.stem(x)
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        model(x).sum().backward()
        """)
    members = {name for group in backward.parameters for name in group.members}
    assert {name for name in members if name.startswith("model")} == {"model.trunk"}


def test_an_iteration_that_the_data_picks_is_not_taken_for_the_last(backward_of):
    backward = backward_of("""
        worst = torch.tensor(0.0)
        for expert in (other, nn.Linear(2, 2)):
            error = expert(net(x)).abs().sum()
            if error > worst:
                worst = error
        worst.backward()
        """)
    assert [loop.summary for loop in backward.loops] == [
        "how many iterations of `expert` depends on `error > worst`"
    ]
    assert gradients(backward)["other"] == gradients(backward)["expert"] == "depends"


@pytest.mark.parametrize(
    "choice", ["batch > 0, net(x), other(x)", "batch, net(x) + other(x), batch"]
)
def test_where_passes_the_gradient_on_whatever_its_condition(backward_of, choice):
    backward = backward_of(f"""
        import pickle
        batch = pickle.loads(pickle.dumps(x)) {"" if ">" in choice else "> 0"}
        torch.where({choice}).sum().backward()
        """)
    assert gradients(backward) == {"net": "yes", "other": "yes"}
    assert {step.kind for step in backward.steps} == {"operation"}


@pytest.mark.parametrize(
    ("result", "possible"),
    [
        ("Output(self.layer(x), self.scale)", {"yes"}),
        ("torch.distributions.Normal(self.layer(x), self.scale)", {"yes", "unknown"}),
        ("lambda: self.layer(x) * self.scale", {"unknown"}),
    ],
)
def test_a_result_that_is_an_object_is_not_written_off(tmp_path, result, possible):
    model = f"""
        import dataclasses
        @dataclasses.dataclass
        class Output:
            scores: torch.Tensor
            scale: torch.Tensor
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer, self.scale = nn.Linear(2, 2), nn.Parameter(torch.ones(2))
            def forward(self, x):
                return {result}
        """
    (backward,) = view(written(tmp_path, model)).walks
    assert set() < set(gradients(backward).values()) <= possible
