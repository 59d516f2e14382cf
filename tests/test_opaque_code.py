"""Code that the linter cannot see: it must stay silent where that code could make all well."""

import textwrap

import pytest

from tests.linting import lint_file, lint_text

HEAD = """
import torch
from torch import nn
import elsewhere
model = nn.GRU(3, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
"""
SILENT = {
    "the pair that a criterion gives is repeated once": """
        def fit(net, criterion, weight, batches):
            for x in batches:
                loss, indices = criterion(net(x), x) * weight
                indices.cpu().numpy()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
    """,
    "an engine that may take the scaler's place steps by itself": """
        class Trainer:
            def __init__(self):
                self.scaler = torch.amp.GradScaler()
            def fit(self, batches):
                for x in batches:
                    self.scaler.scale(self.net(x).sum()).backward()
                    if self.engine_optimizer:
                        self.engine_optimizer.step()
                    if self.engine_optimizer is None:
                        self.scaler.step(self.optimizer)
                        self.scaler.update()
                    self.net.zero_grad()
    """,
    "a critic is frozen for the whole of a training, though its optimizer still steps": """
        critic = nn.Linear(3, 3)
        second = torch.optim.SGD(critic.parameters(), lr=0.1)
        for weights in critic.parameters():
            weights.requires_grad = False
        for x in elsewhere.data():
            optimizer.zero_grad()
            critic(model(x)[0]).sum().backward()
            with torch.no_grad():
                optimizer.step()
            second.step()
    """,
    "the flags that give an optimizer its weights also clear them": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--left", action="store_true")
        args, both, weights = parser.parse_args(), elsewhere.network(), []
        if args.left:
            weights += list(both.left.parameters())
        second = torch.optim.SGD(weights, lr=0.1)
        for x in elsewhere.data():
            if args.left:
                both.left.zero_grad()
            both(x).sum().backward()
            second.step()
    """,
    "an attack makes an optimizer in each of its rounds, only to clear its input": """
        def attack(net, x):
            for _ in range(10):
                x = x.detach().requires_grad_()
                unused = torch.optim.SGD([x], lr=0.1)
                unused.zero_grad()
                net(x).sum().backward()
                x = x + x.grad.sign()
        def verify(net, batches):
            for x in batches:
                attack(net, x)
                net.propagate(elsewhere.bounds_of(x)).sum().backward()
    """,
    "a helper tries its backward again after an error, and leaves the step to its caller": """
        def backward_in_chunks(optimizer: torch.optim.Optimizer, run, batch, size):
            while size != 0:
                optimizer.zero_grad()
                try:
                    if len(batch) <= size:
                        run(batch).backward()
                    else:
                        for chunk in batch.split(size):
                            run(chunk).backward()
                except RuntimeError:
                    size //= 2
                else:
                    break
    """,
    "a hook of an opaque trainer may clear": """
        def fit(trainer, batches):
            for x in batches:
                trainer.before_step()
                trainer.model(x).sum().backward()
                trainer.optimizer.step()
    """,
    "an inherited hook may clear": """
        class Trainer(elsewhere.Base):
            def fit(self, batches):
                for x in batches:
                    self.model(x).sum().backward()
                    self.optimizer.step()
                    self.call_hook("after_iter")
    """,
    "a generator leaves the clearing to its consumer": """
        def steps(network, batches):
            adam = torch.optim.Adam(network.parameters())
            for x in batches:
                network(x).sum().backward()
                adam.step()
                yield x, adam
    """,
    "a Lightning step asks its trainer for the stage": """
        import lightning
        class Task(lightning.LightningModule):
            def training_step(self, batch, index):
                scores = model(batch)[0]
                if self.trainer.validating or not self.trainer.training:
                    elsewhere.plot(scores.numpy())
                return scores.sum()
    """,
    "what a backward hook has left on the weights is read": """
        norms = []
        for x in elsewhere.data():
            model(x)[0].sum().backward()
            norms += [each.grad_sample.norm() for each in model.parameters()]
            optimizer.zero_grad()
            model(x)[0].mean().backward()
            optimizer.step()
            optimizer.zero_grad()
    """,
    "no choice of optimizer was made, so what clears is None": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--optimizer")
        args = parser.parse_args()
        net, clearing = nn.Linear(3, 3), None
        if args.optimizer == "sgd":
            clearing = torch.optim.SGD(net.parameters(), lr=0.1)
        for x in elsewhere.data():
            clearing.zero_grad()
            net(x).sum().backward()
            with torch.no_grad():
                net.weight -= net.weight.grad
    """,
    "a smoothed label is made with a setting of an opaque object": """
        def fit(cfg, batches):
            base = elsewhere.KINDS[cfg.kind](cfg.sizes)
            for first, second, y in batches:
                soft = y * (0.1 / base.classes)
                nn.CrossEntropyLoss()(first, soft).backward()
                nn.CrossEntropyLoss()(second, soft).backward()
    """,
    "a hook that clears is handed over once": """
        elsewhere.events.on("stepped", lambda: optimizer.zero_grad())
        for x in elsewhere.data():
            model(x)[0].sum().backward()
            optimizer.step()
            elsewhere.events.fire("stepped")
    """,
    "`zero_grad` itself is handed over": """
        for x in elsewhere.data():
            with elsewhere.afterwards(optimizer.zero_grad):
                model(x)[0].sum().backward()
                optimizer.step()
    """,
    "`train` itself is handed over": """
        net = nn.Sequential(nn.Linear(3, 3), nn.Dropout())
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        for x in elsewhere.data():
            optimizer.zero_grad()
            net(x).sum().backward()
            optimizer.step()
            net.eval()
            with elsewhere.afterwards(net.train), torch.no_grad():
                net(x)
    """,
    "what was parked on the CPU is copied on its way back to a GPU": """
        device = "cuda" if torch.cuda.is_available() else "cpu"
        with torch.no_grad():
            parked = [model(x.to(device))[0].cpu() for x in torch.randn(2, 4, 3)]
        for epoch in range(9):
            for scores in parked:
                scores = scores.to(device)
                scores[:2] = model(torch.ones(2, 3))[0]
                optimizer.zero_grad()
                scores.sum().backward()
                optimizer.step()
    """,
    "an imported function need not save its input": """
        from elsewhere import vertices2landmarks
        for x in elsewhere.data():
            vertices = model(x)[0] + 1
            landmarks = vertices2landmarks(vertices, 68)
            vertices += 1
            optimizer.zero_grad()
            landmarks.sum().backward()
            optimizer.step()
    """,
    "a `backward` that takes two tensors inverts a transform": """
        for x in elsewhere.data():
            points = model(x)[0]
            elsewhere.frame_of(x).backward(points, points)
    """,
    "both loops over the optimizers skip the same ones": """
        scaler = torch.amp.GradScaler()
        def train(optimizers):
            for x, turn in elsewhere.data():
                scaler.scale(model(x)[0].sum()).backward()
                for index, each in enumerate(optimizers):
                    if turn is not None and index != turn:
                        continue
                    scaler.unscale_(each)
                for index, each in enumerate(optimizers):
                    if turn is not None and index != turn:
                        continue
                    scaler.step(each)
                    scaler.update()
                    each.zero_grad()
    """,
    "an opaque model is told whose turn it is, and may detach what it is handed back": """
        class Trainer:
            def __init__(self):
                self.both = elsewhere.gan().train()
            def generate(self, x):
                losses, out = self.both(x, mode="generator")
                sum(losses.values()).mean().backward()
                self.out = out
            def criticise(self, x):
                losses = self.both(x, mode="discriminator", given={"fake": self.out["fake"]})
                sum(losses.values()).mean().backward()
        trainer = Trainer()
        for step, x in enumerate(elsewhere.data()):
            if step % elsewhere.critic_steps == 0:
                trainer.generate(x)
            trainer.criticise(x)
            optimizer.step()
            optimizer.zero_grad()
    """,
    "only tensors among the arguments would make a builder use torch": """
        import numpy as np
        def build(*angles):
            use_torch = False
            if any([isinstance(each, torch.Tensor) for each in angles]):
                use_torch = True
            if use_torch:
                return torch.zeros(3, requires_grad=True) + 1
            return np.zeros(3)
        print(np.isnan(build(elsewhere.table["phi"], elsewhere.table["psi"])))
    """,
    "an opaque model may compute its weights once for all the passes before a step": """
        merged = elsewhere.merged_model()
        adam = torch.optim.Adam(merged.parameters())
        for step in range(100):
            merged.merge_weights()
            for x in elsewhere.tasks():
                merged(x).sum().backward(retain_graph=True)
            adam.step()
            adam.zero_grad()
    """,
    "an imported filter has no weights, though a loss was seen to come through it": """
        from elsewhere import blur2d
        for image, mask in elsewhere.data():
            print(blur2d(mask, 5).numpy())
            optimizer.zero_grad()
            blur2d(image, 5).sum().backward()
            optimizer.step()
    """,
    "one result of an opaque model is added up for a backward of its own": """
        net = elsewhere.detector()
        net.train()
        adam, pending = torch.optim.Adam(net.parameters()), 0
        for index, x in enumerate(elsewhere.data()):
            pose, root = net(x)
            adam.zero_grad()
            pose.mean().backward()
            adam.step()
            if pending > 0 and (index + 1) % 4 == 0:
                adam.zero_grad()
                pending.backward()
                adam.step()
                pending = 0.0
            else:
                pending += root.mean() / 4
    """,
    "layers are added to an opaque container, which may be a `ModuleList`": """
        class Net(elsewhere.Base):
            def __init__(self):
                super().__init__()
                self.blocks += [nn.Linear(3, 3), nn.Linear(3, 3)]
        class Other(nn.Module):
            def __init__(self):
                super().__init__()
                self.blocks = elsewhere.blocks() + [nn.Linear(3, 3), nn.Linear(3, 3)]
    """,
    "an attack wraps its input in a parameter, and opaque layers follow": """
        head, net = nn.Linear(3, 1), elsewhere.net()
        adam = torch.optim.Adam(head.parameters())
        def attack(x):
            style = nn.Parameter(x.mean(0))
            head(net.block(x * style)).sum().backward()
            shift = style.grad.detach()
            head.zero_grad()
            return shift
        for x in elsewhere.data():
            loss = head(x + attack(x)).sum()
            adam.zero_grad()
            loss.backward()
            adam.step()
    """,
    "an opaque input is frozen while it is clipped": """
        critic = elsewhere.critic()
        critic.train()
        states, actions = critic(elsewhere.sample())
        adam = torch.optim.Adam([actions])
        for step in range(20):
            actions.requires_grad_(True)
            adam.zero_grad()
            critic(actions).sum().backward()
            adam.step()
            actions.requires_grad_(False)
            actions.clamp_(-1, 1)
    """,
    "a latent starts as what an opaque encoder gives without grad": """
        import torchvision
        encoder = torchvision.models.resnet18()
        with torch.no_grad():
            latent = encoder(elsewhere.image())
        adam = torch.optim.Adam([latent.requires_grad_(True)])
        for step in range(100):
            adam.zero_grad()
            latent.pow(2).sum().backward()
            adam.step()
    """,
    "a head is set on an opaque network under a name that is not known": """
        trunk, head = elsewhere.network(), nn.Linear(3, 3)
        setattr(trunk, elsewhere.name(), head)
        adam = torch.optim.Adam(trunk.parameters())
        for x, y in elsewhere.data():
            adam.zero_grad()
            nn.functional.cross_entropy(head(trunk(x)), y).backward()
            adam.step()
    """,
    "a mask weights features that a hook has gathered": """
        for x in elsewhere.data():
            out = model(x)[0]
            loss = out.mean()
            for feature in elsewhere.hook.features:
                loss = loss + ((out > 0).float() * feature).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    """,
    "a spread batch may hold the target without which a network only samples": """
        class Diffusion(nn.Module):
            def __init__(self):
                super().__init__()
                self.denoise, self.duration = nn.Linear(3, 3), nn.Linear(3, 3)
            def forward(self, text, target=None):
                if target is None:
                    with torch.no_grad():
                        sample = self.denoise(text)
                else:
                    sample = self.denoise(target)
                return sample, self.duration(text)
        net = Diffusion()
        adam = torch.optim.Adam(net.parameters())
        for batch in elsewhere.data():
            sample, duration = net(*batch[2:])
            adam.zero_grad()
            (sample.abs().mean() + duration.abs().mean()).backward()
            adam.step()
    """,
    "an opaque criterion may detach the temperature that the last iteration made": """
        log_alpha, alpha = torch.zeros(1, requires_grad=True), 0.2
        for x in elsewhere.data():
            optimizer.zero_grad()
            elsewhere.critic_loss(model(x)[0], alpha).mean().backward()
            elsewhere.actor_loss(model(x)[0], alpha).mean().backward()
            optimizer.step()
            alpha = log_alpha.exp()
    """,
    "labels that have been reshaped are not None": """
        head = nn.Linear(3, 3)
        optimizer.add_param_group({"params": head.parameters()})
        def judge(features, labels=None):
            if labels is None:
                return head(features).detach().numpy()
            return nn.functional.cross_entropy(head(features), labels), labels
        for x, y in elsewhere.data():
            optimizer.zero_grad()
            out = model(x)[0]
            loss, _ = judge(out, y.reshape(-1).cuda())
            (loss + out.mean()).backward()
            optimizer.step()
    """,
    "an opaque optimizer steps by a method of its own": """
        def adapt(loader, net, optimizer):
            net.train()
            for x in loader:
                optimizer.zero_grad()
                net(x).mean().backward()
                optimizer.second_step()
    """,
    "an opaque algorithm runs the backward for its own optimizer": """
        def train(loader, net, algorithm):
            net.train()
            for x in loader:
                algorithm.optimizer.zero_grad()
                algorithm.backward(net(x).mean())
    """,
    "an opaque network is handed the loss, which then gets more terms": """
        def train(loader, net, criterion, optimizer):
            net.train()
            for x, y in loader:
                loss = sum([criterion(net(x), y), net(y)])
                for term in net.internal_losses(loss).values():
                    loss += term
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
    """,
    "a path that is only guessed gives a number for the loss": """
        for x in elsewhere.data():
            optimizer.zero_grad()
            model(x)
            loss = 0
            loss.mean().backward()
            optimizer.step()
    """,
    "a function is given a keyword that it does not take": """
        def as_array(x):
            return x.numpy()
        as_array(model(x)[0], deterministic=True)
    """,
    "a kernel writes to a parameter": """
        import taichi
        @taichi.kernel
        def fill(table):
            table[0] = 1.0
        fill(model.weight_ih_l0)
    """,
    "a kernel that is compiled with options writes to a parameter": """
        import numba
        @numba.njit(cache=True)
        def fill(table):
            table[0] = 1.0
        fill(model.weight_ih_l0)
    """,
    "an unknown helper gets the optimizer": """
        for x in elsewhere.data():
            model(x)[0].sum().backward()
            optimizer.step()
            elsewhere.finish(optimizer)
    """,
    "an unknown helper gets the optimizer, whatever it is called": """
        for x in elsewhere.data():
            model(x)[0].sum().backward()
            optimizer.step()
            elsewhere.save_checkpoint(model, optimizer)
    """,
    "an unknown helper gets the state": """
        hidden = None
        for x in elsewhere.data():
            out, hidden = model(x, elsewhere.cut(hidden))
            optimizer.zero_grad()
            out.sum().backward()
            optimizer.step()
    """,
    "a helper of another library has a step": """
        sync = elsewhere.LocalSGD(model)
        for x in elsewhere.data():
            model(x)[0].sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            sync.step()
    """,
    "a helper that is named after an optimizer steps once the cycle is over": """
        def train(net, loader, optimizer, local_sgd):
            for x in loader:
                net(x).sum().backward()
                optimizer.step()
                optimizer.zero_grad()
                local_sgd.step()
    """,
    "batches come from an unknown generator": """
        def update(policy, rollouts, optimizer):
            batches = rollouts.recurrent_generator()
            for observations, returns in batches:
                values = policy.evaluate(observations)
                optimizer.zero_grad()
                (values - returns).pow(2).mean().backward()
                optimizer.step()
    """,
    "rewards come from an environment": """
        env, memory = elsewhere.make(), []
        while not elsewhere.done():
            reward, _ = env.step(0)
            memory.append((reward, model(torch.ones(1, 3))[0].sum()))
        total = 0
        for reward, chance in memory[::-1]:
            total = reward + 0.9 * total
            (-chance * total).backward()
        optimizer.step()
    """,
    "an unknown model cuts its own memory": """
        def train(model, loader, optimizer):
            mems = ()
            for x in loader:
                result = model(x, *mems)
                loss, mems = result[0], result[1:]
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
    """,
    "a forward updates its caller's cache": """
        class Mixer(nn.Linear):
            def forward(self, x, cache=None):
                if cache is not None:
                    state = cache.states[0][:, 0]
                    x = state.float() * self.weight.exp()
                    state.copy_(x)
                return x
    """,
    "a forward makes its caller's cache, and updates it": """
        class Mixer(nn.Module):
            def __init__(self):
                super().__init__()
                self.decay = nn.Linear(3, 3)
            def forward(self, x, cache):
                cache.state = state = torch.zeros(3)
                state.copy_(state * self.decay(x))
                return state + x
    """,
    "the caller may have turned grad mode off": """
        def predict(x):
            return model(x)[0].numpy()
    """,
    "the error is provoked on purpose": """
        import pytest
        with pytest.raises(RuntimeError):
            model(torch.ones(1, 3))[0].numpy()
    """,
    "a record of the project's detaches itself in place": """
        class State:
            def detach(self):
                self.hidden = self.hidden.detach()
        def fit(decoder, batches):
            state = None
            for x in batches:
                optimizer.zero_grad()
                output, state = decoder(x, state)
                output.sum().backward()
                optimizer.step()
                state.detach()
    """,
    "only a parameter gets the flag itself": """
        def freeze(part):
            if isinstance(part, nn.Parameter):
                part.requires_grad = False
            else:
                part.requires_grad_(False)
        class Encoded(nn.Linear):
            def __init__(self):
                super().__init__(3, 3)
                self.encoding = elsewhere.Encoding()
                freeze(self.encoding)
            def forward(self, x):
                return self.encoding(x)
    """,
    "a list of optimizers is cleared, and they step by name": """
        class Trainer:
            def prepare(self):
                self.optimizer, self.points_optimizer = elsewhere.optimizers()
                self.optimizers = [self.optimizer, self.points_optimizer]
            def update(self):
                for optimizer in self.optimizers:
                    optimizer.zero_grad()
                self.loss.backward()
                self.optimizer.step()
                self.points_optimizer.step()
    """,
    "the optimizer is cleared, and its wrapper steps": """
        lars_optimizer = elsewhere.Lars(optimizer)
        for x in elsewhere.data():
            optimizer.zero_grad()
            model(x)[0].sum().backward()
            lars_optimizer.step()
    """,
    "an optimizer is cleared under another name": """
        def fit(trainer, optimizer, batches):
            for x in batches:
                trainer.optimizer.zero_grad()
                trainer.model(x).sum().backward()
                optimizer.step()
    """,
    "each entry of the result is replaced by its number": """
        def fit(network, batches):
            total = 0
            for x in batches:
                losses = network(x)
                losses["all"].backward()
                for name, value in losses.items():
                    losses[name] = value.item()
                total += losses["all"]
    """,
    "a group gets new parameters, which are cleared by hand": """
        points = nn.Parameter(torch.ones(3))
        optimizer = torch.optim.SGD([points], lr=0.1)
        optimizer.param_groups[0]["params"][0] = nn.Parameter(torch.ones(6))
        for x in elsewhere.data():
            elsewhere.render(x).sum().backward()
            optimizer.step()
            for group in optimizer.param_groups:
                for each in group["params"]:
                    each.grad = None
    """,
    "`add` of a tensor saves nothing": """
        def fit(field):
            shift = torch.zeros(1, requires_grad=True)
            optimizer = torch.optim.SGD([shift], lr=0.1)
            for _ in range(100):
                field = field.add(shift)
                field.sigmoid().sum().backward()
                optimizer.step()
                optimizer.zero_grad()
    """,
    "a minimiser takes a step of its own on the first loss": """
        def search(network, controller, minimiser, controller_optimizer, batches):
            for x in batches:
                network(x).sum().backward()
                minimiser.ascent_step()
                controller_optimizer.zero_grad()
                controller(x).sum().backward()
                controller_optimizer.step()
    """,
    "another method clears by hand": """
        class Learner:
            def __init__(self, network):
                self.optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
            def begin(self):
                for each in self.optimizer.param_groups[0]["params"]:
                    each.grad = None
            def learn(self, loss):
                loss.backward()
                self.optimizer.step()
    """,
    "an abstract method returns its error": """
        class Runner:
            def run(self, batch):
                return NotImplementedError
            def train(self, batches):
                for batch in batches:
                    losses = self.run(batch)["losses"]
                    losses["total"] /= 4
                    losses["total"].backward()
    """,
}
NARROW = {
    "saving": "torch.save(optimizer.state_dict(), 'last.pt')",
    "logging": "elsewhere.logger.info(optimizer)",
    "a call without the optimizer": "elsewhere.finish()",
}


