"""The action's steps, run as a GitHub runner runs those of a composite action."""

import os
import re
import sys

import pytest
import yaml
from integration_support import NUMPY_BUG, NUMPY_FIXED, ROOT, needs, recipe, run

pytestmark = needs("bash")

ACTION = yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))
INSTALL, LINT = ACTION["runs"]["steps"]


def run_step(step, inputs, env, **options):
    values = {name: each["default"] for name, each in ACTION["inputs"].items()} | inputs
    for name, expression in step["env"].items():
        env = {**env, name: values[re.fullmatch(r"\$\{\{ inputs\.(\w+) }}", expression)[1]]}
    assert step["shell"] == "bash" and "${{" not in step["run"]
    bash = ("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c")
    return run(*bash, step["run"], env=env, **options).stdout.splitlines()


@pytest.fixture(scope="module")
def runner(clone, libraries, tmp_path_factory):
    """The runner's variables after the first step. In place of an index, pip finds links."""
    folder = tmp_path_factory.mktemp("runner")
    links = libraries("hatchling")["PYTHONPATH"]
    python = folder / "python"
    python.write_text(
        f'#!/bin/sh\n"{sys.executable}" "$@"\n'
        f'for site in "$RUNNER_TEMP"/autolint/lib/*/site-packages\n'
        f'do echo "{links}" > "$site/links.pth"; done\n'
    )
    python.chmod(0o755)
    env = {"RUNNER_TEMP": str(folder), "GITHUB_ACTION_PATH": str(clone), "PATH": os.defpath}
    offline = {"PIP_NO_BUILD_ISOLATION": "0", "PIP_COMPILE": "0"}
    run_step(INSTALL, {"python": str(python)}, env | offline, cwd=folder)
    return env


def test_findings_become_annotations_and_fail_the_job(runner, tmp_path):
    (tmp_path / "train.py").write_text(NUMPY_BUG)
    [line] = run_step(LINT, {}, runner, cwd=tmp_path, status=1)
    assert line.startswith("::error file=train.py,line=5,") and "AG301" in line
    assert run_step(LINT, {"args": "--ignore AG301"}, runner, cwd=tmp_path) == []
    (tmp_path / "train.py").write_text(NUMPY_FIXED)
    assert run_step(LINT, {}, runner, cwd=tmp_path) == []
    assert os.listdir(tmp_path) == ["train.py"]


def test_paths_are_taken_as_they_are_written(runner, tmp_path):
    names = ["$(exit).py", "*.py", "-a b.py"]
    for name in (*names, "other.py"):
        (tmp_path / name).write_text(NUMPY_BUG)
    lines = run_step(LINT, {"paths": "\n".join(names) + "\n"}, runner, cwd=tmp_path, status=1)
    assert sorted(re.search("file=(.*?),", line)[1] for line in lines) == names


def test_the_manual_uses_only_inputs_that_exist():
    steps = yaml.safe_load(recipe("yaml", "actions/checkout"))
    assert set() < set(steps[-1]["with"]) <= set(ACTION["inputs"])
