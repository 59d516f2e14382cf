"""Small programs with a bug, each with the lines that its repair must hold.

`<<` marks a line of the buggy program only, and `>>` one of the repaired program only. A program
without a `>>` or `<<` line must get words, and no edit.
"""

PRELUDE = """\
import math
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
net, head, cell, lstm = nn.Linear(4, 4), nn.Linear(4, 1), nn.GRUCell(4, 4), nn.LSTMCell(4, 4)
opt = torch.optim.SGD(nn.ModuleList([net, head, cell, lstm]).parameters(), lr=0.1)
data = torch.rand(6, 2, 4)
x = data[0].clone()
"""

VARIANTS = {}


def _add(text):
    for block in text.strip("\n").split("\n\n"):
        title, _, program = block.partition("\n")
        VARIANTS[title.removeprefix("# ")] = program + "\n"


def sides(program):
    """The program before and after its repair."""

    def side(kept, dropped):
        lines = (each for each in program.splitlines(True) if not each.startswith(dropped))
        return PRELUDE + "".join(each.removeprefix(kept) for each in lines)

    return side("<<", ">>"), side(">>", "<<")


_add("""
# AG101 state that starts as None
h = None
for x in data:
    h = cell(x, h)
    opt.zero_grad()
    head(h).mean().backward()
    opt.step()
>>    h = h.detach()

# AG101 state that starts as 0 and is not always set
mean = 0
for i, x in enumerate(data):
    y = net(x)
    if i > 0:
        mean = 0.9 * mean + y
    opt.zero_grad()
    (y - mean).pow(2).mean().backward()
    opt.step()
>>    mean = mean.detach() if torch.is_tensor(mean) else mean

# AG101 state that exists on one branch only
recurrent = np.random.default_rng(0).random() < 2
if recurrent:
    h = torch.zeros(2, 4)
for x in data:
    if recurrent:
<<        h = net(x + h).tanh()
>>        h = net(x + h.detach()).tanh()
        x = h
    opt.zero_grad()
    head(x).mean().backward()
    opt.step()

# AG101 both states of an LSTM
h, c = torch.zeros(2, 4), torch.zeros(2, 4)
for x in data:
    h, c = lstm(x, (h, c))
    opt.zero_grad()
    head(h).mean().backward()
    opt.step()
>>    h = h.detach()
>>    c = c.detach()

# AG101 states in two statements
h, c = torch.zeros(2, 4), torch.zeros(2, 4)
for x in data:
    new = lstm(x, (h, c))
    head(new[0]).mean().backward()
    opt.step()
    opt.zero_grad()
<<    h = new[0]
<<    c = new[1]
>>    h = new[0].detach()
>>    c = new[1].detach()

# AG101 a list of tuples
states = [(torch.zeros(2, 4), torch.zeros(2, 4)) for _ in range(2)]
for x in data:
    for depth in range(2):
        states[depth] = lstm(x, states[depth])
        x = states[depth][0]
    opt.zero_grad()
    head(x).mean().backward()
    opt.step()
>>    states = [tuple(piece.detach() for piece in part) for part in states]

# AG101 a dict
store = {"h": torch.zeros(2, 4)}
for x in data:
    store["h"] = cell(x, store["h"])
    opt.zero_grad()
    head(store["h"]).mean().backward()
    opt.step()
>>    store["h"] = store["h"].detach()

# AG101 one cut for a window of steps
h, loss = torch.zeros(2, 4), 0
for i, x in enumerate(data):
    h = cell(x, h)
    loss = loss + head(h).mean()
    if i % 2 == 1:
        opt.zero_grad()
        loss.backward()
        opt.step()
>>        h = h.detach()
        loss = 0

# AG101 an inner loop over time
h = torch.zeros(2, 4)
for epoch in range(3):
    for x in data:
        h = cell(x, h)
<<    opt.zero_grad(); head(h).mean().backward(); opt.step()  # learn
>>    opt.zero_grad(); head(h).mean().backward(); opt.step(); h = h.detach()  # learn

# AG101 a backward in a helper
def learn(loss):
    opt.zero_grad()
    loss.backward()
    opt.step()
h = None
for x in data:
    h = cell(x, h)
    learn(head(h).mean())
>>    h = h.detach()

# AG101 a second loss in the same pass
h = torch.zeros(2, 4)
for x in data:
    h = cell(x, h)
    opt.zero_grad()
    head(h).mean().backward(retain_graph=True)
    extra = h.pow(2).mean()
    extra.backward()
    opt.step()
>>    h = h.detach()

# AG101 a flag that only hid it
h = torch.zeros(2, 4)
for x in data:
    h = cell(x, h)
    opt.zero_grad()
<<    head(h).mean().backward(retain_graph=True)
>>    head(h).mean().backward()
    opt.step()
>>    h = h.detach()

# AG101 a total that is never reset
total = 0
for x in data:
    total = total + head(x).pow(2).mean()
    opt.zero_grad()
    total.backward()
    opt.step()
>>    total = 0

# AG101 an encoder that would stop training
h = net(x)
for x in data:
    h = cell(x, h)
    opt.zero_grad()
    head(h).mean().backward()
    opt.step()

# AG101 log-probabilities and rewards
log_probs, rewards, history = [], [], []
for episode in range(3):
    for x in data:
        log_probs.append(net(x).log_softmax(1)[0, 0])
        rewards.append(1.0)
    history.append(episode)
    opt.zero_grad()
    (torch.stack(log_probs) * torch.tensor(rewards)).sum().backward()
    opt.step()
>>    log_probs.clear()
>>    rewards.clear()

# AG103 among other arguments
for x in data:
    opt.zero_grad()
<<    net(x).backward(torch.ones(2, 4), retain_graph=True)
>>    net(x).backward(torch.ones(2, 4))
    opt.step()

# AG104 a weighted sum and a history
total, history = 0, []
for x in data:
    loss = head(x).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
<<    total += loss * len(x)
<<    history.append({"loss": loss, "size": 2})
>>    total += loss.detach() * len(x)
>>    history.append({"loss": loss.detach(), "size": 2})

# AG105 an evaluation loop
net.eval()
<<for x in data:
<<    print(net(x).mean().item())
>>with torch.no_grad():
>>    for x in data:
>>        print(net(x).mean().item())

# AG201 parentheses
y = net(x).sigmoid()
<<y *= x + 1  # scale
>>y = y * (x + 1)  # scale
y.sum().backward()

# AG201 an operand of another dtype
y = net(x).sigmoid()
>>y = y.clone()
y += x.double()
head(y).sum().backward()

# AG201 a difference that is subtracted
y = net(x).exp()
<<if len(x): y -= x - 1
>>if len(x): y = y - (x - 1)
y.sum().backward()

# AG201 an alias that sees the write
<<y = net(x).sigmoid()
>>y = net(x).sigmoid().clone()
alias = y
y += 1
(alias * y).sum().backward()

# AG201 a list that sees the write
<<y = net(x).tanh()
>>y = net(x).tanh().clone()
kept = [y]
y *= 2
torch.stack(kept).sum().backward()

# AG201 a caller that relies on the write
def shift(values):
    values += 1
<<y = net(x).exp()
>>y = net(x).exp().clone()
shift(y)
y.pow(2).sum().backward()

# AG201 a write through a view
<<y = net(x).softmax(1)
>>y = net(x).softmax(1).clone()
row = y[0]
row *= 2
y.pow(2).sum().backward()

# AG201 four slices in a row
y = net(x).sigmoid()
>>y = y.clone()
y[0, 0] = 0
y[0, 1] = 0
y[1, 0] = 0
y[1, 1] = 0
y.sum().backward()

# AG201 a slice computed from another
y = net(x)
<<y[1] = y[0].sin()
>>y[1] = y[0].clone().sin()
y.sum().backward()

# AG201 two writes that hide each other
y = net(x).relu()
<<y += 1; y.mul_(2).add_(x)
>>y = y + 1; y.mul_(2).add_(x)
y.sum().backward()

# AG201 a chain of methods
y = net(x).relu()
<<y.mul_(2).add_(x)
>>y = y.mul(2).add(x)
y.sum().backward()

# AG201 a flag whose result is dropped
<<y = net(x).sigmoid()
>>y = net(x).sigmoid().clone()
F.dropout(y, 0.5, inplace=True)
y.sum().backward()

# AG201 a flag by position
<<body = nn.Sequential(net, nn.Sigmoid(), nn.LeakyReLU(0.2, True))
>>body = nn.Sequential(net, nn.Sigmoid(), nn.LeakyReLU(0.2))
body(x).sum().backward()

# AG201 a global that a function changes
def spoil():
    x[0] = 0
<<loss = net(x).sum()
>>loss = net(x.clone()).sum()
spoil()
loss.backward()
net(x).pow(2).sum().backward()

# AG203 a one-line suite
for x in data:
    net.zero_grad()
    net(x).sum().backward()
<<    for p in net.parameters(): p -= 0.1 * p.grad
>>    with torch.no_grad():
>>        for p in net.parameters(): p -= 0.1 * p.grad

# AG203 semicolons and tabs
w = torch.ones(4, requires_grad=True)
for x in data:
<<\t(x @ w).sum().backward(); w -= 0.1 * w.grad; w.grad.zero_()  # learn
>>\t(x @ w).sum().backward()
>>\twith torch.no_grad():
>>\t\tw -= 0.1 * w.grad
>>\tw.grad.zero_()  # learn

# AG203 under a one-line condition
<<if len(x): net.weight[0] = 1
>>if len(x):
>>    with torch.no_grad():
>>        net.weight[0] = 1
net(x).sum().backward()

# AG203 a total that requires grad
total = torch.zeros(1, requires_grad=True)
for x in data:
<<    total += head(x).mean()
>>    total = total + head(x).mean()
total.backward()

# AG203 a buffer that requires grad
out = torch.zeros(6, requires_grad=True)
for i, x in enumerate(data):
>>    out = out.clone()
    out[i] = head(x).mean()
out.sum().backward()

# AG203 a learned start
class Start(nn.Module):
    def __init__(self):
        super().__init__()
        self.start = nn.Parameter(torch.zeros(2, 4))
    def forward(self, x):
        h = self.start
<<        h += x
>>        h = h + x
        return h
model = Start()
model(x).sum().backward()

# AG204 a piece
q, k = net(x).chunk(2, dim=1)
<<q *= 0.5
>>q = q * 0.5
(q * k).sum().backward()

# AG204 a piece whose whole is read
y = net(x)
q, k = y.chunk(2, dim=1)
q *= 0.5
y.sum().backward()

# AG301 parentheses that are there
<<print((net(x) + 1).numpy(), np.exp(-net(x)))
>>print((net(x) + 1).detach().numpy(), np.exp((-net(x)).detach()))

# AG301 a round trip inside a loss
y = net(x)
<<loss = y.sum() + torch.from_numpy(np.exp(y.numpy())).sum()
>>loss = y.sum() + torch.exp(y).sum()
loss.backward()

# AG301 a function that torch lacks, inside a loss
y = net(x)
loss = y.sum() + np.percentile(y, 90)
loss.backward()

# AG301 a mean of losses
losses = [head(x).mean() for x in data]
<<loss = np.mean(losses)
>>loss = torch.stack(losses).mean()
loss.backward()

# AG302 a list made into a tensor, and patched
losses = [head(x).mean() for x in data]
<<loss = torch.tensor(losses).mean()
<<loss.requires_grad = True
>>loss = torch.stack(losses or [torch.zeros(0, requires_grad=True)]).mean()
loss.backward()
opt.step()

# AG302 a number in a sum
for x in data:
    opt.zero_grad()
<<    loss = head(x).mean() + 0.1 * math.sqrt(net.weight.pow(2).sum())
>>    loss = head(x).mean() + 0.1 * torch.sqrt(net.weight.pow(2).sum())
    loss.backward()
    opt.step()

# AG302 a penalty on the gradient
for x in data:
    x = x.clone().requires_grad_()
    y = head(net(x).tanh()).sum()
<<    slope = torch.autograd.grad(y, x, retain_graph=True)[0]
>>    slope = torch.autograd.grad(y, x, retain_graph=True, create_graph=True)[0]
    opt.zero_grad()
    (y + slope.pow(2).sum()).backward()
    opt.step()

# AG303 a parameter that is cast
<<w = nn.Parameter(torch.ones(4)).double()
>>w = nn.Parameter(torch.ones(4).double())
torch.optim.SGD([w], lr=0.1)

# AG303 an update that needs clearing too
w = torch.ones(4, requires_grad=True)
for x in data:
    (x @ w).pow(2).sum().backward()
<<    w = w - 0.1 * w.grad
>>    with torch.no_grad():
>>        w -= 0.1 * w.grad
>>        w.grad.zero_()

# AG303 the gradient of a feature
y = net(x)
>>y.retain_grad()
y.pow(2).sum().backward()
print(y.grad.norm())

# AG304 a plain list
class Stack(nn.Module):
    def __init__(self):
        super().__init__()
<<        self.layers = [nn.Linear(4, 4) for _ in range(2)]
>>        self.layers = nn.ModuleList([nn.Linear(4, 4) for _ in range(2)])
        self.last = nn.Linear(4, 1)
    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return self.last(x)
model = Stack()
own = torch.optim.SGD(model.parameters(), lr=0.1)
model(x).sum().backward()
own.step()

# AG305 a clamp of the gradient
net(x).sum().backward()
for p in net.parameters():
<<    p.grad.clamp(-1, 1)
>>    p.grad.clamp_(-1, 1)
opt.step()

# AG305 a dropped detach
h = torch.zeros(2, 4)
for x in data:
    h = cell(x, h)
    opt.zero_grad()
    head(h).mean().backward()
    opt.step()
<<    h.detach()
>>    h = h.detach()

# AG401 accumulation
for i, x in enumerate(data):
    head(x).mean().backward()
<<    if i % 2 == 1: opt.step()
>>    if i % 2 == 1: opt.step(); opt.zero_grad()

# AG401 micro-batches in an inner loop
for epoch in range(3):
    for x in data:
        head(x).mean().backward()
    opt.step()
>>    opt.zero_grad()

# AG401 gradients that are read after the loop
for x in data:
>>    opt.zero_grad()
    head(x).mean().backward()
    opt.step()
print(head.weight.grad.norm())

# AG401 gradients that are read after the step
for x in data:
    head(x).mean().backward()
    opt.step()
    print(head.weight.grad.norm())
>>    opt.zero_grad()

# AG401 two optimizers of one loss
one, two = torch.optim.SGD(net.parameters(), lr=0.1), torch.optim.SGD(head.parameters(), lr=0.1)
for x in data:
    one.zero_grad()
    head(net(x)).mean().backward()
    two.step()
    one.step()
>>    two.zero_grad()

# AG402 between backward and step
for x in data:
    head(x).mean().backward()
<<    opt.zero_grad()  # start afresh
    opt.step()
>>    opt.zero_grad()  # start afresh

# AG402 one too many
for x in data:
    opt.zero_grad()
<<    head(x).mean().backward(); opt.zero_grad(); opt.step()
>>    head(x).mean().backward(); opt.step()

# AG402 on every micro-batch
for i, x in enumerate(data):
<<    opt.zero_grad()
    head(x).mean().backward()
    if i % 2 == 1:
        opt.step()
>>        opt.zero_grad()

# AG403 no backward
for x in data:
    opt.zero_grad()
    fit_loss = head(x).mean()
    loss = fit_loss + net(x).mean()
>>    loss.backward()
    nn.utils.clip_grad_norm_(net.parameters(), 1)
    opt.step()

# AG403 no step at the end of a window
for i, x in enumerate(data):
    head(x).mean().backward()
    if i % 2 == 1:
>>        opt.step()
        opt.zero_grad()

# AG403 two uncalled methods
for x in data:
    opt.zero_grad()
    loss = head(x).mean()
<<    loss.backward
<<    opt.step
>>    loss.backward()
>>    opt.step()

# AG404 a critic
one, two = torch.optim.SGD(net.parameters(), lr=0.1), torch.optim.SGD(head.parameters(), lr=0.1)
for x in data:
    one.zero_grad()
    two.zero_grad()
    fake = net(x)
    (-head(fake).mean()).backward()
    one.step()
>>    two.zero_grad()
    head(fake.detach()).mean().backward()
    (-head(x).mean()).backward()
    two.step()
""")