@pytest.mark.parametrize("name", SILENT)
def test_silent_when(name):
    assert lint_text(HEAD + textwrap.dedent(SILENT[name])) == []


@pytest.mark.parametrize("name", NARROW)
def test_gradients_are_not_cleared_by(name):
    loop = "for x in elsewhere.data():\n    model(x)[0].sum().backward()\n    optimizer.step()\n"
    assert [each.code for each in lint_text(f"{HEAD}{loop}    {NARROW[name]}\n")] == ["AG401"]


def test_a_finding_that_rests_on_an_unknown_model_is_a_warning_that_says_so():
    (finding,) = lint_text("model.eval()\nprint(model(x).numpy())\n")
    assert (finding.code, finding.severity) == ("AG301", "warning")
    assert "opaque" in finding.assumption


def test_a_module_that_imports_itself_as_a_script_keeps_its_definitions(tmp_path):
    (tmp_path / "layer.py").write_text(
        "import torch\nclass Layer(torch.nn.Linear):\n    pass\n"
        "if __name__ == '__main__':\n    from layer import Layer\n"
    )
    main = tmp_path / "main.py"
    main.write_text("import torch\nfrom layer import Layer\nLayer(1, 1)(torch.ones(1)).numpy()\n")
    assert [each.code for each in lint_file(main)] == ["AG301"]


