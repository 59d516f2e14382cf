"""Small projects in which one of two networks has a bug, and is reached only by its name."""

from textwrap import dedent

from autolint.analysis.exploration import Explorer
from autolint.analysis.validation import validate
from autolint.config.options import Wrappers
from autolint.project.workspace import Workspace
from autolint.source.reading import read_source
from tests.linting import default_codes

# `$NET(Name)` and `$BAD(Name)` expand to a class, `$LOOP` to the training of `model`.
NETWORK = """class {name}({base}):
    def __init__(self, width=4, **options):
        super().__init__()
        self.layer = nn.Linear(width, width)
    def forward(self, x):
        gate = torch.sigmoid(self.layer(x))
        {line}
        return gate"""
LOOP = """optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.randn(3, 2, 4):
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()"""
HEADER = "import argparse, importlib, os, sys, torch\nfrom torch import nn\n"


def _expanded(line, buggy):
    text = line.strip()
    if text.startswith(("$NET(", "$BAD(")):
        name, _, base = text[5:-1].partition(", ")
        write = "gate *= 2" if buggy and text.startswith("$BAD") else "gate = gate * 2"
        text = NETWORK.format(name=name, base=base or "nn.Module", line=write)
    elif text == "$LOOP":
        text = LOOP
    indent = line[: len(line) - len(line.lstrip())]
    return "\n".join(indent + each for each in text.split("\n"))


def write(folder, project, buggy=True):
    """`project` is the text of `train.py`, then of each other file after a line `--- name`."""
    (folder / "pyproject.toml").touch()
    for part in f"train.py\n{dedent(project)}".split("\n--- "):
        name, _, text = part.partition("\n")
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = "\n".join(_expanded(line, buggy) for line in text.split("\n"))
        path.write_text(HEADER * name.endswith(".py") + lines + "\n", encoding="utf-8")
    return folder / "train.py"


def explorer_of(script):
    workspace = Workspace()
    return Explorer(workspace.parse(read_source(script)), workspace, Wrappers())


def findings(script):
    """The code of each finding, with the configuration that shows it."""
    explorer = explorer_of(script)
    confirmed = validate(explorer, explorer.all(summarised=True), default_codes())
    return [(report.code, trace.path_condition.configuration) for report, trace in confirmed]