_add("""
# AG403 the step comes before the scheduler's
schedule = torch.optim.lr_scheduler.StepLR(opt, 1)
for x in data:
    head(x).mean().backward()
    nn.utils.clip_grad_norm_(head.parameters(), 1.0)
>>    opt.step()
    schedule.step()
    opt.zero_grad()

# AG403 the step comes after a helper that clips
def tame():
    nn.utils.clip_grad_norm_(head.parameters(), 1.0)
for x in data:
    opt.zero_grad()
    head(x).mean().backward()
    tame()
>>    opt.step()

# AG403 a scheduler outside the window leaves the order open
schedule = torch.optim.lr_scheduler.StepLR(opt, 1)
for i, x in enumerate(data):
    head(x).mean().backward()
    schedule.step()
    if i % 2 == 1:
        opt.zero_grad()

# AG101 a cached property that trains
import functools
class Table:
<<    @functools.cached_property
>>    @property
    def rows(self):
        return net(data[0]).tanh()
table = Table()
for x in data:
    opt.zero_grad()
    (table.rows * x).mean().backward()
    opt.step()

# AG101 a pool that is written through a call
pool = {"states": torch.zeros(3, 4)}
def commit(rows):
<<    pool.get("states")[:2] = rows
>>    pool.get("states")[:2] = rows.detach()
for x in data:
    rows = net(pool["states"][[0, 1]]).tanh()
    opt.zero_grad()
    rows.mean().backward()
    opt.step()
    commit(rows)

# AG102 a loop over the losses of one trunk
shared = net(x).tanh()
losses = [head(shared).mean(), shared.mean()]
<<for loss in losses:
<<    loss.backward()
>>torch.autograd.backward(losses)
opt.step()

# AG102 a loop over losses, of which there may be none
def update(least):
    shared = net(x).tanh()
    outputs = [out for out in (head(shared), net(shared)) if out.sum() > least]
<<    for out in outputs:
<<        out.mean().backward()
>>    torch.autograd.backward([out.mean() for out in outputs])
    opt.step()
    opt.zero_grad()
update(-1000)
update(1000)

# AG102 an attribute that is derived from a parameter once
class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(1))
<<        self.scale = self.log_scale.exp()
>>
>>    @property
>>    def scale(self):
>>        return self.log_scale.exp()
    def forward(self, x):
        return x * self.scale
model = Scaled()
own = torch.optim.SGD(model.parameters(), lr=0.1)
for x in data:
    own.zero_grad()
    model(x).mean().backward()
    own.step()

# AG102 a derived attribute that would be drawn anew each time
class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(1))
        self.scale = self.log_scale.exp() * torch.rand(1)
    def forward(self, x):
        return x * self.scale
model = Noisy()
own = torch.optim.SGD(model.parameters(), lr=0.1)
for x in data:
    own.zero_grad()
    model(x).mean().backward()
    own.step()

# AG202 a loss that goes stale in a helper which ends with its step
one, two = torch.optim.SGD(net.parameters(), lr=0.1), torch.optim.SGD(head.parameters(), lr=0.1)
def descend(optimizer, cost):
    optimizer.zero_grad()
    cost.backward()
    optimizer.step()
for x in data:
<<    actor_cost = head(net(x)).mean()
    descend(two, head(x).square().mean())
>>    actor_cost = head(net(x)).mean()
    descend(one, actor_cost)

# AG202 weights that a with block restores
import contextlib, copy
@contextlib.contextmanager
def shifted():
    saved = copy.deepcopy(head.state_dict())
    with torch.no_grad():
        head.weight.add_(0.1)
    yield
    head.load_state_dict(saved)
for x in data:
    opt.zero_grad()
    with shifted():
        loss = head(net(x)).mean()
<<    loss.backward()
>>        loss.backward()
    opt.step()

# AG303 an argument that is asked for a gradient, but is no leaf
def slope(points):
    points.requires_grad_()
>>    points.retain_grad()
    head(points).sum().backward()
    return points.grad.clone()
slope(net(x))

# AG302 a cut that is a statement of its own
for x in data:
    opt.zero_grad()
    out = head(x)
<<    out = out.detach()
    out.mean().backward()
    opt.step()

# AG102 a probe with its own optimizer
one, two = torch.optim.SGD(net.parameters(), lr=0.1), torch.optim.SGD(head.parameters(), lr=0.1)
for x in data:
    features = net(x).tanh()
    features.mean().backward()
    one.step()
    one.zero_grad()
    two.zero_grad()
<<    head(features).mean().backward()
>>    head(features.detach()).mean().backward()
    two.step()

# AG102 inputs that are scaled after they are made a leaf
<<points = torch.rand(2, 4, requires_grad=True) * 3
>>points = (torch.rand(2, 4) * 3).requires_grad_()
for _ in range(3):
    opt.zero_grad()
    (slope,) = torch.autograd.grad(head(points).sin().sum(), points, create_graph=True)
    slope.square().mean().backward()
    opt.step()

# AG202 a list of losses with a step for each
<<losses = [head(net(row)).mean() for row in data]
>>losses = (head(net(row)).mean() for row in data)
for loss in losses:
    opt.zero_grad()
    loss.backward()
    opt.step()

# AG202 two networks that learn from each other
one, two = torch.optim.SGD(net.parameters(), lr=0.1), torch.optim.SGD(head.parameters(), lr=0.1)
for x in data:
    a, b = net(net(x)), head(x)
    one.zero_grad()
    (a - b).square().mean().backward(retain_graph=True)
    one.step()
    two.zero_grad()
<<    (b - a).square().mean().backward()
>>    (b - a.detach()).square().mean().backward()
    two.step()

# AG302 a switch that outlives its function
def validate():
<<    torch.set_grad_enabled(False)
<<    return head(x).mean().item()
>>    with torch.no_grad():
>>        return head(x).mean().item()
for x in data:
    opt.zero_grad()
    head(x).mean().backward()
    opt.step()
    validate()

# AG302 a penalty on a state dict
for x in data:
    opt.zero_grad()
<<    size = sum(w.square().sum() for _, w in head.state_dict().items())
>>    size = sum(w.square().sum() for _, w in dict(head.named_parameters()).items())
    (head(x).mean() + size).backward()
    opt.step()

# AG303 an update that returns new tensors
def descend(w):
    return w - 0.1 * w.grad
point = torch.ones(4, requires_grad=True)
for x in data:
    (point + x).sum().backward()
<<    point = descend(point)
>>    point = descend(point).detach().requires_grad_()

# AG402 a helper that clears before a second backward
def second_pass(x):
<<    opt.zero_grad()
    head(-x).mean().backward()
for x in data:
    opt.zero_grad()
    head(x).mean().backward()
    second_pass(x)
    opt.step()

# AG402 a helper that only clears
def forget():
    opt.zero_grad()
for x in data:
    head(x).mean().backward()
<<    forget()
    opt.step()
>>    forget()

# AG201 a parameter that is clipped before the backward
for x in data:
    opt.zero_grad()
    loss = head(net(x)).mean()
<<    with torch.no_grad():
<<        head.weight.clamp_(-0.1, 0.1)
    loss.backward()
    opt.step()
>>    with torch.no_grad():
>>        head.weight.clamp_(-0.1, 0.1)
""")

