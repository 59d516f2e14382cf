"""Tiny programs with obvious bugs, and ways to lay them out and run the command on them."""

import json
import subprocess
import sys
from pathlib import Path

CLEAN = "import torch\n\nprint(torch.ones(2))\n"

NUMPY = """\
import torch

model = torch.nn.Linear(2, 1)
x = torch.ones(2)
out = model(x).numpy()
"""
NUMPY_FIXED = NUMPY.replace(".numpy()", ".detach().numpy()")

LOOP = """\
import torch

model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(10):
    loss = model(torch.ones(2)).sum()
    loss.backward()
    optimizer.step()
"""

BOTH = LOOP + "out = model(torch.ones(2)).numpy()\n"

# The bug in USER shows only if its import of MODEL is found.
MODEL = "import torch\n\nmodel = torch.nn.Linear(2, 1)\n"
USER = "import torch\nfrom nets import model\n\nout = model(torch.ones(2)).numpy()\n"

# The cause is in SHOWN, which has no finding by itself.
SHOWN = "def show(scores):\n    return scores.numpy()\n"
SHOW = MODEL + "from shown import show\n\nshow(model(torch.ones(2)))\n"


def notebook(code):
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": ["# Title"]},
        {
            "cell_type": "code",
            "execution_count": 1,
            "metadata": {},
            "outputs": [],
            "source": code.splitlines(keepends=True),
        },
    ]
    return json.dumps(
        {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}, indent=1
    )


def write(files):
    for name, content in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def start(*arguments, **options):
    """The command as a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-m", "autolint", *arguments], **pipes | options)
