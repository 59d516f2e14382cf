"""What is said of each backward, and of the configuration files that could not be used."""

import pytest

from autolint.analysis.coverage import Coverage
from tests.sight.projects import explorer_of, write


def coverage_of(folder, project):
    explorer = explorer_of(write(folder, project, buggy=False))
    coverage = Coverage(explorer)
    for trace in explorer.all():
        coverage.observe(trace)
    return coverage


@pytest.mark.parametrize(
    ("project", "seen", "reason", "advice"),
    [
        ("$NET(Net)\nmodel = Net()\n$LOOP", "whole", "", ""),
        ("import timm\nmodel = timm.create_model('x')\n$LOOP", "stand-in", "model of timm", ""),
        (
            "import transformers\nmodel = transformers.AutoModel.from_pretrained('x')\n$LOOP",
            "stand-in",
            "model of transformers",
            "",
        ),
        (
            "$NET(Net)\nparser = argparse.ArgumentParser()\n"
            "parser.add_argument('--depth', default=1)\n"
            "model = nn.Sequential(Net(), Net())[: parser.parse_args().depth]\n$LOOP",
            "whole",
            "",
            "",
        ),
        (
            "import far\nmask = (far.tokens() > 0).unsqueeze(1)\nlayer = nn.Linear(4, 4)\n"
            "layer(torch.ones(4)).masked_fill(mask == 0, 0).sum().backward()",
            "whole",
            "",
            "",
        ),
        (
            "gap = torch.tensor(1)\nlayer = nn.Linear(4, 4)\n"
            "nn.functional.pad(layer(torch.ones(4)), [gap, gap]).sum().backward()",
            "whole",
            "",
            "",
        ),
        (
            "import numpy\nmodel = numpy.random.choice([nn.Linear(4, 1)])\n$LOOP",
            "stand-in",
            "has no model",
            "",
        ),
        (
            "import far\nlabels = (far.tokens() > 0).unsqueeze(1).float()\n"
            "scores = nn.Linear(4, 4)(torch.ones(4))\n"
            "nn.functional.mse_loss(scores, labels, reduction='sum').backward()",
            "whole",
            "",
            "",
        ),
        ("from zoo import Net\nmodel = Net()\n$LOOP", "stand-in", "`zoo.Net`", "`src`"),
        ("def fit(model):\n    $LOOP", "stand-in", "caller of `fit`", "script which calls it"),
        (
            "from zoo import build\nmodel = build()\n$LOOP\n--- zoo.py\n"
            "def build():\n    print()\n    raise KeyError",
            "stand-in",
            "`build`, which raises in zoo.py",
            "",
        ),
        (
            "from zoo import Net\nmodel = Net()\n$LOOP\n--- zoo.py\nclass Net(nn.Module):\n"
            "    def __init__(self):\n        print()\n        raise KeyError\n"
            "    def forward(self, x):\n        return self.body(x)",
            "stand-in",
            "`body`, which belongs to `Net`, whose constructor raises in zoo.py",
            "",
        ),
        ("model = nn.Linear(4, 4)\nraise KeyError\n$LOOP", "unreached", "train.py, line 4", ""),
        ("if 1 > 2:\n    $LOOP", "unreached", "`1 > 2` is false", ""),
        ("import far\nfar.backward()", "unreached", "not known to run", "`wrappers`"),
    ],
)
def test_each_backward_has_its_reason(project, seen, reason, advice, tmp_path):
    (sight,) = coverage_of(tmp_path, project).sights()
    assert (sight.seen, bool(sight.reason), bool(sight.advice)) == (
        seen,
        bool(reason),
        bool(advice),
    )
    assert reason in sight.reason
    assert advice in sight.advice


def test_a_backward_in_an_imported_file_is_listed_but_not_counted(tmp_path):
    project = "from fit import fit\nfit(nn.Linear(4, 4))\n--- fit.py\ndef fit(model):\n    $LOOP"
    coverage = coverage_of(tmp_path, project)
    assert [(each.span.path, each.seen) for each in coverage.sights()] == [
        (str(tmp_path / "fit.py"), "whole")
    ]
    assert coverage.calls == []


def _doubling(step):
    lines = (f"k{n}: &k{n} {step.replace('PREVIOUS', f'*k{n - 1}')}" for n in range(1, 30))
    return "\n".join(["k0: &k0 {a: 1}", *lines])


LOADS = "import yaml\nconfig = yaml.safe_load(open({!r}))\nmodel = nn.Linear(4, 4)\n$LOOP\n"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        pytest.param("a: [1, 2\nb: 3", "is not safe, valid YAML", id="broken"),
        pytest.param("a: !!python/name:os.getcwd", "is not safe, valid YAML", id="tag"),
        pytest.param("a: !!timestamp x", "is not safe, valid YAML", id="wrong for its tag"),
        pytest.param("a: \x00", "is not safe, valid YAML", id="binary"),
        pytest.param("a: " + "x" * 130_000, "is larger than 128 kB", id="large"),
        pytest.param("a: " + "[" * 900 + "]" * 900, "nests more than 40", id="deep"),
        pytest.param("a: &a [*a]", "nests more than 40", id="recursive"),
        pytest.param(_doubling("[PREVIOUS, PREVIOUS]"), "more than 10,000 values", id="aliases"),
        pytest.param(_doubling("{<<: [PREVIOUS, PREVIOUS]}"), "more than 10,000", id="merges"),
    ],
)
def test_a_bad_file_is_skipped_and_the_rest_is_followed(text, reason, tmp_path):
    coverage = coverage_of(tmp_path, f"{LOADS.format('run.yaml')}--- run.yaml\n{text}")
    (note,) = coverage.skipped_files()
    assert (note.span.path, coverage.followed) == (str(tmp_path / "run.yaml"), 1)
    assert reason in note.message


def test_what_is_read_counts_for_the_cache_and_stays_within_the_project(tmp_path):
    (tmp_path / "outside.yaml").write_text("a: 1")
    (folder := tmp_path / "project").mkdir()
    project = LOADS.format("../outside.yaml") + LOADS.format("run.yaml") + "--- run.yaml\na: 1"
    explorer = explorer_of(write(folder, project))
    with explorer.program.workspace.tracking() as seen:
        list(explorer.all())
    assert [name for name in seen.read if name.endswith(".yaml")] == [str(folder / "run.yaml")]


@pytest.mark.parametrize(("owner", "count"), [("extension", 0), ("torch.autograd", 1)])
def test_the_kernel_of_a_custom_function_is_no_backward_pass(owner, count, tmp_path):
    project = f"""import extension
class Pool(torch.autograd.Function):
    @staticmethod
    def backward(ctx, grad):
        return {owner}.backward(ctx.result, grad)
"""
    assert len(coverage_of(tmp_path, project).sights()) == count
