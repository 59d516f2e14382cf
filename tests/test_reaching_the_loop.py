"""Counters, hooks and guards that must not keep an execution from the training that they frame."""

import textwrap

import pytest

from tests.linting import lint_text

HEAD = """
import abc
import torch
from torch import nn
import elsewhere
model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
"""
PROGRAMS = {
    "gradients are cleaned of NaN before the step": (
        "AG401",
        """
        for x in elsewhere.data():
            model(x).sum().backward()
            for weight in model.parameters():
                weight.grad.nan_to_num_()
            optimizer.step()
        """,
    ),
    "detectron2's storage takes a step of its own in each iteration": (
        "AG401",
        """
        from detectron2.utils.events import EventStorage
        net = elsewhere.build_model()
        optimizer = elsewhere.build_optimizer(net)
        with EventStorage(0) as storage:
            for x in elsewhere.data():
                storage.step()
                sum(net(x).values()).backward()
                optimizer.step()
        """,
    ),
    "gradients are cleaned of NaN through a mask": (
        "AG401",
        """
        for x in elsewhere.data():
            model(x).sum().backward()
            for weight in model.parameters():
                weight.grad[weight.grad != weight.grad] = 0.0
            optimizer.step()
        """,
    ),
    "a generator gathers the batches, and its shortened loop fills just one": (
        "AG401",
        """
        def batches(size):
            batch = []
            for example in elsewhere.examples():
                batch.append(example)
                if len(batch) == size:
                    yield batch
                    batch = []
                    if elsewhere.has_enough():
                        return
        for x in batches(64):
            model(x).sum().backward()
            optimizer.step()
        """,
    ),
    "an opaque loss is named after its model": (
        "AG401",
        """
        for x in elsewhere.data():
            elsewhere.losses(model(x))["model_loss"].backward()
            optimizer.step()
        """,
    ),
    "timm clips the gradients": (
        "AG401",
        """
        from timm.utils import dispatch_clip_grad
        for x in elsewhere.data():
            model(x).sum().backward()
            dispatch_clip_grad(model.parameters(), value=1.0, mode="agc")
            optimizer.step()
        """,
    ),
    "an opaque optimizer is first cleared just before its step": (
        "AG402",
        """
        optimizer = elsewhere.Lion(model.parameters())
        for step in range(100):
            for part in range(4):
                model(elsewhere.batch()).sum().backward()
            optimizer.zero_grad()
            optimizer.step()
        """,
    ),
    "a log asks first whether the loop is done": (
        "AG401",
        """
        def fit(limit):
            network, seen = elsewhere.build(), 0
            optimizer = elsewhere.construct(params=network.parameters())
            while True:
                network(elsewhere.batch()).sum().backward()
                optimizer.step()
                seen += elsewhere.batch_size
                done = seen >= limit * 1000
                if done or elsewhere.is_due():
                    elsewhere.save()
                if done:
                    break
        """,
    ),
    "each term of the loss is behind a flag": (
        "AG301",
        """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--squared", action="store_true")
        class Criterion(nn.Module):
            def __init__(self, options):
                super().__init__()
                self.squared = options.squared
            def forward(self, scores):
                term = 0.0
                if self.squared:
                    term = scores.square().mean()
                return term
        criterion = Criterion(parser.parse_args())
        for x in elsewhere.data():
            loss = criterion(model(x))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(loss.numpy())
        """,
    ),
    "a second phase comes in every k-th call": (
        "AG401",
        """
        class Learner:
            def __init__(self, period):
                self.net, self.period, self.calls = nn.Linear(3, 1), period, 0
                self.main = torch.optim.SGD(self.net.parameters(), lr=0.1)
                self.extra = torch.optim.SGD(self.net.parameters(), lr=0.01)
            def update(self, batches):
                for x in batches:
                    self.main.zero_grad()
                    self.net(x).sum().backward()
                    self.main.step()
                self.calls += 1
                if self.calls % self.period == 0:
                    for x in batches:
                        self.net(x).abs().sum().backward()
                        self.extra.step()
        """,
    ),
    "a member of a flag picks the data": (
        "AG401",
        """
        import enum
        class Source(enum.Flag):
            NONE = 0
            WEB = enum.auto()
            BOOKS = enum.auto()
        source = Source(2)
        if source != Source.BOOKS or Source.NONE:
            raise ValueError(source)
        for x in elsewhere.data():
            model(x).sum().backward()
            optimizer.step()
        """,
    ),
    "the optimizer's class is chosen by a name that is not known": (
        "AG401",
        """
        class Agent(nn.Module):
            def __init__(self, kind):
                super().__init__()
                self.head = nn.Linear(3, 1)
                self.solver = getattr(torch.optim, kind)(self.trained())
            def trained(self):
                yield from self.head.parameters()
        agent = Agent(elsewhere.kind).to(elsewhere.device)
        for x in elsewhere.data():
            agent.head(x).sum().backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 1)
            agent.solver.step()
        """,
    ),
    "another value is asked whether it is a tensor": (
        "AG301",
        """
        def fit(network, optimizer, criterion, batches):
            for x, y in batches:
                if not isinstance(x, torch.Tensor):
                    x = torch.from_numpy(x)
                loss = criterion(network(x), y)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                print(loss.cpu().numpy())
        """,
    ),
    "the loss comes from an opaque method that is called a step": (
        "AG104",
        """
        module, losses = elsewhere.build(), []
        for x in elsewhere.data():
            optimizer.zero_grad()
            loss = module.training_step(x)
            loss.backward()
            optimizer.step()
            losses.append(loss)
        """,
    ),
    "a logger takes a step of its own": (
        "AG401",
        """
        def fit(network, optimizer, logger):
            for x in elsewhere.data():
                network(x).sum().backward()
                optimizer.step()
                logger.step()
        """,
    ),
    "the loss is summed under keys that are not known": (
        "AG401",
        """
        import collections
        for x in elsewhere.data():
            losses = collections.defaultdict(int)
            for frame in elsewhere.frames(x):
                losses["loss_%d" % frame] += model(x).sum()
                losses["total"] += losses["loss_%d" % frame]
            losses["total"].backward()
            optimizer.step()
        """,
    ),
    "the loss is the sum of the entries that a test picks": (
        "AG104",
        """
        network, total = elsewhere.build(), 0
        for x in elsewhere.data():
            loss = sum([value for key, value in network(x).items() if "loss" in key])
            total += loss
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        """,
    ),
    "a constructor exits unless it is given a prior": (
        "AG401",
        """
        class Fitter:
            def __init__(self, prior=None):
                if prior is None:
                    exit("A prior is needed.")
                self.prior = prior
            def run(self):
                for x in elsewhere.data():
                    self.prior(model(x)).backward()
                    optimizer.step()
        """,
    ),
    "a log and the exit test the same limit": (
        "AG401",
        """
        iteration, limit = 0, elsewhere.limit()
        for x in elsewhere.data():
            model(x).sum().backward()
            optimizer.step()
            iteration += 1
            if iteration % 20 == 0 or iteration == limit:
                print(iteration)
            if iteration == limit:
                break
        """,
    ),
    "a dry run would end the loop": (
        "AG104",
        """
        def run_epoch(network, optimizer, loader, settings):
            total = 0
            for x in loader:
                optimizer.zero_grad()
                loss = network(x).sum()
                loss.backward()
                optimizer.step()
                total += loss
                if settings.dry_run:
                    break
        """,
    ),
    "the loss is left to subclasses": (
        "AG301",
        """
        class Trainer(abc.ABC):
            @abc.abstractmethod
            def calculate_loss(self, batch):
                pass
            def fit(self, loader):
                for batch in loader:
                    optimizer.zero_grad()
                    loss = self.calculate_loss(batch)
                    loss.backward()
                    optimizer.step()
                    print(loss.numpy())
        """,
    ),
    "another method may change the list that the loop fills": (
        "AG104",
        """
        class Trainer:
            def __init__(self):
                self.history = []
            def reset(self):
                self.history = []
            def fit(self, loader):
                for x in loader:
                    optimizer.zero_grad()
                    loss = model(x).sum()
                    loss.backward()
                    optimizer.step()
                    self.history.append(loss)
        """,
    ),
    "a young buffer gets no updates": (
        "AG401",
        """
        updates = 0 if elsewhere.buffer_size() < 100 else 20
        for _ in range(updates):
            model(elsewhere.sample()).sum().backward()
            optimizer.step()
        """,
    ),
    "the caller in sight gives the loop no data": (
        "AG301",
        """
        def run_epoch(network, optimizer, batches):
            for x in batches:
                optimizer.zero_grad()
                loss = network(x).sum()
                loss.backward()
                optimizer.step()
                print(loss.numpy())
        run_epoch(model, optimizer, [])
        """,
    ),
}


