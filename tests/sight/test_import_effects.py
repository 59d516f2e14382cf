"""An imported file's body is not run, but what it does to torch itself is respected."""

import subprocess
import sys

import pytest

from tests.linting import lint_file

SCRIPT = "import torch, loading\nprint(torch.nn.Linear(3, 1)(torch.ones(3)).numpy())\n"
PATCH = "convert = torch.Tensor.numpy\ntorch.Tensor.numpy = lambda self: convert(self.detach())"
CALLS_A_FUNCTION = """
import torch, loading
class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x
print(Double()(torch.ones(3)))
"""


@pytest.mark.parametrize(
    ("setting_up", "fails"),
    [
        ("torch.set_grad_enabled(False)", False),
        ("torch.no_grad().__enter__()", False),
        (PATCH, False),
        ("torch.set_grad_enabled(False)\ntorch.set_grad_enabled(True)", True),
        ("with torch.set_grad_enabled(False):\n    pass", True),
        ("torch.Tensor.__repr__ = lambda self: 'a tensor'", True),
    ],
)
def test_the_verdict_is_that_of_torch(setting_up, fails, tmp_path):
    (tmp_path / "setting_up.py").write_text(f"import torch\n{setting_up}\n")
    (tmp_path / "loading.py").write_text("import setting_up\n")
    (script := tmp_path / "predict.py").write_text(SCRIPT)
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert ("requires grad" in run.stderr, run.returncode) == (fails, int(fails))
    assert [each.code for each in lint_file(script)] == ["AG301"] * fails


def test_a_bug_that_needs_no_graph_is_still_reported(tmp_path):
    (tmp_path / "loading.py").write_text("import torch\ntorch.set_grad_enabled(False)\n")
    (script := tmp_path / "predict.py").write_text(CALLS_A_FUNCTION)
    assert [each.code for each in lint_file(script)] == ["AG701"]
