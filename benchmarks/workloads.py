"""Training programs of any size, to show how the time grows. All but the last are correct."""

from __future__ import annotations

from pathlib import Path

_TRAINER = """

class Net{n}(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.inner = torch.nn.Linear(width, width)
        self.head = torch.nn.Linear(width, 1)

    def forward(self, x):
        return self.head(torch.relu(self.inner(x)) + x)


def train{n}(loader, epochs):
    model = Net{n}(8)
    optimizer = torch.optim.Adam(model.parameters())
    total = 0.0
    for epoch in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.mse_loss(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss.item()
    return total

"""
_MODEL = """import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
{made}
    def forward(self, x):
{applied}        return x


"""
_LOOP = """import torch

layer = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
for step in range(100):
    x = torch.randn(4, 8)
{calls}    optimizer.zero_grad()
    x.sum().backward()
    optimizer.step()
"""


def _module(lines: int, first: int = 0) -> str:
    count = lines // _TRAINER.count("\n")
    return "import torch\n" + "".join(_TRAINER.format(n=first + n) for n in range(count))


def many_files(folder: Path, count: int) -> None:
    """Each is 300 lines long, and no two are the same."""
    for number in range(count):
        (folder / f"train_{number}.py").write_text(_module(300, first=number))


def many_lines(folder: Path, count: int) -> None:
    (folder / "train.py").write_text(_module(count))


def many_calls(folder: Path, count: int) -> None:
    (folder / "train.py").write_text(_LOOP.format(calls="    x = layer(x)\n" * count))


def many_layers(folder: Path, count: int) -> None:
    made = "".join(f"        self.layer{n} = torch.nn.Linear(8, 8)\n" for n in range(count))
    applied = "".join(f"        x = torch.relu(self.layer{n}(x))\n" for n in range(count))
    model = _MODEL.format(made=made, applied=applied)
    loop = _LOOP.format(calls="    x = layer(x)\n").replace("torch.nn.Linear(8, 8)", "Net()")
    (folder / "train.py").write_text(model + loop)


def many_flags(folder: Path, count: int) -> None:
    """Each flag adds a term to the loss, so each is worth an execution."""
    flags = "".join(f'parser.add_argument("--f{n}", action="store_true")\n' for n in range(count))
    terms = "".join(f"    if args.f{n}:\n        x = x + layer(x)\n" for n in range(count))
    parser = f"import argparse\n\nparser = argparse.ArgumentParser()\n{flags}"
    loop = _LOOP.format(calls=f"    x = layer(x)\n{terms}")
    (folder / "train.py").write_text(f"{parser}args = parser.parse_args()\n{loop}")


def large_project(folder: Path, lines: int) -> tuple[Path, Path]:
    """Pairs of a module of 300 lines and a script that trains its model. Gives one pair."""
    (folder / "pyproject.toml").touch()
    for number in range(lines // 300):
        (folder / f"model_{number}.py").write_text(_module(300, first=number))
        loop = _LOOP.format(calls="    x = layer(x)\n").replace("torch.nn.Linear(8, 8)", "Net(8)")
        taking = f"from model_{number} import Net{number} as Net\n"
        (folder / f"train_{number}.py").write_text(taking + loop)
    return folder / "model_0.py", folder / "train_0.py"


def many_findings(folder: Path, count: int) -> None:
    """Each trainer has one bug, with a fix to verify."""
    text = _module(count * _TRAINER.count("\n"))
    (folder / "train.py").write_text(text.replace("            optimizer.zero_grad()\n", ""))
