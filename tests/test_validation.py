"""Which decisions are negated to confirm a report, and which refute it."""

import pytest

from autolint.analysis.exploration import Explorer
from tests.judge import run_text
from tests.linting import lint_file, lint_text, version_of

HEAD = """\
import argparse, math, torch, elsewhere
from torch import nn
net = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Dropout())
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
"""


def test_a_skipped_step_is_tried_before_many_other_decisions():
    others = "".join(f"    if elsewhere.flag{n}:\n        count = {n}\n" for n in range(30))
    text = f"""{HEAD}
def update(loss):
    loss.backward()
    if math.isnan(loss.item()):
        elsewhere.complain()
    else:
        optimizer.step()
for x in elsewhere.data():
    optimizer.zero_grad()
    update(net(x).sum())
{others}"""
    assert lint_text(text) == []


def test_an_assertion_costs_no_replay(monkeypatch):
    replays, execute = [], Explorer.execute

    def counted(explorer, entry, overrides, *rest):
        replays.extend(overrides)
        return execute(explorer, entry, overrides, *rest)

    monkeypatch.setattr(Explorer, "execute", counted)
    text = f"""{HEAD}
assert elsewhere.is_ready
if elsewhere.is_small:
    size = 1
for x in elsewhere.data():
    net(x).sum().backward()
    optimizer.step()
"""
    assert [each.code for each in lint_text(text)] == ["AG401"]
    assert {node.name for node in replays} == {"is_small"}


def test_a_flag_that_is_turned_on_goes_with_a_name_that_any_run_needs():
    text = f"""{HEAD}
def fit(kind, evaluates=False):
    head = {{"wide": torch.nn.Linear, "lazy": torch.nn.LazyLinear}}[kind](3, 3)
    for x in elsewhere.data():
        optimizer.zero_grad()
        net(x).sum().backward()
        optimizer.step()
        if evaluates:
            net.eval()
            with torch.no_grad():
                print(head(net(x)))
"""
    assert [each.code for each in lint_text(text)] == ["AG503"]


def test_a_test_may_retain_its_graph(tmp_path):
    text = """import torch
def test_slopes():
    net = torch.nn.Linear(3, 3)
    for x in torch.rand(8, 3):
        net(x).sum().backward(retain_graph=True)
"""
    for name, codes in (("test_net.py", []), ("net.py", ["AG103"])):
        (tmp_path / name).write_text(text)
        assert [each.code for each in lint_file(tmp_path / name, ["AG103"])] == codes


def test_two_guessed_names_need_not_go_together():
    text = """import torch, elsewhere
from torch import nn
def saving():
    return nn.Sequential(nn.Linear(3, 3), nn.Sigmoid())
def plain():
    return nn.Linear(3, 3)
def head():
    return nn.Linear(3, 1)
settings = elsewhere.read()
first = {"saving": saving, "plain": plain}[settings.first]()
SECOND
out = first(torch.rand(3))
out += 1
second(out).backward()
"""
    alone = text.replace("SECOND", "second = head()")
    both = text.replace("SECOND", 'second = {"a": head, "b": head}[settings.second]()')
    assert [each.code for each in lint_text(alone)] == ["AG201"]
    assert lint_text(both) == []


def test_a_replay_in_which_only_a_caller_might_clear_refutes_nothing():
    text = """
class Agent:
    def __init__(self, config):
        self.config, self.value = config, nn.Linear(4, 1)
        self.temperature = torch.zeros(1, requires_grad=True)
        self.value_optimizer = torch.optim.SGD(self.value.parameters(), lr=0.1)
        if config.is_tuned:
            self.tuner = torch.optim.SGD([self.temperature], lr=0.1)
    def update(self, x):
        if self.config.is_tuned:
            self.tuner.zero_grad()
            self.temperature.exp().backward()
            self.tuner.step()
        self.value(x).mean().backward()
        self.value_optimizer.step()
"""
    assert [each.code for each in lint_text(HEAD + text)] == ["AG401"]


def test_a_spent_sum_is_reported_though_the_program_raises_later():
    text = """
net, total = nn.Linear(4, 1), 0
sgd = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(30, 4):
    sgd.zero_grad()
    loss = net(x).pow(2).mean()
    loss.backward()
    sgd.step()
    total += loss
raise NotImplementedError("no evaluation yet")
"""
    assert [each.code for each in lint_text(HEAD + text)] == ["AG104"]


def test_a_layer_that_only_evaluates_in_sight_is_still_checked_as_trained():
    text = """
class Net(nn.Module):
    def forward(self, x):
        x = self.layer(x).relu()
        x += 1
        return x
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
net = Net()
elsewhere.loss_of(net).backward()
with torch.no_grad():
    net(torch.ones(4))
"""
    assert [each.code for each in lint_text(HEAD + text)] == ["AG201"]


