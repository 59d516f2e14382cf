"""Replays that cannot show a bug are left out, and those that can are not."""

import pytest

from tests.sight.projects import explorer_of, findings, write

BLOCK = """
from layers import Unit
class Block(nn.Module):
    def __init__(self, kind="gelu"):
        super().__init__()
        self.unit = Unit(kind)
    def forward(self, x):
        for _ in range(2):
            x = self.unit(x)
        {line}
        return x
--- layers.py
KINDS = {{"gelu": nn.GELU, "tanh": nn.Tanh}}
class Unit(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), KINDS[kind]())
    def forward(self, x):
        return self.layers(x)
"""

SIZES = """
def wide(): return nn.Sequential(*[nn.Linear(4, 4), nn.Tanh()] * 2)
MODELS = {{f"m{{n}}": wide for n in {sizes}}}
parser = argparse.ArgumentParser()
parser.add_argument("--model", default="m0")
model = MODELS[parser.parse_args().model]()
{padding}
{use}
"""


def configurations(path):
    return {each.path_condition.configuration for each in explorer_of(path).all()}


def test_a_layer_leaves_the_options_of_its_parts_to_their_own_file(tmp_path):
    assert configurations(write(tmp_path, BLOCK.format(line="x = x + 1"))) == {""}


def test_a_write_in_place_is_tried_with_each_layer_that_can_be_chosen(tmp_path):
    assert findings(write(tmp_path, BLOCK.format(line="x += 1"))) == [("AG201", "`kind='tanh'`")]


def test_the_options_of_a_part_that_can_train_itself_are_tried_through_its_user(tmp_path):
    project = """
    from layers import Codebook
    class Stack(nn.Module):
        def __init__(self, **options):
            super().__init__()
            self.first, self.book = nn.Linear(4, 4), Codebook(**options)
        def forward(self, x):
            for _ in range(2):
                x = self.book(self.first(x))
            return x
    --- layers.py
    class Codebook(nn.Module):
        def __init__(self, gated=False):
            super().__init__()
            self.gated, self.learns = gated, False
        def forward(self, x):
            if self.learns:
                x.sum().backward()
            x = x * 2
            if self.gated:
                x = x.sigmoid().mul_(2)
            return x
    """
    assert [code for code, _ in findings(write(tmp_path, project))] == ["AG201"]


@pytest.mark.parametrize(("use", "most"), [("$LOOP", 9), ("model(torch.ones(4))", 2)])
def test_values_that_show_nothing_new_are_soon_given_up(use, most, tmp_path):
    text = SIZES.format(sizes=list(range(20)), padding="unused = 0\n" * 1000, use=use)
    explorer = explorer_of(write(tmp_path, text))
    replays = len(list(explorer.all())) - 1
    assert 2 <= replays <= most
    assert replays + len(explorer.untried) == 19


def test_a_call_that_is_too_long_only_later_is_still_followed_when_a_report_is_confirmed(tmp_path):
    project = """
from network import Net
model, total = Net(), 0
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.randn(30, 2, 4):
    scores, attention = model(batch, False)
    optimizer.zero_grad()
    scores.sum().backward()
    optimizer.step()
    total += attention.mean()
model(batch, True)
--- network.py
def work():
{}
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
    def forward(self, x, searches):
        work()
        if searches:
            work(), work(), work(), work(), work(), work()
        return self.layer(x), self.layer(x).softmax(1)
"""
    script = write(tmp_path, project.format("    x = 1\n" * 600))
    explorer = explorer_of(script)
    first = next(explorer.all(summarised=True))
    assert first.is_summarised and explorer.program.too_long
    assert findings(script) == [("AG104", "")]


def test_an_option_with_a_value_gets_no_answer_that_rules_the_value_out(tmp_path):
    project = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--method", default="mean")
args = parser.parse_args()
weights = torch.ones(3)
if args.method == "learned":
    weights.requires_grad_().sum().backward()
if weights.requires_grad:
    if args.method.startswith("med"):
        print(weights.numpy())
"""
    traces = explorer_of(write(tmp_path, project)).all()
    assert [each.path_condition.configuration for each in traces] == ["", "`--method learned`"]


def test_two_options_are_not_tried_in_both_orders(tmp_path):
    project = """
parser = argparse.ArgumentParser()
parser.add_argument("--clip", action="store_true")
parser.add_argument("--half", action="store_true")
args = parser.parse_args()
net = nn.Linear(4, 1)
for x in torch.randn(3, 2, 4):
    if args.half:
        (net(x) / 2).sum().backward()
    else:
        net(x).sum().backward()
    if args.clip:
        nn.utils.clip_grad_norm_(net.parameters(), 1)
        if args.half:
            nn.utils.clip_grad_value_(net.parameters(), 1)
"""
    paths = [frozenset(e.overrides.items()) for e in explorer_of(write(tmp_path, project)).all()]
    assert len(paths) == len(set(paths)) > 3