@pytest.mark.parametrize(("cleared", "codes"), [("d", ["AG401"]), ("g", []), ("both", [])])
def test_clearing_the_critic_does_not_clear_the_network_that_it_judges(cleared, codes):
    text = f"""import torch
def fit(g, d, both, g_optimizer, d_optimizer, batches):
    for z in batches:
        {cleared}.zero_grad()
        d(g(z)).sum().backward()
        g_optimizer.step()
        d.zero_grad()
        d(g(z).detach()).sum().backward()
        d_optimizer.step()
"""
    assert [each.code for each in lint_text(text)] == codes


def test_a_finding_that_rests_on_a_fused_kernel_says_so():
    text = HEAD + textwrap.dedent("""
        q = elsewhere.make().train()(elsewhere.x) * 2
        q += nn.functional.scaled_dot_product_attention(q, q, q)
        q.sum().backward()
    """)
    (finding,) = lint_text(text)
    assert finding.assumption.startswith("attention runs a fused kernel")


SECOND_OPTIMIZER = {
    "it is an item of a dict of optimizers, and its state is loaded": """
        def fit(critic, optimizers, batches):
            second = optimizers["discriminator"]
            second.load_state_dict(torch.load("d.pt"))
            for x in batches:
                critic(x).sum().backward()
                second.step()
    """,
    "only the attribute that holds it says what it is": """
        class Trainer:
            def __init__(self, critic, parts):
                self.critic, self.optimizer_d = critic, parts["D"]
            def fit(self, batches):
                for x in batches:
                    self.critic(x).sum().backward()
                    self.optimizer_d.step()
    """,
    "an opaque scheduler steps after the first is cleared": """
        critic, sched = elsewhere.critic(), elsewhere.schedule()
        critic.train()
        second = torch.optim.SGD(critic.parameters(), lr=0.1)
        for x in elsewhere.data():
            critic(model(x)[0]).sum().backward()
            optimizer.step()
            second.step()
            optimizer.zero_grad()
            sched.step()
    """,
    "its state is loaded, and it is named after its network": """
        critic = nn.Linear(3, 1)
        optimizer_d = elsewhere.Lion(critic.parameters())
        optimizer_d.load_state_dict(torch.load("d.pt"))
        for x in elsewhere.data():
            optimizer.zero_grad()
            critic(model(x)[0]).sum().backward()
            optimizer.step()
            optimizer_d.step()
    """,
    "a module holds it": """
        class Trainer(nn.Module):
            def __init__(self):
                super().__init__()
                self.critic = nn.Linear(3, 1)
                self.critic_optim = elsewhere.Lion(self.critic.parameters())
                self.cpu()
                print(len(list(self.parameters())))
            def fit(self):
                for x in elsewhere.data():
                    self.critic(x).sum().backward()
                    self.critic_optim.step()
        Trainer().fit()
    """,
    "an opaque base class makes it, and the step clears only the other": """
        class Pair(elsewhere.Base):
            def optimize(self):
                self.first_optimizer.zero_grad()
                self.first_loss().backward()
                self.first_optimizer.step()
                self.second_loss().backward()
                self.second_optimizer.step()
    """,
}


