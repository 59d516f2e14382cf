"""A file is checked through the programs that use it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import autolint
from autolint import cli
from autolint.config.settings import SettingsFinder
from autolint.project.snapshot import Snapshot
from autolint.runner import projects
from autolint.runner.editing import Cancelled, EditorSession
from autolint.source.reading import source_from_text
from tests.drivers.programs import CLEAN, MODEL, NUMPY, SHOW, SHOWN, notebook, write

RUNS = "if __name__ == '__main__':\n    main()\n"
DEFINES = "def f(): pass\n"
NET = {"pkg/net.py": "class Net: pass\n"}


def users(files, module="pkg/net.py"):
    write(NET | files)
    index = projects.Projects(None).index(Path.cwd(), SettingsFinder(), Snapshot())
    found = projects.ranked_users(index, Path(module).absolute())
    return [path.relative_to(Path.cwd()).as_posix() for path in found]


@pytest.mark.parametrize(
    ("package", "line"),
    [
        ("", "from pkg.net import Net"),
        ("", "import os, pkg.net as n"),
        ("", "from pkg import (\n    other,  # (the first)\n    net,\n)"),
        ("", "try: from pkg.net import *\nexcept ImportError: pass"),
        ("", "def main():\n    from pkg \\\n        import net"),
        ("from .net import Net as Model", "from pkg import Model"),
        ("from .net import *", "from pkg import Net"),
        ("from . import net", "import pkg"),
        ("from .net import Net\ndef build(): pass", "from pkg import build"),
    ],
)
def test_every_form_of_import_is_a_use(package, line):
    assert "a.py" in users({"pkg/__init__.py": package, "a.py": f"{line}\n{DEFINES}"})


SCAN = "for m in pkgutil.iter_modules(__path__):\n    importlib.import_module(f'pkg.{m.name}')\n"


@pytest.mark.parametrize(
    "files",
    [
        {"pkg/__init__.py": "from . import net", "tools/a.py": "from pkg.registry import build"},
        {"pkg/__init__.py": SCAN, "tools/a.py": "from pkg import MODELS"},
        {"tools/a.py": "importlib.import_module(f'pkg.{args.model}')"},
        {"tools/a.py": "importlib.import_module('pkg.net')"},
        {"tools/a.py": "instantiate(cfg.model)", "conf/m.yaml": "_target_: pkg.net.Net"},
    ],
    ids=["a registry", "a scan", "a prefix", "a name", "a configuration"],
)
def test_a_script_may_reach_a_module_that_it_never_imports(files):
    files["tools/a.py"] += "\n" + RUNS
    assert "tools/a.py" in users(files | {"pkg/registry.py": DEFINES})


def test_files_that_only_share_a_package_or_a_name_are_no_users():
    files = {
        "pkg/__init__.py": "from .net import Net\nfrom .data import load",
        "pkg/data.py": "def load(): pass",
        "library.py": f"from pkg import load\n{DEFINES}",
        "other/net.py": DEFINES,
        "other/a.py": f"import net\n{RUNS}",
        "tools/b.py": f"instantiate(cfg.model)\nload('net.pt')\n{RUNS}",
        "c.py": f"import_module(args.plugin)\n{RUNS}",
    }
    assert users(files) == []


def test_a_training_script_is_not_taken_for_a_plug_in():
    files = {"a.py": f"{SCAN}open('b.py')\n{RUNS}", "b.py": f"loss.backward()\n{RUNS}"}
    assert users(files) == ["a.py"] and users(files, "b.py") == []
    assert users({"b.py": "class Net: pass\n" + files["b.py"]}, "b.py") == ["a.py"]


def test_a_data_set_is_not_searched_for_users(monkeypatch):
    monkeypatch.setattr("autolint.project.discovery._CROWD", 3)
    files = {
        f"{top}/{n}/a.py": f"import pkg.net\n{RUNS}" for top in ("data", "runs") for n in "1234"
    }
    assert users(files | {"runs/b.py": ""}) == [f"runs/{n}/a.py" for n in "1234"]


def test_the_nearest_come_first_and_a_cycle_ends():
    files = {
        "a.py": f"import b\nloss.backward()\n{RUNS}",
        "b.py": f"import a, c\nloss.backward()\n{RUNS}",
        "c.py": f"import pkg.net\nloss.backward()\n{RUNS}",
    }
    assert users(files) == ["c.py", "b.py", "a.py"]


LAYOUTS = {
    "beside": {"shown.py": SHOWN, "show.py": SHOW},
    "a notebook": {"shown.py": SHOWN, "show.ipynb": notebook(SHOW)},
    "a src layout": {
        "pyproject.toml": "",
        "src/pkg/shown.py": SHOWN,
        "src/pkg/__init__.py": "from .shown import *",
        "scripts/show.py": SHOW.replace("from shown", "from pkg"),
    },
    "no mark of a project": {
        "lib/shown.py": SHOWN,
        "show.py": SHOW.replace("from shown", "from lib.shown"),
    },
    "a script with no sign of PyTorch": {
        "shown.py": SHOWN,
        "nets.py": MODEL + "x = torch.ones(2)\n",
        "main.py": "from nets import model, x\nfrom shown import show\nshow(model(x))\n",
    },
    "a script's folder that is a package": {
        "app/__init__.py": "",
        "app/common/__init__.py": "",
        "app/common/shown.py": SHOWN,
        "app/common/net.py": "from common import shown\ndef show(x):\n    shown.show(x)\n",
        "app/train.py": SHOW.replace("from shown", "from common.net"),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_module_alone_gets_what_the_folder_gives_it(command, layout):
    write(LAYOUTS[layout])
    [module] = map(str, Path().rglob("shown.py"))
    whole, alone = (
        json.loads(command("--no-cache", "--output-format=json", path).out)["findings"]
        for path in (".", module)
    )
    assert alone == whole and [each["location"]["path"] for each in alone] == [module]
    [held], [saved] = autolint.check_source(SHOWN, module), autolint.check_paths(".")
    assert (held.span, held.message, held.fix) == (saved.span, saved.message, saved.fix)


def test_the_file_in_which_it_fails_shows_a_bug_whose_cause_is_not_checked(lint):
    write(
        {
            "terms.py": "def penalty(out):\n    return out.detach().sum()\n",
            "engine.py": "def update(loss):\n    loss.backward()\n",
            "main.py": f"{MODEL}import engine, terms\n"
            "engine.update(terms.penalty(model(torch.ones(2))))\n",
        }
    )
    assert lint().paths == lint("terms.py", "engine.py").paths == ["terms.py"]
    for name in ("engine.py", "main.py"):
        done = lint(name)
        assert done.found == [(name, "AG302")] and "(in terms.py, line 2)" in done.out


def test_the_module_that_extends_a_carried_state_shows_it_when_checked_alone(lint):
    write(
        {
            "cell.py": "def advance(state, update):\n    return (state + update).tanh()\n",
            "main.py": f"{MODEL}import cell\nstate = torch.zeros(2)\nfor x in torch.ones(9, 2):\n"
            "    state = cell.advance(state, model(x))\n    state.sum().backward()\n",
        }
    )
    assert lint().found == [("main.py", "AG101")]
    done = lint("cell.py")
    assert done.found == [("cell.py", "AG101")] and "(in main.py, line " in done.out


def test_the_module_that_makes_untrained_weights_shows_them_when_checked_alone(lint):
    write(
        {
            "pull.py": "import torch\nclass Pull(torch.nn.Module):\n    def __init__(self):\n"
            "        super().__init__()\n        self.to_ = torch.nn.Parameter(torch.randn(2))\n"
            "    def forward(self, x):\n        return (x - self.to_).square().sum()\n",
            "main.py": f"{MODEL}from pull import Pull\npull = Pull()\n"
            "sgd = torch.optim.SGD(model.parameters(), lr=0.1)\nfor x in torch.ones(9, 2):\n"
            "    sgd.zero_grad()\n    pull(model(x)).backward()\n    sgd.step()\n",
        }
    )
    assert lint().found == [("main.py", "AG308")]
    assert lint("pull.py").found == [("pull.py", "AG308")]


def test_a_users_own_findings_and_excluded_users_stay_out(lint):
    write({"shown.py": SHOWN, "show.py": SHOW + "model(torch.ones(2)).numpy()\n"})
    done = lint("shown.py")
    assert done.paths == ["shown.py"] and "Checked 1 file" in done.err
    assert lint("shown.py", "--exclude", "show.py").status == 0


def test_the_summary_admits_the_users_that_were_left_out(lint, analysed, monkeypatch):
    monkeypatch.setattr("autolint.runner.programs._BYTES_OF_USERS", 0)
    write({"shown.py": SHOWN, **{f"{name}.py": SHOW for name in "abcdef"}})
    write({"a.py": SHOW + "def (\n"})
    done = lint("shown.py", "--verbose")
    assert done.codes == ["AG301"] and analysed == ["shown.py", "a.py", "b.py", "c.py", "d.py"]
    assert "shown.py: not checked through a.py, e.py, f.py\n" in done.err
    assert "Ran 3 of 6 other programs" in done.err


@pytest.mark.parametrize("path", [".", "engine.py", "main.py"])
def test_a_backward_counts_once_and_as_well_as_any_program_saw_it(command, path):
    def coverage():
        report = json.loads(command("--output-format=json", path).out)
        return [(each["location"]["path"], each["seen"]) for each in report["coverage"]]

    engine = "import torch\ndef update(model, x):\n    model(x).sum().backward()\n"
    main = MODEL + "from engine import update\nupdate(model, torch.ones(2))\n"
    write({"engine.py": engine, "main.py": main})
    assert coverage() == [("engine.py", "whole")]
    write({"main.py": main.replace("update(model", "import zoo\nupdate(zoo.build()")})
    assert coverage() == [("engine.py", "stand-in")]


def test_after_an_edit_only_the_programs_that_use_the_file_run_again(lint, analysed):
    write({"shown.py": SHOWN, "show.py": SHOW, "other.py": NUMPY})
    lint()
    analysed.clear()
    assert lint("shown.py").paths == ["shown.py"] and analysed == []
    write({"shown.py": SHOWN.replace(".numpy", ".detach().numpy")})
    assert lint().paths == ["other.py"] and analysed == ["show.py", "shown.py"]


def test_the_index_is_cached_by_file_and_sees_a_new_import(lint, monkeypatch):
    def outline_of(source, real=projects.outline_of):
        scanned.append(source.path.name)
        return real(source)

    scanned = []
    monkeypatch.setattr(projects, "outline_of", outline_of)
    monkeypatch.setattr(projects, "_SETTLING_NANOSECONDS", -(10**9))
    write({"shown.py": SHOWN, "show.py": CLEAN})
    assert lint("shown.py").status == 0
    write({"show.py": SHOW})
    assert lint("shown.py").status == 1
    assert scanned == ["show.py", "shown.py", "show.py"]


def test_files_that_cannot_matter_do_without_libcst_but_not_without_their_syntax(lint):
    files = {
        "plain.py": "def f():\n    return 1\n",
        "__init__.py": "from torch import nn\n__all__ = ['nn']\n",
        "words.py": "def f():\n    'For backward compatibility with torch.'\n",
    }
    write(files)
    script = "import sys, autolint.cli as c; sys.exit(c.main() or 'libcst' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, "-q", *files]).returncode == 0
    write({name: f"{text}x = (\n" for name, text in files.items()})
    assert lint(*files).codes == ["AG001"] * 3


def buffer(name, text):
    return source_from_text(text, Path(name).absolute())


def test_an_editor_sees_unsaved_users_and_gets_a_fix_on_demand(analysed):
    write({"shown.py": "", "show.py": CLEAN})
    session, shown, user = EditorSession(), buffer("shown.py", SHOWN), buffer("show.py", SHOW)
    assert session.check(shown).findings == ()
    buffers = {user.path: user}
    [finding] = session.check(shown, buffers=buffers).findings
    assert not finding.fix.edits and user.path in session.rests_on(shown.path)
    analysed.clear()
    assert session.check(user, buffers={shown.path: shown}).findings and analysed == []
    [edit] = session.fix(shown, finding, buffers=buffers).edits
    assert edit.span.path == str(shown.path) and "detach" in edit.text
    assert session.silence(shown, finding, buffers=buffers).edits[0].text == "  # noqa: AG301"


def test_a_cancelled_check_leaves_nothing_half_done():
    session, source, answers = EditorSession(), buffer("a.py", NUMPY), iter([False, True])
    with pytest.raises(Cancelled):
        session.check(source, cancelled=lambda: next(answers))
    assert [finding.code for finding in session.check(source).findings] == ["AG301"]


HYDRA = """\
import hydra
import torch