def test_two_phases_that_both_lack_a_clearing_do_not_excuse_each_other():
    text = f"""{HEAD}
for epoch in elsewhere.epochs():
    if epoch.is_warm_up:
        net(epoch.data).sum().backward()
        optimizer.step()
    else:
        net(epoch.data).square().sum().backward()
        optimizer.step()
"""
    assert [each.code for each in lint_text(text)] == ["AG401", "AG401"]


def test_a_trunk_that_is_guessed_in_the_place_of_a_head_gives_no_finding():
    trunks = "".join(
        f"class {name}(nn.Linear):\n    def forward(self, x):\n        return super().forward(x)\n"
        for name in ("Narrow", "Wide")
    )
    text = f"""{HEAD}{trunks}
class Head(nn.Linear):
    def forward(self, x):
        return super().forward(x).detach()
PARTS = {{"narrow": Narrow, "wide": Wide, "head": Head}}
config = elsewhere.read()
trunk = PARTS[config.trunk](3, 3)
head = PARTS[config.head](3, 3)
print(head(trunk(torch.ones(3))).numpy())
"""
    assert lint_text(text) == []


def test_an_option_that_only_sets_up_does_not_excuse_the_loop_as_it_is_shipped():
    text = f"""{HEAD}
parser = argparse.ArgumentParser()
parser.add_argument("--resume", action="store_true")
losses = []
if parser.parse_args().resume:
    losses = elsewhere.load_log()
for x in elsewhere.data():
    optimizer.zero_grad()
    loss = net(x).sum()
    loss.backward()
    optimizer.step()
    losses.append(loss)
"""
    assert [each.code for each in lint_text(text)] == ["AG104"]


def test_what_only_the_first_process_does_goes_with_any_options():
    text = f"""{HEAD}
parser = argparse.ArgumentParser()
parser.add_argument("--size", choices=["small", "large"], required=True)
width = {{"small": 1, "large": 9}}[parser.parse_args().size]
is_first = torch.distributed.get_rank() == 0
for x in elsewhere.data():
    optimizer.zero_grad()
    loss = net(x).sum()
    loss.backward()
    optimizer.step()
    if is_first:
        elsewhere.last = loss.numpy()
"""
    assert [each.code for each in lint_text(text)] == ["AG301"]


def test_an_evaluation_that_raises_hides_the_switch_back():
    text = f"""{HEAD}
def evaluate():
    with torch.no_grad():
        net(torch.randn(2, 3))
    LAST
for step in range(1000):
    optimizer.zero_grad()
    net(torch.randn(2, 3)).sum().backward()
    optimizer.step()
    if (step + 1) % 500 == 0:
        net.eval()
        evaluate()
        AFTER
"""
    assert lint_text(text.replace("LAST", "raise OSError").replace("AFTER", "net.train()")) == []
    assert [each.code for each in lint_text(text)] == ["AG503"]


def test_a_replay_with_every_term_off_refutes_nothing():
    text = f"""{HEAD}
for x in elsewhere.data():
    loss = torch.zeros(())
    if elsewhere.weight > 0:
        loss = loss + net(x).sum()
    loss.backward()
    optimizer.step()
"""
    assert [each.code for each in lint_text(text)] == ["AG401"]


def test_the_other_arm_of_a_conditional_expression_is_no_repair():
    text = f"""{HEAD}
def fit(network, settings, writer):
    for x in elsewhere.data():
        loss = network(x).sum()
        loss.backward()
        writer.add(loss.numpy()) if settings.rank == 0 else None
"""
    assert [each.code for each in lint_text(text)] == ["AG301"]


@pytest.mark.parametrize(
    ("first", "second", "codes"),
    [
        ("n > 0", "n == 0", []),
        ("n == 0", "n > 0", []),
        ("n == 3", "n < 2.5", []),
        ("n >= 2", "n in (0, 1)", []),
        ("n", "n == 0", []),
        ("n > 0", "n == 1", ["AG301"]),
        ("n == 0", "n >= 0", ["AG301"]),
        ("n > 0", "n in (0, 1)", ["AG301"]),
    ],
)
def test_two_tests_of_one_number_agree(first, second, codes):
    text = f"""{HEAD}
n = int(elsewhere.count())
if {first}:
    if {second}:
        net(torch.ones(3)).numpy()
"""
    assert any(eval(f"{first} and {second}", {"n": n}) for n in range(-4, 5)) == bool(codes)
    assert [each.code for each in lint_text(text)] == codes