@pytest.mark.parametrize("name", SECOND_OPTIMIZER)
def test_an_opaque_optimizer_that_is_never_cleared_is_found(name):
    findings = lint_text(HEAD + textwrap.dedent(SECOND_OPTIMIZER[name]))
    assert [each.code for each in findings] == ["AG401"]


@pytest.mark.parametrize(("between", "codes"), [("pass", ["AG401"]), ("tidy(optimizers)", [])])
def test_opaque_code_may_clear_a_list_of_optimizers_that_it_is_handed(between, codes):
    program = f"""\
import torch
from elsewhere import tidy


def fit(model, optimizers, batches):
    for x in batches:
        {between}
        model(x).pow(2).mean().backward()
        for optimizer in optimizers:
            optimizer.step()
"""
    assert [each.code for each in lint_text(program)] == codes


LOOPS_AROUND_OPAQUE_CODE = {
    "a renderer that is made anew for each view clears nothing": (
        "AG401",
        """
        points = nn.Parameter(torch.rand(9, 3))
        adam = torch.optim.Adam([points])
        for camera in elsewhere.data():
            rasterizer = elsewhere.Rasterizer(camera)
            rasterizer(points).sum().backward()
            adam.step()
        """,
    ),
    "to look up the state of a parameter clears nothing": (
        "AG401",
        """
        for x in elsewhere.data():
            model(x)[0].sum().backward()
            print([optimizer.state.get(each) for each in model.parameters()])
            optimizer.step()
        """,
    ),
    "an opaque optimizer computes no gradients when it is made": (
        "AG403",
        """
        adam = elsewhere.Adam([{"params": list(model.parameters())}])
        for x in elsewhere.data():
            loss = model(x)[0].sum()
            adam.step()
        """,
    ),
    "the adversarial term is cut, beside a term from opaque code": (
        "AG302",
        """
        maker, critic = nn.Linear(3, 3), nn.Linear(3, 1)
        adams = [torch.optim.Adam(each.parameters()) for each in (maker, critic)]
        for x in torch.randn(8, 2, 3):
            fake = maker(x)
            verdict = critic(fake.detach()).mean()
            adams[0].zero_grad()
            (elsewhere.vgg(fake).mean() + fake.mean() - verdict).backward(retain_graph=True)
            adams[0].step()
            adams[1].zero_grad()
            (verdict - critic(x).mean()).backward()
            adams[1].step()
        """,
    ),
    "a criterion is told what a critic should say": (
        "AG102",
        """
        maker, critic, criterion = elsewhere.maker(), elsewhere.critic(), elsewhere.criterion()
        adams = torch.optim.Adam(maker.parameters()), torch.optim.Adam(critic.parameters())
        for x in elsewhere.data():
            fake = maker(x)
            adams[1].zero_grad()
            criterion(critic(fake), False).backward()
            adams[1].step()
            adams[0].zero_grad()
            criterion(critic(fake)[-1], True).backward()
            adams[0].step()
        """,
    ),
    "an opaque policy's old density keeps its graph": (
        "AG102",
        """
        policy, (state, action) = elsewhere.policy(), elsewhere.rollout()
        adam = torch.optim.Adam(policy.parameters())
        old = policy(state).log_prob(action)
        for turn in range(4):
            adam.zero_grad()
            (policy(state).log_prob(action) - old).exp().mean().backward()
            adam.step()
        """,
    ),
    "an environment's step clears no optimizer": (
        "AG401",
        """
        def fit(net, env, first_optimizer, second_optimizer):
            for x in elsewhere.data():
                first_optimizer.zero_grad()
                if x.is_last:
                    env.step(x)
                net(x).sum().backward()
                first_optimizer.step()
                second_optimizer.step()
        """,
    ),
    "an opaque list runs no backward": (
        "AG403",
        """
        history = elsewhere.load()["history"]
        for x in elsewhere.data():
            loss = model(x)[0].sum()
            optimizer.step()
            history.append(x.name)
        """,
    ),
    "a plot on request excuses no missing backward": (
        "AG403",
        """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--plot", action="store_true")
        args = parser.parse_args()
        for x in elsewhere.data():
            loss = model(x)[0].sum()
            optimizer.step()
            if args.plot:
                elsewhere.draw(x)
        """,
    ),
    "an average of opaque weights is kept by their names": (
        "AG104",
        """
        net = elsewhere.network()
        adam = torch.optim.Adam(net.parameters())
        shadow = {name: each.clone() for name, each in net.named_parameters()}
        for x in elsewhere.data():
            adam.zero_grad()
            net(x).mean().backward()
            adam.step()
            for name, each in net.named_parameters():
                shadow[name] = 0.9 * shadow[name] + 0.1 * each
        """,
    ),
    "criteria of an opaque network's results are copied to a new leaf": (
        "AG302",
        """
        def fit(net, adam):
            for x, y in elsewhere.data():
                losses = [nn.functional.mse_loss(each, y) for each in net(x)]
                adam.zero_grad()
                torch.tensor(losses, requires_grad=True).mean().backward()
                adam.step()
        """,
    ),
}