@hydra.main(config_path="../conf", config_name="config")
def main(cfg):
    show = hydra.utils.instantiate(cfg.show)
    show(torch.nn.Linear(2, 1)(torch.ones(2)))


if __name__ == "__main__":
    main()
"""


def test_a_configuration_file_leads_to_a_module_and_its_edits_are_seen(lint):
    shows = "class {}:\n    def __call__(self, scores):\n        return scores{}.numpy()\n"
    config = "show:\n  _target_: lib.{}.Show\n"
    write({"pyproject.toml": "", "tools/train.py": HYDRA, "conf/config.yaml": config.format("b")})
    write({"lib/a.py": shows.format("Show", ""), "lib/b.py": shows.format("Show", ".detach()")})
    assert lint().found == lint("lib/a.py").found == []
    write({"conf/config.yaml": config.format("a")})
    assert lint("lib/a.py").found == lint().found == [("lib/a.py", "AG301")]
    write({"conf/config.yaml": "show: [\n"})
    done = lint("--verbose")
    assert done.found == [] and "conf/config.yaml: skipped: it is not safe, valid" in done.err


def test_a_finding_names_its_configuration_unless_some_program_needs_none(lint):
    flags = (
        "import argparse\nparser = argparse.ArgumentParser()\n"
        "parser.add_argument('--mode', choices=['plain', 'live'], default='plain')\n"
        "with torch.set_grad_enabled(parser.parse_args().mode == 'live'):\n"
        "    show(model(torch.ones(2, 2)))\n"
    )
    write({"shown.py": SHOWN, "a.py": f"{MODEL}from shown import show\n{flags}"})
    assert "(with `--mode live`)" in lint("shown.py").out
    write({"b.py": SHOW})
    done = lint("shown.py")
    assert done.codes == ["AG301"] and "--mode" not in done.out


def test_no_users_are_ranked_when_the_named_folder_holds_every_program(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").touch()
    (package := tmp_path / "package").mkdir()
    (package / "layers.py").write_text("import torch\nlayer = torch.nn.Linear(2, 2)\n")
    ranked = []
    monkeypatch.setattr(
        "autolint.runner.programs.ranked_users", lambda _, path: ranked.append(path) or []
    )
    cli.main(["--isolated", "--no-cache", str(package)])
    assert ranked == []
    (tmp_path / "train.py").write_text("import torch\nfrom package import layers\n")
    cli.main(["--isolated", "--no-cache", str(package)])
    assert ranked == [package / "layers.py"]


def test_a_call_inside_a_function_does_not_make_a_module_a_script():
    files = {
        "pkg/net.py": "def penalty(x):\n    total = x.sum()\n    return autograd.grad(total, x)\n",
        "conf/loss.yaml": "_target_: pkg.net.penalty",
        "a.py": f"instantiate(cfg.loss)\n{RUNS}",
    }
    assert users(files) == ["a.py"]


def test_a_script_that_names_the_module_comes_before_its_packages_other_users(monkeypatch):
    monkeypatch.setattr("autolint.runner.programs._BYTES_OF_USERS", 0)
    files = {f"a{index}.py": "import pkg, torch\nprint(pkg, torch)\n" for index in range(6)}
    files["z.py"] = "import pkg, torch\npkg.show(torch.ones(1, requires_grad=True))\n"
    files["pkg/__init__.py"] = "from .shown import show\n"
    write(files | {"pkg/shown.py": "def show(x):\n    return x.numpy()\n"})
    assert [each.code for each in autolint.check_paths(["pkg/shown.py"])] == ["AG301"]