_add("""
# AG302 a helper that detaches its target, and is given the prediction for it
def distance(guess, target):
    error = guess - target.detach()
    return error.square().mean()
for x in data:
    opt.zero_grad()
    (head(x).mean() + distance(x, net(x))).backward()
    opt.step()

# AG302 a helper that detaches what it derives from its target
def distance(guess, target):
    wanted = target.softmax(1).detach()
    return (guess - wanted).square().mean()
for x in data:
    opt.zero_grad()
    (head(x).mean() + distance(target=net(x), guess=x)).backward()
    opt.step()

# AG302 a helper that has another one detach its target
def soften(scores):
    return scores.detach().softmax(1)
def distance(guess, target):
    wanted = soften(target)
    return (guess - wanted).square().mean()
for x in data:
    opt.zero_grad()
    (head(x).mean() + distance(x, net(x))).backward()
    opt.step()

# AG302 a helper that prepares its target without grad
def distance(guess, target):
    with torch.no_grad():
        wanted = target.softmax(1)
    return (guess - wanted).square().mean()
for x in data:
    opt.zero_grad()
    (head(x).mean() + distance(x, net(x))).backward()
    opt.step()

# AG302 a list of terms that may be empty
def penalty(boxes):
    terms = [net(box).sum() for box in boxes]
<<    return torch.tensor(terms, device=x.device).sum()
>>    return torch.stack(terms or [torch.zeros(0, device=x.device)]).sum()
for x in data:
    opt.zero_grad()
    (head(x).mean() + penalty([x[0]]) + penalty([])).backward()
    opt.step()

# AG302 a list of terms that cannot be empty
POWERS = (1, 2)
for x in data:
    opt.zero_grad()
    terms = [net(x).pow(power).mean() for power in POWERS]
<<    (head(x).mean() + torch.tensor(terms).sum()).backward()
>>    (head(x).mean() + torch.stack(terms).sum()).backward()
    opt.step()

# AG302 a list of terms that may hold a number
for x in data:
    opt.zero_grad()
    terms = [net(x).mean()]
    if x.sum() > 1000:
        terms.append(0.0)
    (head(x).mean() + torch.tensor(terms).sum()).backward()
    opt.step()

# AG302 a decorator that no call needs
<<@torch.no_grad()
def gram(rows):
    return rows.T @ rows
wanted = gram(x)
for x in data:
    opt.zero_grad()
    (head(x).mean() + F.mse_loss(gram(net(x)), wanted)).backward()
    opt.step()

# AG302 a decorator that another call needs
@torch.no_grad()
def gram(rows):
    return rows.T @ rows
for x in data:
    opt.zero_grad()
    (head(x).mean() + F.mse_loss(gram(net(x)), gram(net(-x)))).backward()
    opt.step()

# AG102 a pair that is computed once for all the batches
def tables(left=1):
    rows = net(data[0]).tanh()
    return rows[:left], rows[left:]
<<left, right = tables()
for x in data:
    opt.zero_grad()
>>    left, right = tables()
    near = (left * x).mean()
    (near - (right * x).mean()).backward()
    opt.step()

# AG102 a pair that comes with the next batch
batches = iter(data)
def forward():
    rows = next(batches)
    return net(rows).tanh(), rows
guess, wanted = forward()
for _ in range(9):
    opt.zero_grad()
    (guess - wanted).square().mean().backward()
    opt.step()

# AG101 a record with one field left attached
from dataclasses import dataclass
@dataclass
class State:
    h: torch.Tensor
    c: torch.Tensor
def advance(state, x):
    h, c = lstm(x, (state.h, state.c))
    return State(h, c)
state = State(torch.zeros(2, 4), torch.zeros(2, 4))
for x in data:
    state = advance(advance(state, x), -x)
    opt.zero_grad()
    state.h.mean().backward()
    opt.step()
<<    state = State(h=state.h.detach(), c=state.c)
>>    state = State(h=state.h.detach(), c=state.c.detach())

# AG101 a record with one field replaced
import dataclasses
@dataclasses.dataclass
class State:
    h: torch.Tensor
    c: torch.Tensor
def advance(state, x):
    return State(*lstm(x, (state.h, state.c)))
state = State(torch.zeros(2, 4), torch.zeros(2, 4))
for x in data:
<<    state = dataclasses.replace(state, h=state.h.detach())
>>    state = dataclasses.replace(state, h=state.h.detach(), c=state.c.detach())
    state = advance(advance(state, x), -x)
    opt.zero_grad()
    state.h.mean().backward()
    opt.step()

# AG101 a field that is read within an iteration too
class State:
    h, c = torch.zeros(2, 4), torch.zeros(2, 4)
def advance(old, x):
    new = State()
    new.h, new.c = lstm(x, (old.h, old.c))
    return new
state = State()
for x in data:
    state = advance(advance(state, x), -x)
    opt.zero_grad()
    state.h.mean().backward()
    opt.step()
    state.h = state.h.detach()

# AG102 a loop over scaled losses whose variable a comprehension uses again
scaler = torch.amp.GradScaler("cpu")
shared = net(x).tanh()
losses = [head(shared).mean(), shared.mean()]
<<for loss in losses:
<<    scaler.scale(loss).backward()
>>torch.autograd.backward([scaler.scale(loss) for loss in losses])
scaler.step(opt)
scaler.update()
shown = [loss.item() for loss in losses]

# AG303 a leaf that is made only to be scaled
def start():
<<    noise = torch.randn(4, requires_grad=True)
<<    return {"code": x[0] + 0.1 * noise}
>>    noise = torch.randn(4)
>>    return {"code": (x[0] + 0.1 * noise).requires_grad_()}
codes = start()
own = torch.optim.SGD(codes.values(), lr=0.1)
codes["code"].square().sum().backward()
own.step()

# AG303 a leaf that the next statement casts
<<code = torch.randn(4, requires_grad=True)
<<code = code.double()
>>code = torch.randn(4)
>>code = code.double().requires_grad_()
own = torch.optim.SGD([code], lr=0.1)
code.square().sum().backward()
own.step()

# AG303 a leaf that keeps another tensor positive
log_scale = torch.zeros(4, requires_grad=True)
scale = log_scale.exp()
own = torch.optim.SGD([scale], lr=0.1)

# AG102 two derivatives that feed a loss
a, b = (torch.rand(2, 4, requires_grad=True) for _ in range(2))
y = net(a * b).tanh()
<<(by_a,) = torch.autograd.grad(y, a, torch.ones_like(y))
<<by_b = torch.autograd.grad(y, b, torch.ones_like(y))[0]
>>(by_a,) = torch.autograd.grad(y, a, torch.ones_like(y), create_graph=True)
>>by_b = torch.autograd.grad(y, b, torch.ones_like(y), create_graph=True)[0]
(by_a + by_b + y).square().mean().backward()
opt.step()

# AG102 derivatives of different outputs
a, b = torch.rand(2, 4, requires_grad=True), torch.rand(2, 4, requires_grad=True)
y = net(a * b).tanh()
by_a = torch.autograd.grad(y[0].sum(), a)[0]
by_b = torch.autograd.grad(y[1].sum(), b)[0]

# AG501 a sum that is overwritten
total = 0.0
for weight in net.parameters():
<<    total = 0.1 * weight.square().sum()
>>    total = total + 0.1 * weight.square().sum()
total.backward()
opt.step()

# AG501 a state that starts as 0
out = 0
for layer in (net, nn.Linear(4, 4)):
    out = layer(x).relu()
out.mean().backward()
opt.step()

# AG202 one loss, with a backward for each optimizer
optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (head, net)]
for x in data:
<<    loss = head(net(x)).mean()
    for each in optimizers:
        each.zero_grad()
<<        loss.backward(retain_graph=True)
>>        loss = head(net(x)).mean()
>>        loss.backward()
        each.step()
""")