@pytest.mark.parametrize("name", LOOPS_AROUND_OPAQUE_CODE)
def test_found_although(name):
    code, text = LOOPS_AROUND_OPAQUE_CODE[name]
    assert [each.code for each in lint_text(HEAD + textwrap.dedent(text))] == [code]


def test_gradients_of_a_partly_known_network_are_read():
    program = """\
import elsewhere, torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.rest = nn.Linear(4, 4), nn.ModuleList(elsewhere.blocks())

    def forward(self, x):
        return elsewhere.run(self, x)

def measure(net):
    optimizer, total = torch.optim.SGD(net.parameters(), lr=0.1), 0
    for x in torch.randn(4, 8, 4):
        optimizer.zero_grad()
        nn.MSELoss()(x, net(x)).backward()
        for weight in net.parameters():
            total += weight{}.abs().sum()

measure(Net())
"""
    assert lint_text(program.format(".grad"), ["AG403"]) == []
    assert len(lint_text(program.format(".detach()"), ["AG403"])) == 1


def test_features_for_a_probe_are_no_training_pass():
    program = """\
import elsewhere, torch

def centres(net, loader):
    net.eval()
    with torch.no_grad():
        return [net(x) for x, y in loader]

def probe(loader):
    net = elsewhere.load()
    centres(net, loader)
    optimizer = torch.optim.SGD(net.fc.parameters(), lr=0.1)
    for x, y in loader:
        with torch.{}():
            features = net.feature(x)
        optimizer.zero_grad()
        torch.nn.CrossEntropyLoss()(torch.cat([features]), y).backward()
        optimizer.step()

probe(elsewhere.loader)
"""
    assert lint_text(program.format("no_grad"), ["AG503"]) == []
    assert len(lint_text(program.format("enable_grad"), ["AG503"])) == 1


