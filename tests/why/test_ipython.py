"""`%load_ext autolint`, in a real kernel."""

import os
import re
from importlib.util import find_spec

import pytest
from why_support import HERE

manager = pytest.importorskip("jupyter_client.manager")
pytest.importorskip("ipykernel")
pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="the cells need torch")

SETUP = """\
import torch
from torch import nn
cell = nn.GRUCell(4, 4)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
"""
LOOP = """\
state = None
for x in torch.randn(50, 1, 4):
    state = cell(x, state)
    optimizer.zero_grad()
    state.sum().backward()
    optimizer.step()
"""


class Kernel:
    def __init__(self, client):
        self._client = client

    def run(self, code):
        """Leaves the reply's `status` and `count`, and the `kinds` and `text` of its output."""
        messages = []
        reply = self._client.execute_interactive(
            code, output_hook=messages.append, timeout=300, stop_on_error=False
        )["content"]
        self.status, self.count = reply["status"], reply["execution_count"]
        shown = [each for each in messages if each["msg_type"] in ("stream", "error")]
        self.kinds = [each["msg_type"] for each in shown]
        text = "".join(each["content"].get("text", "") for each in shown)
        self.text = re.sub(r"\x1b\[[\d;]*m", "", text)
        return self


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    paths = {"PYTHONPATH": str(HERE.parent.parent), "IPYTHONDIR": str(folder / ".ipython")}
    kernel, client = manager.start_new_kernel(300, cwd=folder, env=os.environ | paths)
    yield client
    client.stop_channels()
    kernel.shutdown_kernel(now=True)


@pytest.fixture
def kernel(client):
    """A session that starts with the extension loaded after its first cell."""
    kernel = Kernel(client)
    kernel.run("get_ipython().reset()")
    kernel.run(SETUP)
    assert kernel.run("%reload_ext autolint").status == "ok"
    return kernel


def test_the_cause_stands_under_the_error(kernel):
    kernel.run(LOOP)
    assert kernel.status == "error" and kernel.kinds[0] == "error"
    assert kernel.kinds.count("error") == kernel.text.count("The cause:") == 1
    assert f"session:cell {kernel.count}:3:5: AG101 `state`" in kernel.text


def test_the_cells_count_in_the_order_in_which_they_ran(kernel):
    kernel.run("loss = cell(torch.ones(1, 4)).sum()")
    assert kernel.run("loss.backward()").text == ""
    kernel.run("loss.backward()")
    assert f"session:cell {kernel.count}:1:1: AG102" in kernel.text
    assert f"This cell has run before, as In [{kernel.count - 1}]" in kernel.text


def test_what_an_error_kept_from_running_does_not_count(kernel):
    kernel.run("out = cell(torch.ones(1, 4)).exp()\nmisspelt\nout += 1")
    assert kernel.status == "error" and kernel.text == ""
    kernel.run("out *= 2\nout.sum().backward()")
    assert f"session:cell {kernel.count}:1:1: AG201" in kernel.text


def test_it_changes_no_state(kernel):
    state = (
        "import gc, os, sys\nprint([n for n in globals() if n[0] != '_' and n != 'out'],"
        " gc.isenabled(), sys.getrecursionlimit(), torch.get_rng_state().sum(), os.listdir())"
    )
    before = kernel.run(state).text
    assert "AG301" in kernel.run("cell(torch.ones(1, 4)).numpy()").text
    kernel.run("%autolint")
    assert kernel.run(state).text == before
    assert "numpy()" in kernel.run("print(sys.last_value)").text


def test_the_magic_checks_the_cells_as_they_now_stand(kernel):
    repaired = LOOP.replace("cell(x, state)", "cell(x)")
    kernel.run(LOOP)
    assert "AG101" in kernel.run("%autolint").text
    kernel.run(repaired.replace("    optimizer.zero_grad()\n", ""))
    assert "AG401" in kernel.run("%autolint flat-loss").text
    kernel.run(repaired)
    assert "no findings" in kernel.run("%autolint").text
