"""The four formats, and the command around them."""

import html
import io
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from autolint.cli import main
from autolint.cli.graph import show
from tests.cases import FIXTURES
from tests.graph.graph_support import rendered, view, written

MARKUP = '''loss = net(x * len("""[red]:100: <b>&amp;\\N{TILDE}`*é*`%%{#35;|\x1b"""))'''
ON_ONE_LINE = MARKUP.replace("\x1b", "\\x1b")


@pytest.fixture
def awkward(tmp_path):
    return view(
        written(tmp_path, f"net, x = nn.Linear(1, 1), torch.ones(1)\n{MARKUP}\nloss.backward()")
    )


def squeezed(text):
    return "".join(text.split())


def test_the_tree_shows_the_text_as_it_is(awkward):
    assert ON_ONE_LINE in rendered(awkward)


def test_the_tree_fits_an_ascii_stream_and_takes_colour(awkward):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    show(awkward, "full", stream, color=True)
    stream.seek(0)
    text = stream.read()
    assert "|- " in text and "\\xe9" in text and "\x1b[1m" in text


def test_mermaid_gets_no_markup_from_the_text(awkward):
    label = re.search(r'w1s1\["(.*)"\]:::', rendered(awkward, "mermaid"))[1].replace("<br>", " ")
    assert not re.search(r'["<>&`*%|\\{\[:]', label)
    assert squeezed(ON_ONE_LINE) in squeezed(html.unescape(label.replace("#", "&#")))


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_the_text_as_it_is(awkward):
    source = rendered(awkward, "dot").encode()
    drawn = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, check=True)
    texts = ElementTree.fromstring(drawn.stdout).iter("{http://www.w3.org/2000/svg}text")
    assert squeezed(ON_ONE_LINE) in squeezed("".join(each.text for each in texts))


def test_json_keeps_the_text(awkward):
    (step,) = json.loads(rendered(awkward, "json"))["walks"][0]["steps"]
    assert step["code"] == ON_ONE_LINE.replace("\\x1b", "\x1b")


def test_the_json_fields_are_pinned(monkeypatch):
    monkeypatch.chdir(FIXTURES / "clean/graph-view/simulation-steps")
    found = json.loads(rendered(view("good.py"), "json"))
    (backward,) = found.pop("walks")
    assert found == {"version": 1, "path": "good.py", "other_findings": []}

    def place(line):
        return {"path": "good.py", "line": line, "cell": None}

    steps, (loop,), (parameters,) = (backward.pop(key) for key in ("steps", "loops", "parameters"))
    cost = loop.pop("cost")
    assert backward == {
        **{"kind": "backward", "place": place(16), "code": "loss.backward()", "called_from": []},
        "inputs": [{"source": "s1", "variable": "loss", "carried": False}],
        **{"assumptions": [], "unknowns": [], "findings": []},
    }
    assert steps[-1] == {
        **{"id": "s3", "kind": "operation", "place": place(12), "loop": "l1", "returned_as": ""},
        "code": "force = torch.tanh(controller(state))",
        "inputs": [{"source": "s2", "variable": "state", "carried": True}],
        **{"note": "", "cuts": [], "parameters": ["controller"], "findings": []},
    }
    assert loop == {
        **{"id": "l1", "place": place(11), "code": "for t in range(100):", "outer": None},
        **{"inside": None, "around_backward": False, "trips": 100, "reach": "all", "sure": True},
        **{"carries": ["state"], "summary": "all 100 iterations of `t`, through `state`"},
    }
    assert list(cost) == ["operations", "saved_tensors", "exact", "summary", "remedies"]
    assert list(cost["remedies"][0]) == ["title", "trade_off", "sketch"]
    assert parameters == {
        **{"name": "controller", "members": ["controller.weight", "controller.bias"]},
        **{"gradient": "yes", "sure": True, "reason": "", "cut": None},
        "stepped_by": ["`optimizer` on line 17"],
    }


def test_the_json_fields_of_remarks_and_findings_are_pinned(tmp_path):
    text = "w = torch.ones(1, requires_grad=True)\nloss = (w * data).exp().sum()\n"
    path = written(tmp_path, text + "loss.backward()\nloss.backward()\n")
    backward = json.loads(rendered(view(path, 6), "json"))["walks"][0]
    assert list(backward["unknowns"][0]) == ["place", "text"]
    assert list(backward["findings"][0]) == ["place", "code", "message"]


@pytest.mark.parametrize(
    ("content", "suffix", "complaint"),
    [
        (None, "", "train.py: no such file"),
        (b"def broken(:\n", "", "train.py:1: "),
        (b"x = '\xff'\n", "", "train.py:1: "),
        (b"", "", "train.py: no PyTorch backward() or forward method in this file"),
        (b"import turtle\nturtle.backward(5)\n", "", "no PyTorch backward()"),
        (b"import torch\nloss.backward()\n", ":9", "train.py:9: no PyTorch backward()"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(tmp_path, capsys, content, suffix, complaint):
    path, earlier = tmp_path / "train.py", tmp_path / "view.txt"
    earlier.write_text("kept")
    if content is not None:
        path.write_bytes(content)
    assert main(["--graph", f"{path}{suffix}", "--output-file", str(earlier)]) == 2
    assert complaint in capsys.readouterr().err
    assert earlier.read_text() == "kept"


def test_a_notebook_is_shown_by_cell(tmp_path, capsys):
    sources = ["import torch\nnet = torch.nn.Linear(1, 1)", "y = net(torch.ones(1))\ny.backward()"]
    cells = [{"cell_type": "code", "metadata": {}, "source": text} for text in sources]
    path = tmp_path / "study.ipynb"
    path.write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}))
    assert main(["--graph", f"{path}:2"]) == 0
    assert "cell 2:1 y = net(torch.ones(1))  -> net" in capsys.readouterr().out