CLEARED_BY_HAND = """
for x in elsewhere.data():
    for group in optimizer.param_groups:
        for weight in group["params"]:
            weight.grad = None
    model(x).sum().backward()
    optimizer.step()
"""
MISSED_PARAMETERS = {
    "a constructor is given too much": """
class Model(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.head = nn.Linear(size, 1)
    def forward(self, x):
        return self.head(x)
model = Model(3, 1)
optimizer = torch.optim.SGD(model.parameters())
""",
    "each group is empty": """
model = elsewhere.build()
optimizer = torch.optim.SGD([{"params": []}, {"params": []}])
""",
}


@pytest.mark.parametrize("setup", MISSED_PARAMETERS.values(), ids=MISSED_PARAMETERS)
def test_a_loop_over_the_groups_clears_parameters_that_were_missed(setup):
    text = HEAD + setup + CLEARED_BY_HAND
    assert lint_text(text) == []
    assert [each.code for each in lint_text(text.replace("weight.grad =", "last ="))] == ["AG401"]


def test_a_step_for_a_batch_without_labels_is_not_the_one_that_was_meant():
    text = f"""{HEAD}
def measure():
    net(elsewhere.everything).sum().backward()
    optimizer.zero_grad()
for x, labels in elsewhere.data():
    measure()
    if labels.sum() == 0:
        optimizer.step()
        continue
    net(x).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
    assert lint_text(text) == []


def test_a_loss_is_not_cut_off_if_another_guess_at_each_item_gives_it_a_graph():
    text = f"""{HEAD}
def update(agent, batches):
    for states in batches:
        scores, values = torch.zeros(8), torch.zeros(8)
        for index in range(len(states)):
            score = agent.policy.log_prob(states[index])
            if score.item() < -80:
                scores[index] = score.detach()
            else:
                scores[index] = score
            values[index] = agent.value_net(states[index])
        agent.optimizer.zero_grad()
        (values.detach() * scores).mean().backward()
        agent.optimizer.step()
        values.square().mean().backward()
"""
    assert lint_text(text, {"AG302"}) == []


@pytest.mark.parametrize(("test", "codes"), [("is_sound", []), ("x.sum() > 0", ["AG407"])])
def test_an_update_may_be_skipped_together_with_its_unscaling(test, codes):
    text = f"""{HEAD}
scaler = torch.amp.GradScaler()
for x in elsewhere.data():
    optimizer.zero_grad()
    scaler.scale(net(x).sum()).backward()
    is_sound = elsewhere.judge(x)
    if is_sound:
        scaler.unscale_(optimizer)
    if {test}:
        scaler.step(optimizer)
        scaler.update()
"""
    assert [each.code for each in lint_text(text, {"AG407"})] == codes


@pytest.mark.parametrize("test", ["loss.grad_fn is None", "loss.is_leaf", "not loss.requires_grad"])
def test_an_arm_for_a_tensor_without_a_graph_is_not_taken_by_a_loss(test):
    text = f"""{HEAD}
def fit(network):
    for x in elsewhere.data():
        loss = network(x).sum()
        loss.backward()
        print(loss.numpy() if {test} else loss.detach().numpy())
"""
    assert lint_text(text) == []


def test_a_second_look_does_not_overrule_the_real_arguments():
    text = """\
import argparse, torch
parser = argparse.ArgumentParser()
parser.add_argument("--turns", type=int, default={turns})
def main(args):
    net = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for x in torch.rand(100, 2):
        total = 0
        for _ in range(args.turns):
            optimizer.zero_grad()
            loss = net(x).sum()
            loss.backward()
            optimizer.step()
            total += loss
        if 1 > 2:
            net(x).sum().backward()
main(parser.parse_args())
"""
    assert lint_text(text.format(turns=1)) == []
    assert [each.code for each in lint_text(text.format(turns=100))] == ["AG104"]


def test_a_guess_beside_the_cause_is_tried_before_the_many_of_the_training_function():
    others = "".join(f"    if elsewhere.flag{n}:\n        count = {n}\n" for n in range(30))
    text = f"""{HEAD}
head = nn.Linear(3, 3)
def features(x):
    mode = torch.no_grad if "net" in elsewhere.frozen else torch.enable_grad
    with mode():
        return net(x)
def fit():
{others}
    both = torch.optim.SGD([*net.parameters(), *head.parameters()], lr=0.1)
    for x in torch.rand(9, 3):
        both.zero_grad()
        (head(x).sum() + features(x).sum()).backward()
        both.step()
fit()
"""
    assert lint_text(text) == []


FAMILIES = """
parser = argparse.ArgumentParser()
parser.add_argument("--model", default="resnet18")
name = parser.parse_args().model
y = net(torch.ones(3))
if {first}:
    y = y.relu()
if {second}:
    y = nn.ReLU(inplace=True)(y)
