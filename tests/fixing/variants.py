"""The small programs in `programs/`, each with a bug and the lines that its repair must hold.

`<<` marks a line of the buggy program only, and `>>` one of the repaired program only. A program
without a `>>` or `<<` line must get words, and no edit.
"""

from pathlib import Path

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

_BLOCKS = (
    block.partition("\n")
    for path in sorted(Path(__file__).with_name("programs").glob("*.txt"))
    for block in path.read_text(encoding="utf-8").strip("\n").split("\n\n")
)
VARIANTS = {title.removeprefix("# "): program + "\n" for title, _, program in _BLOCKS}


def sides(program):
    """The program before and after its repair."""

    def side(kept, dropped):
        lines = (each for each in program.splitlines(True) if not each.startswith(dropped))
        return PRELUDE + "".join(each.removeprefix(kept) for each in lines)

    return side("<<", ">>"), side(">>", "<<")
