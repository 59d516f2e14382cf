"""Tiny programs, and environments that are made from what is installed, without a network."""

import os
import re
import shutil
import subprocess
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]

MODEL = """\
import torch

model = torch.nn.Linear(2, 1)
x = torch.ones(4, 2)
"""
NUMPY_BUG = MODEL + "y = model(x).numpy()\n"
NUMPY_FIXED = MODEL + "y = model(x).detach().numpy()\n"
CRASHES_LIBCST = "import torch\nx = " + " + ".join(["torch.pi"] * 30_000) + "\n"
NO_ZERO_GRAD = (
    MODEL
    + """\
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(100):
    loss = model(x).sum()
    loss.backward()
    optimizer.step()
"""
)
# The cause is on line 11 of the model, and only the loop in the other file shows it.
CARRYING_MODEL = """\
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = torch.nn.Linear(2, 2)
        self.state = torch.zeros(2)

    def advance(self, x):
        self.state = self.cell(x + self.state)
        return self.state
"""
MENDED_MODEL = CARRYING_MODEL.replace("x + self.state", "x + self.state.detach()")
TRAINING_LOOP = """\
import torch
from model import Net

net = Net()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for batch in torch.ones(100, 2):
    optimizer.zero_grad()
    net.advance(batch).sum().backward()
    optimizer.step()
"""


def write_two_files(folder, model=CARRYING_MODEL):
    (folder / "model.py").write_text(model)
    (folder / "train.py").write_text(TRAINING_LOOP)


def run(*command, cwd, env=None, status=0, stdin=None):
    """`env` is added to an environment in which neither git nor Python sees this checkout."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GIT_", "PIP_", "PYTHON")) and name != "FORCE_COLOR"
    }
    git = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        git |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"}
    pip = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env={**inherited, **git, **pip, **(env or {})},
        input=stdin or "",
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def link_distributions(requirements, folder):
    """Fill `folder` with links to these installed distributions, theirs, and no others."""
    for requirement in map(Requirement, requirements):
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        installed = distribution(requirement.name)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(installed.locate_file(top))
        link_distributions(installed.requires or [], folder)
    return folder


def recipe(language, containing):
    """A block of code, as the manual gives it."""
    page = (ROOT / "docs/integrations.md").read_text("utf-8")
    blocks = re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    return next(block for block in blocks if containing in block)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")