y.sum().backward()
"""


@pytest.mark.parametrize(
    ("first", "second", "codes"),
    [
        ("name.startswith('resnet')", "name.startswith('dense')", []),
        ("name.startswith('resnet')", "name.startswith('res')", ["AG201"]),
        ("name in SQUASHED", "name not in SQUASHED", []),
        ("name in SQUASHED", "name in SQUASHED", ["AG201"]),
    ],
)
def test_two_tests_of_one_name_get_answers_that_go_together(first, second, codes, tmp_path):
    (tmp_path / "families.py").write_text("SQUASHED = ['resnet18', 'vgg']\n")
    text = f"{HEAD}from families import SQUASHED\n{FAMILIES.format(first=first, second=second)}"
    (tmp_path / "train.py").write_text(text)
    assert [each.code for each in lint_file(tmp_path / "train.py")] == codes


def test_a_limit_on_the_steps_refutes_nothing():
    text = """
class Trainer:
    def fit(self, model, epochs, batches):
        total, steps = 0.0, 0
        for _ in epochs:
            for i, x in enumerate(batches):
                loss = model(x)[0]
                loss.backward()
                total += loss
                if (i + 1) % self.args.window == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                    steps += 1
                if self.args.max_steps < steps:
                    batches.close()
                    break
            if self.args.max_steps < steps or self.args.stop:
                break
        return total / steps
"""
    assert [each.code for each in lint_text(HEAD + text)] == ["AG104"]


def test_a_return_at_a_limit_refutes_nothing():
    text = """
def fit(batches):
    done, total = 0, 0
    for x in batches:
        optimizer.zero_grad()
        loss = net(x).sum()
        loss.backward()
        optimizer.step()
        total += loss
        done += 1
        if done >= 1000:
            return done
"""
    assert [each.code for each in lint_text(HEAD + text)] == ["AG104"]


def test_a_script_is_followed_past_many_checks_of_its_options():
    names = [f"path{n}" for n in range(7)]
    options = "".join(f"parser.add_argument('--{name}')\n" for name in names)
    checks = "".join(f"if args.{name} is None:\n    raise ValueError\n" for name in names)
    text = f"""{HEAD}parser = argparse.ArgumentParser()
{options}args = parser.parse_args()
{checks}net(torch.ones(3)).numpy()
"""
    (finding,) = lint_text(text)
    assert finding.code == "AG301"
    assert "path" not in finding.message


PHASES = """\
import torch
maker, critic = torch.nn.Linear(3, 3), torch.nn.Linear(3, 1)
for x in torch.rand(8, 3):
    if x.sum() > 100:
        maker(x).sum().backward()
    else:
        fake = maker(x).tanh()
        critic(fake<|.detach()>).backward()
        critic(fake).backward()
"""


@pytest.mark.parametrize("buggy", [True, False])
def test_a_bug_within_one_arm_stands_though_the_other_arm_trains_too(buggy):
    text = version_of(PHASES, buggy)
    assert ("a second time" in run_text(text).error) is buggy
    assert [each.code for each in lint_text(text)] == ["AG102"] * buggy


def test_a_replay_that_calls_none_refutes_nothing():
    text = f"""{HEAD}
def criterion_for(name):
    if name is not None:
        return nn.MSELoss()
    return None
critic = nn.Linear(3, 3)
criterion = criterion_for(elsewhere.name)
for x in elsewhere.data():
    fake = net(x)
    criterion(critic(fake), x).backward()
    criterion(critic(fake), x).backward()
"""
    assert [each.code for each in lint_text(text, {"AG102"})] == ["AG102"]


TASKS = """\
import torch
net = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.ones(8, 3):
    if x.sum() > 100:
        optimizer.zero_grad()
        net(x).abs().backward()
        optimizer.step()
    else:
        <pass|optimizer.zero_grad()>
        net(x).backward()
        optimizer.step()
print(net.bias.grad.item())
"""


@pytest.mark.parametrize("buggy", [True, False])
def test_an_arm_with_an_update_of_its_own_does_not_clear_for_the_other(buggy):
    text = version_of(TASKS, buggy)
    assert run_text(text).last_line == ("8.0" if buggy else "1.0")
    assert [each.code for each in lint_text(text)] == ["AG401"] * buggy


def test_only_the_last_of_several_updates_may_free_the_graph():
    text = """\
import torch
x, heads = torch.ones(3, requires_grad=True), torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(heads.parameters(), lr=0.1)
shared = x.exp()
for is_last in torch.arange(8) == 7:
    optimizer.zero_grad()
    if is_last:
        heads(shared).backward()
        optimizer.step()
    else:
        heads(shared).backward(retain_graph=True)
        optimizer.step()
"""
    assert not run_text(text).error
    assert lint_text(text, {"AG101", "AG102"}) == []