def test_an_injected_gradient_keeps_the_graph_for_the_caller():
    program = """\
import elsewhere, torch

class Guide(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.vae = elsewhere.Autoencoder.from_pretrained("x")

    def train_step(self, pred_rgb):
        large = torch.nn.functional.interpolate(pred_rgb, (512, 512))
        latents = self.vae.encode(2 * large - 1).latent_dist.sample() * 0.18
        latents.backward(gradient=torch.randn_like(latents), retain_graph=True)
"""
    assert lint_text(program, ["AG103"]) == []


ONLY_FOR_AN_INPUT = """
import torch, elsewhere
net = torch.nn.Linear(3, 3)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in elsewhere.data():
    points = torch.zeros(3, requires_grad=True)
    net(elsewhere.Mesh(points).render()).sum().backward()
    slope = points.grad
    LATER
"""


@pytest.mark.parametrize(
    ("later", "code"),
    [
        ("print(slope)", "AG403"),
        ("optimizer.zero_grad(); (net(x) * slope).sum().backward(); optimizer.step()", "AG402"),
    ],
)
def test_the_gradient_of_an_input_may_come_through_opaque_code(later, code):
    text = ONLY_FOR_AN_INPUT.replace("LATER", later)
    assert lint_text(text) == []
    assert [each.code for each in lint_text(text.replace("points.grad", "1"))] == [code]


