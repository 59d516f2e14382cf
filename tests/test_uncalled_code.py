"""Bugs that raise nothing, in code that no program in sight calls. torch shows each to a caller.

In each program, `<bug|repair>` stands for the two versions.
"""

import textwrap

import pytest

from tests.judge import run_text
from tests.linting import lint_text, version_of

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
CALLER = """
torch.manual_seed(0)
net, batches = nn.Linear(3, 3), torch.randn(8, 4, 3)
sgd = torch.optim.SGD(net.parameters(), lr=0.1)
def depth(node):
    return 0 if node is None else 1 + max((depth(e) for e, _ in node.next_functions), default=0)
"""

# The rule, the code, and a caller that prints whether it sees the bug.
BUGS = {
    "a method adds heads to a plain list": (
        "AG304",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body, self.heads = nn.Linear(3, 3), <[]|nn.ModuleList()>
            def add_head(self, classes):
                self.heads.append(nn.Linear(3, classes))
            def forward(self, x):
                return [head(self.body(x)) for head in self.heads]
        """,
        "m = Net(); m.add_head(2)\nprint(len([*m.parameters()]) == 2)",
    ),
    "a method builds a plain list of layers later": (
        "AG304",
        """
        class Net(nn.Module):
            def build(self, depth):
                self.layers = <|nn.ModuleList>([nn.Linear(3, 3) for _ in range(depth)])
            def forward(self, x):
                return sum(layer(x) for layer in self.layers)
        """,
        "m = Net(); m.build(2)\nprint(not [*m.parameters()])",
    ),
    "a code is drawn by torch.normal": (
        "AG302",
        """
        class Coder(nn.Module):
            def __init__(self):
                super().__init__()
                self.encoder, self.decoder = nn.Linear(3, 3), nn.Linear(3, 3)
            def forward(self, x):
                mean = self.encoder(x)
                return self.decoder(<torch.normal(mean, 1.0)|mean + torch.randn_like(mean)>)
        """,
        "m = Coder(); m(batches[0]).sum().backward()\nprint(not m.encoder.weight.grad.any())",
    ),
    "a criterion casts its prediction by copying it": (
        "AG302",
        """
        class PixelLoss(nn.Module):
            def forward(self, image, target):
                image = <torch.tensor(image, dtype=torch.float32)|image.float()>
                return F.l1_loss(image, target)
        """,
        "print(not PixelLoss()(net(batches[0]), batches[1]).requires_grad)",
    ),
    "a step that loops only to accumulate never clears one of its optimizers": (
        "AG401",
        """
        class Trainer:
            def __init__(self):
                self.body, self.head = nn.Linear(3, 3), nn.Linear(3, 1)
                self.first = torch.optim.SGD(self.body.parameters(), lr=0.1)
                self.second = torch.optim.SGD(self.head.parameters(), lr=0.1)
            def train(self, parts):
                self.first.zero_grad()
                <pass|self.second.zero_grad()>
                for x in parts:
                    self.head(self.body(x)).sum().backward()
                self.first.step()
                self.second.step()
        """,
        "t = Trainer(); t.train(batches); t.train(batches)\nprint(t.head.bias.grad.item() > 32)",
    ),
    "a step of every k-th call is timed by a counter that another method sets too": (
        "AG401",
        """
        class Agent:
            def __init__(self, period=2):
                self.critic, self.actor = nn.Linear(3, 1), nn.Linear(3, 1)
                self.first = torch.optim.SGD(self.critic.parameters(), lr=0.1)
                self.second = torch.optim.SGD(self.actor.parameters(), lr=0.1)
                self.updates, self.period = 0, period
            def resume(self, updates):
                self.updates = updates
            def train(self, x):
                self.updates += 1
                self.first.zero_grad()
                self.critic(x).mean().backward()
                self.first.step()
                if self.updates % self.period == 0:
                    <pass|self.second.zero_grad()>
                    self.actor(x).mean().backward()
                    self.second.step()
        """,
        "a = Agent()\nfor x in batches: a.train(x)\nprint(a.actor.bias.grad.item() > 2)",
    ),
    "a step adds its loss to a total that another method resets": (
        "AG104",
        """
        class Agent:
            def __init__(self):
                self.critic, self.total = nn.Linear(3, 1), 0
                self.optimizer = torch.optim.SGD(self.critic.parameters(), lr=0.1)
            def begin_epoch(self):
                self.total = 0
            def train(self, x):
                loss = self.critic(x).mean()
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
                self.total += <loss|loss.detach()>
        """,
        "a = Agent()\nfor x in batches: a.train(x)\nprint(depth(a.total.grad_fn) > 8)",
    ),
    "a dict that is empty by default turns on a second optimizer": (
        "AG401",
        """
        def fit(batches, tasks={}):
            body, head, second = nn.Linear(3, 3), nn.Linear(3, 1), None
            first, column = torch.optim.SGD(body.parameters(), lr=0.1), None
            if tasks:
                column = batches.shape.index(tasks["width"])
            if column is not None:
                second = torch.optim.SGD(head.parameters(), lr=0.1)
            for x in batches:
                first.zero_grad()
                body(x).sum().backward()
                first.step()
                if tasks:
                    <pass|second.zero_grad()>
                    head(x).sum().backward()
                    second.step()
            return head
        """,
        "print(fit(batches, {'width': 3}).bias.grad.item() > 4)",
    ),
    "a step calls a network that another method loads": (
        "AG401",
        """
        class Agent:
            def __init__(self):
                self.actor = nn.Linear(3, 1)
                self.optimizer = torch.optim.SGD(self.actor.parameters(), lr=0.1)
            def load(self, saved):
                self.encoder = saved
            def update(self, x):
                <pass|self.optimizer.zero_grad()>
                self.actor(self.encoder(x)).sum().backward()
                self.optimizer.step()
        """,
        "a = Agent(); a.load(net); [a.update(x) for x in batches]\n"
        "print(a.actor.bias.grad.item() > 4)",
    ),
    "a module that fits itself keeps layers in a list": (
        "AG304",
        """
        class Regressor(nn.Module):
            def __init__(self):
                super().__init__()
                self.hidden = <list|nn.ModuleList>([nn.Linear(3, 3), nn.Linear(3, 3)])
                self.head = nn.Linear(3, 1)
            def forward(self, x):
                return self.head(self.hidden[1](self.hidden[0](x)))
            def fit(self, batches):
                optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
                for x in batches:
                    optimizer.zero_grad()
                    self(x).square().mean().backward()
                    optimizer.step()
        """,
        "m = Regressor(); w = m.hidden[0].weight; old = w.clone(); m.fit(batches)\n"
        "print(w.equal(old))",
    ),
    "a helper that only a flag calls keeps layers in a list": (
        "AG304",
        """
        class Encoder(nn.Module):
            def __init__(self, bridged=False):
                super().__init__()
                if bridged:
                    self.add_bridge()
            def add_bridge(self):
                self.bridge = <list|nn.ModuleList>([nn.Linear(3, 3) for _ in range(2)])
        """,
        "print(not list(Encoder(bridged=True).parameters()))",
    ),
    "a weight is a random Variable": (
        "AG304",
        """
        class Project(nn.Module):
            def __init__(self):
                super().__init__()
                self.w = <torch.autograd.Variable|nn.Parameter>(torch.randn(3), requires_grad=True)
            def forward(self, x):
                return x @ self.w
        """,
        "print(not list(Project().parameters()))",
    ),
    "a helper moves the parameter that it returns": (
        "AG303",
        """
        class Project(nn.Module):
            def __init__(self, device):
                super().__init__()
                self.w = self.table(device)
            def table(self, device):
                values = torch.randn(3)
                return nn.Parameter(values<).to(device|.to(device)>)
        """,
        "print(not list(Project('meta').parameters()))",
    ),
    "each forward pass wraps what it computes in a parameter": (
        "AG302",
        """
        class Weighted(nn.Module):
            def __init__(self):
                super().__init__()
                self.logits = nn.Parameter(torch.zeros(3))
            def forward(self, x):
                self.shares = <nn.Parameter|>(self.logits.softmax(0))
                return x * self.shares
        """,
        "m = Weighted(); m(net(batches)).sum().backward(); print(m.logits.grad is None)",
    ),
    "a criterion gathers its terms with torch.tensor": (
        "AG302",
        """
        class Rows(nn.Module):
            def forward(self, predictions, targets):
                terms = [F.mse_loss(p, t) for p, t in zip(predictions, targets)]
                return <torch.tensor|torch.stack>(terms).mean()
        """,
        "print(not Rows()(net(batches), batches).requires_grad)",
    ),
    "a perceptual loss takes the features of both images under no_grad": (
        "AG302",
        """
        class Perceptual(nn.Module):
            def __init__(self):
                super().__init__()
                self.features = nn.Linear(3, 3).requires_grad_(False)
            def forward(self, image, target):
                with torch.no_grad():
                    wanted = self.features(target)
                <with torch.no_grad():|if True:>
                    found = self.features(image)
                return F.l1_loss(found, wanted)
        class Total(nn.Module):
            def __init__(self):
                super().__init__()
                self.perceptual = Perceptual()
            def forward(self, image, target):
                total = F.l1_loss(image, target)
                total += self.perceptual(image, target)
                return total
        """,
        "print(not Perceptual()(net(batches), batches).requires_grad)",
    ),
    "a buffer is written over with what has a graph": (
        "AG104",
        """
        class Spectral(nn.Linear):
            def __init__(self):
                super().__init__(3, 3)
                self.register_buffer("size", torch.ones(1))
            def forward(self, x):
                size = self.weight.norm()
                self.size[:] = size<|.detach()>
                return F.linear(x, self.weight / size)
        """,
        "m = Spectral(); [m(x) for x in batches]; print(depth(m.size.grad_fn) > 8)",
    ),
    "a buffer keeps the greatest value so far": (
        "AG104",
        """
        class Observer(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("peak", torch.zeros(1))
            def forward(self, x):
                self.peak = torch.max(self.peak, x.max()<|.detach()>)
                return x
        """,
        "m = Observer(); [m(net(x)) for x in batches]; print(depth(m.peak.grad_fn) > 8)",
    ),
    "a history of losses that steps have outdated is returned": (
        "AG104",
        """
        def fit(x, epochs):
            model, history = nn.Linear(3, 3), []
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for _ in range(epochs):
                optimizer.zero_grad()
                F.mse_loss(model(x), x).backward()
                optimizer.step()
                history.append(F.mse_loss(model(model(x)), x)<|.detach()>)
            return history
        """,
        "print(all(each.requires_grad for each in fit(batches, 8)))",
    ),
    "one of the terms that an opaque model returns is summed up": (
        "AG104",
        """
        def train(model, optimizer, batches):
            total = 0
            for x in batches:
                fit, penalty = model(x)
                optimizer.zero_grad()
                (fit + penalty).backward()
                optimizer.step()
                total += penalty<|.detach()>
            return total
        """,
        "model = lambda x: (net(x).sum(), net.bias.norm())\n"
        "print(depth(train(model, sgd, batches).grad_fn) > 8)",
    ),
    "a trainer clears only one of its two optimizers": (
        "AG401",
        """
        class Trainer:
            def __init__(self, first, second, first_optimizer, second_optimizer):
                self.first, self.second = first, second
                self.first_optimizer = first_optimizer
                self.second_optimizer = second_optimizer
            def train_first(self, x):
                self.first_optimizer.zero_grad()
                self.first(x).sum().backward()
                self.first_optimizer.step()
            def train_second(self, x):
                <pass|self.second_optimizer.zero_grad()>
                self.second(x).sum().backward()
                self.second_optimizer.step()
        """,
        "t = Trainer(None, net, None, sgd); [t.train_second(x) for x in batches]\n"
        "print(net.bias.grad[0].item() > 4)",
    ),
    "a step clears only one of the optimizers that it is given": (
        "AG401",
        """
        def update(first, second, first_optimizer, second_optimizer, x):
            first_optimizer.zero_grad()
            <pass|second_optimizer.zero_grad()>
            second(first(x)).sum().backward()
            first_optimizer.step()
            second_optimizer.step()
        """,
        "other = nn.Linear(3, 3); of_other = torch.optim.SGD(other.parameters(), lr=0.1)\n"
        "[update(other, net, of_other, sgd, x) for x in batches]\n"
        "print(net.bias.grad[0].item() > 4)",
    ),
    "a trainer names the class of its network, whose last of many losses is a critic's": (
        "AG404",
        """
        class Pair(nn.Module):
            def __init__(self):
                super().__init__()
                self.maker, self.critic, self.aside = (nn.Linear(3, 3) for _ in range(3))
            def forward(self, x, of_critic=False):
                fake = self.maker(x)
                if not of_critic:
                    return -self.critic(fake).mean()
                others = [self.aside(x).mean() for _ in (1, 2, 3, 4, 5, 6, 7)]
                return [*others, self.critic(fake.detach()).mean() - self.critic(x).mean()]
        class Trainer:
            def __init__(self, pair: Pair):
                self.pair = pair
                self.of_maker = torch.optim.SGD(pair.maker.parameters(), lr=0.1)
                self.of_critic = torch.optim.SGD(pair.critic.parameters(), lr=0.1)
                self.of_aside = torch.optim.SGD(pair.aside.parameters(), lr=0.1)
            def update(self, x):
                self.pair(x).backward()
                self.of_maker.step()
                self.of_maker.zero_grad()
                <pass|self.of_critic.zero_grad()>
                for loss in self.pair(x, of_critic=True):
                    loss.backward()
                for optimizer in (self.of_critic, self.of_aside):
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        "p = Pair(); old = p.critic.bias.clone(); Trainer(p).update(batches)\n"
        "print(not p.critic.bias.allclose(old))",
    ),
    "a running average starts as None": (
        "AG104",
        """
        def train(model, criterion, optimizer, batches):
            smooth = None
            for x in batches:
                loss = criterion(model(x), x)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                value = loss<|.detach()>
                smooth = value if smooth is None else 0.9 * smooth + 0.1 * value
            return smooth
        """,
        "print(depth(train(net, nn.MSELoss(), sgd, batches).grad_fn) > 8)",
    ),
    "an optimizer that is an argument is cleared in each micro-batch": (
        "AG402",
        """
        def train(model, optimizer, batches, window):
            for step, x in enumerate(batches):
                <optimizer.zero_grad()|pass>
                model(x).sum().backward()
                if (step + 1) % window == 0:
                    optimizer.step()
                    <pass|optimizer.zero_grad()>
        """,
        "old = net.bias.clone(); train(net, sgd, batches, 2)\n"
        "print((old - net.bias)[0].item() < 0.1 * 8 * 4 - 1)",
    ),
    "a critic that is an argument keeps the generator's gradients": (
        "AG404",
        """
        def train(critic, batches):
            generator = nn.Linear(3, 3)
            of_generator = torch.optim.SGD(generator.parameters(), lr=0.1)
            of_critic = torch.optim.SGD(critic.parameters(), lr=0.1)
            for x in batches:
                fake = generator(x)
                (-critic(fake).mean()).backward()
                of_generator.step()
                of_generator.zero_grad()
                <pass|of_critic.zero_grad()>
                (critic(fake.detach()).mean() - critic(x).mean()).backward()
                of_critic.step()
                of_critic.zero_grad()
        """,
        "old = net.bias.clone(); train(net, batches); print(not net.bias.allclose(old))",
    ),
}


def program(name, buggy):
    return HEAD + textwrap.dedent(version_of(BUGS[name][1], buggy))


@pytest.mark.parametrize("name", BUGS)
def test_the_bug_is_found_and_its_repair_is_clean(name):
    assert [each.code for each in lint_text(program(name, buggy=True))] == [BUGS[name][0]]
    assert lint_text(program(name, buggy=False)) == []


@pytest.mark.parametrize("buggy", [True, False])
@pytest.mark.parametrize("name", BUGS)
def test_torch_shows_the_bug_and_not_after_its_repair(name, buggy):
    run = run_text(program(name, buggy) + CALLER + BUGS[name][2])
    assert (run.error, run.last_line) == ("", str(buggy))


@pytest.mark.parametrize(
    "body",
    [
        "with torch.no_grad():\n            return F.mse_loss(image * 2, target * 2)",
        "return F.mse_loss(image.detach(), target.detach()).log10()",
    ],
)
def test_a_metric_may_return_no_graph(body):
    metric = f"class Metric(nn.Module):\n    def forward(self, image, target):\n        {body}\n"
    assert lint_text(HEAD + metric) == []


@pytest.mark.parametrize(("line", "codes"), [("total = 0", []), ("print(total)", ["AG104"])])
def test_another_function_may_reset_a_global_that_a_layer_adds_to(line, codes):
    text = f"""
total = 0
class Layer(nn.Linear):
    def forward(self, x):
        global total
        out = super().forward(x)
        if isinstance(total, int):
            total = out.mean()
        else:
            total = 0.9 * total + 0.1 * out.mean()
        self.last = out.detach()
        return out
def begin():
    global total
    {line}
"""
    assert [each.code for each in lint_text(HEAD + text)] == codes


@pytest.mark.parametrize(("name", "codes"), [("forward_flops", []), ("forward_fast", ["AG201"])])
def test_a_pass_that_counts_flops_is_not_trained(name, codes):
    text = f"""
class Block(nn.LayerNorm):
    def {name}(self, x):
        x[:, :2] = x[:, :2] + F.layer_norm(x, (3,), self.weight)[:, :2]
        return x
"""
    assert [each.code for each in lint_text(HEAD + text)] == codes


@pytest.mark.parametrize(("given", "codes"), [("batch.cuda()", []), ("batch", ["AG201"])])
def test_a_network_saves_the_copy_that_went_to_the_gpu(given, codes):
    text = f"""
net = nn.Linear(3, 3)
for batch in torch.utils.data.DataLoader(torch.load("rows.pt")):
    loss = net({given}).sum()
    batch[0] *= 2
    loss.backward()
"""
    assert [each.code for each in lint_text(HEAD + text)] == codes


@pytest.mark.parametrize(("first", "codes"), [("pass", []), ("optimizer.zero_grad()", ["AG403"])])
def test_a_line_search_steps_on_the_gradients_of_its_caller(first, codes):
    text = f"""
def search(model, optimizer, x, limit):
    for _ in range(10):
        {first}
        if model(x).sum().item() < limit:
            print("found")
        optimizer.step()
"""
    assert [each.code for each in lint_text(HEAD + text)] == codes


@pytest.mark.parametrize(("method", "codes"), [("predict", []), ("forward", ["AG304"])])
def test_a_module_with_no_forward_only_manages_the_networks_that_it_is_given(method, codes):
    text = f"""
class Pipeline(nn.Module):
    def __init__(self, models: list[nn.Module]):
        super().__init__()
        self.models = models
    def {method}(self, x):
        return [model(x) for model in self.models]
"""
    assert [each.code for each in lint_text(HEAD + text)] == codes


def test_each_call_may_get_another_tensor_to_add_to():
    text = """
class Block(nn.Linear):
    def __init__(self):
        super().__init__(3, 3)
        self.register_buffer("mean", torch.zeros(3))
    def forward(self, x, image):
        self.mean.copy_(x.detach().mean(0))
        return image.add_(super().forward(x))
"""
    caller = "block = Block()\nfor x in batches:\n    block(x, x * 2).sum().backward()\n"
    assert run_text(HEAD + text + CALLER + caller).error == ""
    assert lint_text(HEAD + text) == []
