"""Regenerate the probed tables from the installed torch: `python -m tools.probe_ops`."""

from __future__ import annotations

import sys

import torch

from autolint.autograd.edges import EDGES
from autolint.models.tensor.distribution_table import DISTRIBUTIONS
from autolint.models.tensor.optable import COPIES, TABLE
from tools.probing.distributions import probe_distributions
from tools.probing.edges import probe_edges, render_edges
from tools.probing.functional import FUNCTIONAL
from tools.probing.functions import FUNCTIONS
from tools.probing.layouts import probe_layouts
from tools.probing.table import probe_rows, render, spellings


def main() -> int:
    rows = probe_rows()
    TABLE.write_text(render(rows), encoding="utf-8")
    print(f"wrote {len(rows)} rows from torch {torch.__version__} to {TABLE}")
    EDGES.write_text(render_edges(probe_edges()), encoding="utf-8")
    COPIES.write_text(render(probe_layouts()), encoding="utf-8")
    DISTRIBUTIONS.write_text(render(probe_distributions()), encoding="utf-8")
    names = [name for family in (*FUNCTIONS, *FUNCTIONAL) for name in family.names]
    missing = [name for name in names if not any(row in rows for row in spellings(name))]
    if missing:
        print("torch accepted no probe of:", *missing, file=sys.stderr)
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