def test_an_optimizer_of_parts_that_the_model_lacks_misses_nothing():
    text = """
import torch, elsewhere
class Flat(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(3, 1)
    def forward(self, x):
        return self.head(x)
model = Flat()
optimizer = torch.optim.SGD(model.trunk.parameters(), lr=0.1)
for x in elsewhere.data():
    model.train()
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
"""
    assert lint_text(text) == []


def test_an_optimizer_that_opaque_code_has_had_once_keeps_its_groups():
    text = """
elsewhere.show(optimizer.param_groups)
for x in elsewhere.data():
    model(x)[0].sum().backward()
    optimizer.step()
"""
    assert [each.code for each in lint_text(HEAD + text)] == ["AG401"]


def test_each_loss_of_an_opaque_gan_may_be_cleared_from_the_other_network():
    text = """
import torch, elsewhere
gan = elsewhere.gan()
parts = gan.module.maker, gan.module.critic
adams = [torch.optim.Adam(part.parameters()) for part in parts]
gan.train()
def update(adam, step):
    if (step + 1) % elsewhere.window == 0:
        adam.step()
        adam.zero_grad()
for step, x in enumerate(elsewhere.data()):
    gan(x)["loss"].backward()
    update(adams[1], step)
    adams[0].zero_grad()
    gan(x)["loss"].backward()
    update(adams[0], step)
    adams[1].zero_grad()
"""
    assert lint_text(text) == []


@pytest.mark.parametrize(
    ("cleared", "other", "codes"),
    [
        ("list(net.choices.values())", "[net.choices['depth']]", []),
        ("net.parameters()", "[net.temperature]", []),
        ("net.parameters()", "net.architecture()", []),
        ("net.weights", "net.weights[:2]", []),
        ("net.trainable()", "net.trainable()", []),
        ("net.weights", "net.gates", ["AG401"]),
        ("net.trainable()", "net.architecture()", ["AG401"]),
    ],
)
def test_an_optimizer_may_clear_another_whose_weights_are_among_its_own(cleared, other, codes):
    text = f"""
import torch
def fit(net, batches):
    first, second = torch.optim.Adam({cleared}), torch.optim.Adam({other})
    for x in batches:
        first.zero_grad()
        net(x).sum().backward()
        first.step()
        second.step()
"""
    assert [each.code for each in lint_text(text)] == codes