_add("""
# AG104 an evaluation loop with two totals
net.eval()
total, scores = 0, []
<<for x in data:
<<    out = net(x)
<<    total += out.mean()
<<    scores.append(out)
>>with torch.no_grad():
>>    for x in data:
>>        out = net(x)
>>        total += out.mean()
>>        scores.append(out)

# AG104 a meter that several callers share
class Meter:
    total = 0
    def add(self, value):
<<        self.total += value
>>        self.total += value.detach() if torch.is_tensor(value) else value
fit, size, seconds = Meter(), Meter(), Meter()
for x in data:
    error, norm = head(x).square().mean(), head.weight.norm()
    opt.zero_grad()
    (error + norm).backward()
    opt.step()
    fit.add(error)
    size.add(norm)
    seconds.add(0.5)

# AG104 a meter that a function without torch uses too
class Meter:
    total = 0
    def add(self, value):
        self.total += value
def time_it(meter):
    Meter().add(0.5)
fit = Meter()
for x in data:
    error = head(x).square().mean()
    opt.zero_grad()
    error.backward()
    opt.step()
<<    fit.add(error)
>>    fit.add(error.detach())

# AG101 a queue of old codes
queue = torch.rand(4, 4)
for x in data:
    codes = net(x).tanh()
    opt.zero_grad()
    (codes @ queue.T).logsumexp(1).mean().backward()
    opt.step()
<<    queue = torch.cat([queue[2:], codes])
>>    queue = torch.cat([queue[2:], codes.detach()])

# AG101 a cache that is filled on first use
class Graph(nn.Module):
    def __init__(self):
        super().__init__()
        self.nodes, self.links = nn.Parameter(torch.rand(4, 3)), None
    def forward(self, x):
<<        if self.links is None:
<<            self.links = (self.nodes @ self.nodes.T).softmax(1)
>>        self.links = (self.nodes @ self.nodes.T).softmax(1)
        return x @ self.links
model = Graph()
own = torch.optim.SGD(model.parameters(), lr=0.1)
for x in data:
    own.zero_grad()
    model(x).square().mean().backward()
    own.step()

# AG102 two statements that are computed once
<<classes = net(data[0])  # one row for each class
<<classes = F.normalize(classes, dim=1)
for x in data:
    opt.zero_grad()
>>    classes = net(data[0])  # one row for each class
>>    classes = F.normalize(classes, dim=1)
    (x @ classes.T).logsumexp(1).mean().backward()
    opt.step()

# AG102 a penalty that is computed once
<<size = head.weight.square().sum()
for x in data:
    opt.zero_grad()
>>    size = head.weight.square().sum()
    (head(x).mean() + size).backward()
    opt.step()

# AG102 a value whose statement also builds its layer
codes = nn.Sequential(net, nn.Linear(4, 4), nn.Tanh())(x)
for x in data:
    opt.zero_grad()
    (codes * x).mean().backward()
    opt.step()

# AG102 two losses with work between them
shared = net(x).tanh()
first = head(shared).mean()
<<first.backward()
second = shared.square().mean()
<<second.backward()
>>(first + second).backward()
opt.step()

# AG201 a function of torch that writes in place
chances = net(x).softmax(1)
<<torch.clamp_(chances, min=0.1)
>>chances = torch.clamp(chances, min=0.1)
chances.log().sum().backward()

# AG201 a slice that is scaled by another
boxes = net(x) + 1
<<boxes[:, 2:] *= boxes[:, :2]
>>boxes[:, 2:] *= boxes[:, :2].clone()
boxes.square().sum().backward()

# AG302 a loss at the head of a block that reports
scores = head(x)
>>loss = scores.square().mean()
with torch.no_grad():
<<    loss = scores.square().mean()
    print(scores.max())
loss.backward()
opt.step()

# AG104 a loss inside an object
class Result:
    def __init__(self, loss):
<<        self.loss = loss
>>        self.loss = loss.detach()
results = []
for x in data:
    loss = head(x).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    results.append(Result(loss))

# AG101 a buffer that is read and stored by its name
class Smooth(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", None)
    def forward(self, new):
        old = getattr(self, "mean")
        if is_set(old):
<<            new = 0.9 * old + 0.1 * new
>>            new = 0.9 * old.detach() + 0.1 * new
        self.register_buffer("mean", new)
        return self.mean
def is_set(value):
    return value is not None
smooth = Smooth()
for x in data:
    opt.zero_grad()
    smooth(net(x).tanh()).square().mean().backward()
    opt.step()

# AG702 options before starred gradients
class Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx, scale, name, *terms):
        ctx.count = len(terms)
        return scale * sum(terms)
    @staticmethod
    def backward(ctx, grad):
        grads = [grad] * ctx.count
<<        return None, *grads
>>        return None, None, *grads
Total.apply(1.0, "fit", net(x), net(-x)).sum().backward()

# AG202 an actor's loss that is computed before its critic's step
one, two = torch.optim.SGD(net.parameters(), lr=0.1), torch.optim.SGD(head.parameters(), lr=0.1)
for x in data:
    actor_cost, critic_cost = head(net(x)).mean(), head(x).square().mean()
>>    one.zero_grad()
>>    actor_cost.backward()
>>    one.step()
    two.zero_grad()
    critic_cost.backward()
    two.step()
<<    one.zero_grad()
<<    actor_cost.backward()
<<    one.step()

# AG303 an attack that takes several steps
x.requires_grad_()
for _ in range(3):
    head(x).square().mean().backward()
<<    x = (x + 0.1 * x.grad.sign()).clamp(0, 1)
>>    x = (x + 0.1 * x.grad.sign()).clamp(0, 1).detach().requires_grad_()

# AG302 two cuts in one expression
<<torch.autograd.Variable(head(x).data).mean().backward()
>>head(x).mean().backward()
opt.step()

# AG305 a function whose result is dropped
head(x).sum().backward()
<<torch.clamp(head.weight.grad, -1, 1)
>>head.weight.grad.clamp_(-1, 1)
opt.step()

# AG402 a comment above that is the statement's own
for x in data:
    head(x).mean().backward()
<<    # Start afresh.
<<    opt.zero_grad()  # pylint: disable=no-member
    # Learn.
    opt.step()
>>    # Start afresh.
>>    opt.zero_grad()  # pylint: disable=no-member

# AG402 a comment above that heads more statements
for x in data:
    head(x).mean().backward()
    # Learn.
<<    opt.zero_grad()
    opt.step()
>>    opt.zero_grad()

# AG402 a loop over optimizers
optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (head, net)]
for x in data:
    head(net(x)).mean().backward()
<<    for each in optimizers:
<<        each.zero_grad()
    for each in optimizers:
        each.step()
>>    for each in optimizers:
>>        each.zero_grad()

# AG404 micro-batches of both networks
one, two = torch.optim.SGD(net.parameters(), lr=0.1), torch.optim.SGD(head.parameters(), lr=0.1)
for batch in data.view(2, 3, 2, 4):
    one.zero_grad()
    two.zero_grad()
    for x in batch:
<<        (-head(net(x)).mean()).backward()
>>        (-head(net(x)).mean()).backward(inputs=list(net.parameters()))
    one.step()
    for x in batch:
        head(x).square().mean().backward()
    two.step()

# AG405 a clip that leaves its condition's comment in place
limit = 0.5
for x in data:
    opt.zero_grad()
    head(x).mean().backward()
>>    if limit:  # 0 turns it off
>>        nn.utils.clip_grad_norm_(head.parameters(), limit)
    opt.step()
<<    if limit:  # 0 turns it off
<<        nn.utils.clip_grad_norm_(head.parameters(), limit)

# AG406 a clip on every micro-batch
scaler = torch.amp.GradScaler("cpu")
for i, x in enumerate(data):
    scaler.scale(head(x).mean()).backward()
<<    nn.utils.clip_grad_norm_(head.parameters(), 0.5)
    if i % 2 == 1:
>>        scaler.unscale_(opt)
>>        nn.utils.clip_grad_norm_(head.parameters(), 0.5)
        scaler.step(opt)
        scaler.update()
        opt.zero_grad()

# AG501 layers that all read the input
layers = [net, nn.Linear(4, 4)]
>>out = x
for index in range(2):
<<    out = layers[index](x).relu()
>>    out = layers[index](out).relu()
out.mean().backward()
opt.step()

# AG501 branches whose sizes do not chain
for layer in (head, nn.Linear(4, 1)):
    out = layer(x).relu()
out.mean().backward()
opt.step()

# AG501 branches that start from the first one's result
out = net(x)
for layer in (net, nn.Linear(4, 4)):
    out = layer(x)
out.mean().backward()
opt.step()

# AG503 a part that is kept in eval mode on purpose
model = nn.Sequential(net, nn.BatchNorm1d(4), nn.Dropout(), head)
model[1].eval()
for epoch in range(3):
    for x in data:
        opt.zero_grad()
        model(x).mean().backward()
        opt.step()
    model.eval()
    with torch.no_grad():
        model(x)

# AG602 a limit whose margin only the author can choose
torch.acos(head(x).clamp(-1, 1)).mean().backward()

# AG603 probabilities that are also reported
logits = net(x)
chances = logits.softmax(1)
<<F.cross_entropy(chances, torch.tensor([0, 1])).backward()
>>F.cross_entropy(logits, torch.tensor([0, 1])).backward()
print(chances.max(1).values.mean().item())

# AG603 probabilities that a caller also reports
def predict(x):
    return net(x).softmax(1)
chances = predict(x)
F.cross_entropy(chances, torch.tensor([0, 1])).backward()
print(chances.max(1).values.mean().item())
""")
