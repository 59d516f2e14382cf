import json
import sys

import pytest
from integration_support import MENDED_MODEL, NUMPY_BUG, NUMPY_FIXED, recipe, run, write_two_files


@pytest.fixture(scope="module")
def hook_environment(libraries, tmp_path_factory):
    return {
        **libraries("hatchling"),
        "PRE_COMMIT_HOME": str(tmp_path_factory.mktemp("pre-commit")),
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this as the value of "build isolation"
        "PIP_COMPILE": "0",
    }


@pytest.fixture
def committer(clone, hook_environment, tmp_path):
    """Sets a project up with one hook, and gives a function that commits all its files."""

    def with_hook(hook):
        revision = run("git", "rev-parse", "HEAD", cwd=clone).stdout.strip()
        config = recipe("yaml", "hooks:").replace("id: autolint", f"id: {hook}")
        config = config.replace("CLONE_URL", str(clone)).replace("REVISION", revision)
        (tmp_path / ".pre-commit-config.yaml").write_text(config)
        run("git", "init", cwd=tmp_path)
        run(sys.executable, "-m", "pre_commit", "install", cwd=tmp_path, env=hook_environment)
        return commit

    def commit(status):
        run("git", "add", ".", cwd=tmp_path)
        command = ("git", "commit", "-m", "Train")
        return run(*command, cwd=tmp_path, env=hook_environment, status=status).stderr

    return with_hook


def test_a_bad_commit_is_stopped_and_a_good_one_passes(committer, tmp_path):
    commit = committer("autolint")
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "source": NUMPY_BUG}
    notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    (tmp_path / "study.ipynb").write_text(json.dumps(notebook))
    (tmp_path / "train.py").write_text(NUMPY_BUG)
    (tmp_path / "legacy.py").write_text(NUMPY_BUG)
    (tmp_path / "pyproject.toml").write_text('[tool.autolint]\nextend-exclude = ["legacy.py"]\n')

    output = commit(status=1)
    assert "train.py:5:" in output and "study.ipynb:cell 1:5:" in output
    assert "legacy.py" not in output
    assert (tmp_path / "train.py").read_text() == NUMPY_BUG

    (tmp_path / "study.ipynb").unlink()
    (tmp_path / "train.py").write_text(NUMPY_FIXED)
    assert "Passed" in commit(status=0)

    (tmp_path / "legacy.py").write_text(NUMPY_BUG + "# Only an excluded file has changed.\n")
    assert "Passed" in commit(status=0)


def test_an_edit_to_a_module_is_checked_through_the_loop_that_uses_it(committer, tmp_path):
    commit = committer("autolint")
    write_two_files(tmp_path, MENDED_MODEL)
    assert "Passed" in commit(status=0)
    write_two_files(tmp_path)
    assert "model.py:11:9: AG101" in commit(status=1)


def test_the_fixing_hook_repairs_the_file_for_the_next_attempt(committer, tmp_path):
    commit = committer("autolint-fix")
    (tmp_path / "train.py").write_text(NUMPY_BUG)
    assert "files were modified by this hook" in commit(status=1)
    assert (tmp_path / "train.py").read_text() == NUMPY_FIXED
    assert "Passed" in commit(status=0)