@pytest.mark.parametrize(
    ("afterwards", "codes"),
    [
        ("state.truncate()", []),
        ("elsewhere.cut(state)", []),
        ("state.cell.hidden = state.cell.hidden.detach()", []),
        ("state[0][1] = state[0][1].data", []),
        ("state['hidden'] = elsewhere.cut(state['hidden'])", []),
        ("state.hidden = None", []),
        ("elsewhere.show(output)", ["AG101"]),
        ("print(state)", ["AG101"]),
    ],
)
def test_an_opaque_state_may_be_a_record_that_is_cut_in_place(afterwards, codes):
    text = f"""import torch, elsewhere
def fit(net, optimizer, batches):
    state = None
    for x in batches:
        optimizer.zero_grad()
        output, state = net(x, state)
        output.sum().backward()
        optimizer.step()
        {afterwards}
"""
    assert [each.code for each in lint_text(text)] == codes


@pytest.mark.parametrize(
    ("start", "codes"),
    [
        ("trainer.call_hook('before_epoch')", []),
        ("trainer.net.switch('train')", []),
        ("trainer.net.apply(lambda each: each.train())", []),
        ("getattr(trainer.net, trainer.phase)()", []),
        ("trainer.log(epoch)", ["AG503"]),
        ("optimizer.shuffle()", ["AG503"]),
    ],
)
def test_a_command_to_an_opaque_network_or_its_owner_may_switch_its_mode(start, codes):
    text = f"""import torch
def fit(trainer, optimizer, batches):
    trainer.net.train()
    for epoch in range(100):
        {start}
        for x in batches:
            optimizer.zero_grad()
            trainer.net(x).sum().backward()
            optimizer.step()
        trainer.net.eval()
        with torch.no_grad():
            print(trainer.net(batches))
"""
    assert [each.code for each in lint_text(text)] == codes


def test_a_window_is_erased_if_neither_of_two_opaque_networks_is_spared():
    text = """import torch
def fit(encoder, decoder, batches):
    first, second = torch.optim.Adam(encoder.parameters()), torch.optim.Adam(decoder.parameters())
    for i, x in enumerate(batches):
        first.zero_grad()
        second.zero_grad()
        decoder(encoder(x)).sum().backward()
        if (i + 1) % 2 == 0:
            first.step()
            second.step()
"""
    assert [each.code for each in lint_text(text)] == ["AG402"]


def test_an_optimizer_that_is_named_by_a_setting_is_not_taken_for_a_class_of_the_project():
    text = """import torch, elsewhere
class Policy(torch.nn.Linear):
    pass
def fit(cfg, batches):
    policy = Policy(3, 3)
    optimizer = eval(cfg.optimizer.name)(policy.parameters())
    for x in batches:
        policy(x).sum().backward()
        optimizer.step()
"""
    assert [each.code for each in lint_text(text)] == ["AG401"]


def test_a_total_is_followed_through_a_defaultdict_with_numbered_keys():
    text = f"""{HEAD}from collections import defaultdict
for x in elsewhere.data():
    losses = defaultdict(int)
    for i in range(x.shape[0]):
        losses[f"step_{{i}}"] = model(x)[0].sum()
    losses["total"] = sum(losses[f"step_{{i}}"] for i in range(x.shape[0]))
    losses["total"].backward()
    optimizer.step()
"""
    assert [each.code for each in lint_text(text)] == ["AG401"]


def test_a_message_does_not_list_each_part_that_was_picked_only_to_go_on():
    parts = ", ".join(f"eval(cfg.part{n})(3, 3)" for n in range(8))
    text = f"""import torch
class Plain(torch.nn.Linear): pass
class Fancy(torch.nn.Linear): pass
def fit(cfg, batches):
    net = torch.nn.Sequential({parts})
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for x in batches:
        net(x).sum().backward()
        optimizer.step()
"""
    (finding,) = lint_text(text)
    assert finding.message == "`optimizer` steps again on gradients that were not cleared"


def test_an_evaluation_before_the_first_backward_does_not_hide_its_leak():
    text = textwrap.dedent("""
        net = elsewhere.network()
        second = torch.optim.SGD(net.parameters(), lr=0.1)
        for epoch in range(100):
            total = 0.0
            for x, y in elsewhere.held_out():
                _, energy = net(x)
                total += nn.functional.mse_loss(energy, y)
            for x, y in elsewhere.data():
                _, energy = net(x)
                second.zero_grad()
                nn.functional.mse_loss(energy, y).backward()
                second.step()
    """)
    assert [each.code for each in lint_text(HEAD + text)] == ["AG104"]


def test_an_optimizer_that_a_module_holds_is_not_taken_for_one_of_its_layers():
    text = textwrap.dedent("""
        class Coder(nn.Module):
            def __init__(self, encoder, encoder_optimizer):
                super().__init__()
                self.encoder, self.encoder_optimizer = encoder, encoder_optimizer
            def fit(self, x):
                self.encoder_optimizer.zero_grad()
                self.encoder(x).sum().backward()
                self.weights = list(self.parameters())
                self.encoder_optimizer.zero_grad()
                self.encoder_optimizer.step()
    """)
    assert [each.code for each in lint_text(HEAD + text)] == ["AG402"]
