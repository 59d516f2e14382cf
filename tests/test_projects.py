"""Projects as they are laid out, and where a finding is placed when it spans files."""

import pytest

from autolint import check_paths

HELPER = "def show(scores):\n    return scores.numpy()\n"
SCRIPT = "import torch\n{}\nshow(torch.nn.Linear(1, 1)(torch.ones(1)))\n"
LAYOUTS = {
    "beside its module": {"helper.py": HELPER, "main.py": "from helper import show"},
    "a star import": {"helper.py": HELPER, "main.py": "from helper import *"},
    "a src layout": {
        "src/pkg/__init__.py": "from .helper import show",
        "src/pkg/helper.py": HELPER,
        "scripts/main.py": "from pkg import show",
    },
    "a relative import": {
        "pkg/__init__.py": "",
        "pkg/helper.py": HELPER,
        "pkg/run/main.py": "from ..helper import show",
    },
    "a folder that the script puts on the path": {
        ".git/HEAD": "",
        "code/tools/helper.py": HELPER,
        "scripts/main.py": "import os, sys\n"
        "sys.path.append(os.path.join(ROOT, '..', 'code', 'tools'))\nfrom helper import show",
    },
    "a folder that `_init_paths` puts on the path": {
        "lib/views/helper.py": HELPER,
        "main.py": "import _init_paths\nfrom views.helper import show",
    },
    "a package without `__init__`, which has a module of its own name": {
        "utils/utils.py": "",
        "utils/helper.py": HELPER,
        "utils/shown.py": "from utils.helper import show",
        "main.py": "from utils.shown import show",
    },
    "a module whose neighbour has the name of the script's": {
        "helper.py": HELPER,
        "agent/helper.py": "def show(scores):\n    pass\n",
        "agent/shown.py": "from helper import show",
        "main.py": "from agent.shown import show",
    },
    "a file that imports its own folder": {
        "helper.py": HELPER,
        "agent/helper.py": "def show(scores):\n    pass\n",
        "agent/main.py": "import agent.helper\nfrom helper import show",
    },
    "an import cycle": {
        "helper.py": f"import main\n{HELPER}",
        "main.py": "from helper import show",
    },
    "a base class elsewhere": {
        "helper.py": "class Base:\n    def show(self, scores):\n        return scores.numpy()\n",
        "main.py": "import helper\nclass Shown(helper.Base): pass\nshow = Shown().show",
    },
}


def write(root, files):
    (root / "pyproject.toml").write_text("")
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(SCRIPT.format(text) if name.endswith("main.py") else text)
    return next(root.rglob("main.py"))


def places(findings):
    return [(each.span.path.rpartition("/")[2], each.code) for each in findings]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_finding_sits_at_the_cause_if_that_file_is_checked_too(layout, tmp_path):
    write(tmp_path, LAYOUTS[layout])
    assert places(check_paths([tmp_path])) == [("helper.py", "AG301")]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_otherwise_it_sits_at_the_call_and_points_there(layout, tmp_path):
    findings = check_paths([write(tmp_path, LAYOUTS[layout])])
    assert places(findings) == [("main.py", "AG301")]
    assert findings[0].notes[0].span.path.endswith("helper.py")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_module_alone_is_checked_through_its_script(layout, tmp_path):
    write(tmp_path, LAYOUTS[layout])
    assert places(check_paths([next(tmp_path.rglob("helper.py"))])) == [("helper.py", "AG301")]


def test_a_noqa_at_the_cause_silences_it_from_any_file(tmp_path):
    files = {
        "helper.py": HELPER.replace("()\n", "()  # noqa: AG301\n"),
        "main.py": "from helper import *",
    }
    assert list(check_paths([write(tmp_path, files)])) == []
    assert list(check_paths([tmp_path])) == []


def test_a_base_class_in_another_file_may_register_the_layers_later(tmp_path):
    base = (
        "import torch\nclass Adapters(torch.nn.Module):\n    def attach(self):\n"
        "        for name, each in enumerate(self.layers):\n"
        "            self.add_module(str(name), each.requires_grad_(True))\n"
    )
    own = (
        "import torch\nfrom base import Adapters\nclass Own(Adapters):\n    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.layers = [torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)]\n"
    )
    (tmp_path / "base.py").write_text(base)
    (tmp_path / "own.py").write_text(own)
    assert check_paths([tmp_path]) == []


@pytest.mark.parametrize(("name", "codes"), [("test_saving.py", []), ("saving.py", ["AG401"])])
def test_a_test_may_take_two_steps_without_clearing(name, codes, tmp_path):
    step = "    net(torch.ones(1)).backward()\n    optimizer.step()\n"
    (tmp_path / name).write_text(
        "import torch\ndef test_resuming():\n    net = torch.nn.Linear(1, 1)\n"
        f"    optimizer = torch.optim.SGD(net.parameters())\n{step}{step}"
    )
    assert [each.code for each in check_paths([tmp_path])] == codes


@pytest.mark.parametrize(("folder", "found"), [("speech-main", ["AG301"]), ("other-main", [])])
def test_a_repository_that_is_a_package_may_be_unpacked_with_a_suffix(folder, found, tmp_path):
    (root := tmp_path / folder).mkdir()
    files = {"__init__.py": "", "helper.py": HELPER, "main.py": "from speech.helper import show"}
    assert [each.code for each in check_paths([write(root, files)])] == found


@pytest.mark.parametrize(("beside", "found"), [("os", [("loop.py", "AG301")]), ("paddle", [])])
def test_a_launcher_runs_though_torch_is_two_imports_away(beside, found, tmp_path):
    files = {
        "pyproject.toml": "",
        "launch.py": "import sys\ndef main():\n    from factory import create\n"
        "    create().show()\nmain()\n",
        "factory.py": f"import {beside}\nfrom loop import Shown, Net\n"
        "def create():\n    return Shown(Net(1, 1))\n",
        "loop.py": "from torch import ones\nfrom torch.nn import Linear as Net\nclass Shown:\n"
        "    def __init__(self, net):\n        self.net = net\n"
        "    def show(self):\n        return self.net(ones(1)).numpy()\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert places(check_paths([tmp_path])) == found


@pytest.mark.parametrize(
    ("helper", "marks", "found"),
    [
        ("packages/speech/speech", ["packages/speech/setup.py"], ["AG301"]),
        ("speech/src/speech", ["speech/pyproject.toml", "demo/pyproject.toml"], ["AG301"]),
        ("speech", ["demo/setup.py"], ["AG301"]),
        ("packages/speech/speech", [], []),
    ],
)
def test_a_project_imports_from_the_repository_around_it(helper, marks, found, tmp_path):
    files = {f"{helper}/helper.py": HELPER, "demo/main.py": "from speech.helper import show"}
    write(tmp_path, dict.fromkeys([".git/HEAD", *marks], "") | files)
    assert [each.code for each in check_paths([tmp_path])] == found