@pytest.mark.parametrize(("code", "program"), PROGRAMS.values(), ids=PROGRAMS)
def test_the_bug_is_found_though(code, program):
    assert [each.code for each in lint_text(HEAD + textwrap.dedent(program))] == [code]


def test_a_loss_whose_terms_were_missed_still_has_gradients_to_clear():
    program = """\
import elsewhere, torch

heads, kinds = torch.nn.Linear(4, 1), []
exec(elsewhere.text)
optimizer = torch.optim.SGD(heads.parameters(), lr=0.1)
for x in elsewhere.loader:
    loss = torch.zeros(())
    for kind in kinds:
        loss = loss + heads(x[kind]).sum()
    if elsewhere.is_ready():
        loss.backward()
        optimizer.step()
"""
    assert [each.code for each in lint_text(program)] == ["AG401"]


@pytest.mark.parametrize(
    "settings", ["vars(elsewhere)[0]", "dict(elsewhere.settings)", "EasyDict().source"]
)
def test_a_setting_that_is_read_with_get_is_the_same_in_each_iteration(settings):
    program = f"""
from easydict import EasyDict
settings = {settings}
for x in elsewhere.data():
    model(x).sum().backward()
    if settings.get("clears_early"):
        optimizer.step()
        optimizer.zero_grad()
    if not settings.get("clears_early"):
        optimizer.step()
"""
    assert [each.code for each in lint_text(HEAD + program)] == ["AG401"]
