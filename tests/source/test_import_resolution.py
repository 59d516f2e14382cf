import os

import pytest

from autolint.project import workspace as workspace_module
from autolint.project.imports import Resolver
from autolint.project.snapshot import Snapshot
from autolint.project.workspace import Workspace
from autolint.source.reading import read_source, source_from_text

FILES = """
    outside.py repo/pyproject.toml repo/common.py repo/torch/notes.py repo/data/a.csv
    repo/scripts/train.py repo/scripts/utils.py repo/scripts/random.py repo/scripts/wandb.py
    repo/scripts/__pycache__/x.pyc repo/space/nets/cnn.py repo/vendor/extra.py
    repo/src/pkg/__init__.py repo/src/pkg/core.py repo/src/pkg/logging.py repo/src/pkg/numpy.py
    repo/src/pkg/sub/__init__.py repo/src/pkg/sub/deep.py repo/src/pkg/sub/tqdm.py
"""


@pytest.fixture
def repo(tmp_path):
    for name in FILES.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path / "repo"


@pytest.mark.parametrize(
    ("importer", "name", "expected"),
    [
        ("scripts/train.py", "utils", "scripts/utils.py"),
        ("scripts/train.py", "common", "common.py"),
        ("scripts/train.py", "pkg", "src/pkg/__init__.py"),
        ("scripts/train.py", "pkg.sub.deep", "src/pkg/sub/deep.py"),
        ("scripts/train.py", "space", "space"),
        ("scripts/train.py", "space.nets.cnn", "space/nets/cnn.py"),
        ("scripts/train.py", "random", "scripts/random.py"),
        ("scripts/train.py", "extra", "vendor/extra.py"),
        ("scripts/train.py", "torch", None),
        ("scripts/train.py", "data", None),
        ("scripts/train.py", "outside", None),
        ("scripts/train.py", "pkg.missing", None),
        ("scripts/train.py", "x" * 300, None),
        ("scripts/wandb.py", "wandb", None),
        ("src/pkg/core.py", "logging", None),
        ("src/pkg/core.py", "numpy", None),
        ("src/pkg/core.py", ".logging", "src/pkg/logging.py"),
        ("src/pkg/__init__.py", "pkg.core", "src/pkg/core.py"),
        ("src/pkg/sub/deep.py", "tqdm", None),
        ("src/pkg/sub/deep.py", "..core", "src/pkg/core.py"),
        ("src/pkg/sub/deep.py", ".", "src/pkg/sub/__init__.py"),
        ("src/pkg/sub/deep.py", "." * 99, None),
    ],
)
def test_resolution(repo, importer, name, expected):
    dotted = name.lstrip(".")
    found = Resolver([repo / "vendor"]).find(repo / importer, dotted, len(name) - len(dotted))
    assert found == (expected and repo / expected)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_pipes_and_bad_links_are_not_modules(repo):
    os.mkfifo(repo / "pipe.py")
    (repo / "loop.py").symlink_to("loop.py")
    (repo / "dangling.py").symlink_to("nowhere.py")
    workspace = Workspace()
    for name in ("pipe", "loop", "dangling"):
        assert workspace.find(repo / "common.py", name, 0) is None
        assert workspace.load(repo / f"{name}.py") is None


def test_the_cache_follows_the_content(repo):
    path, workspace = repo / "common.py", Workspace()
    path.write_text("a = 1\n")
    first = workspace.load(path)
    assert workspace.parse(read_source(path)) is first
    assert workspace.parse(source_from_text("a = 2\n", path)) is not first
    assert workspace.load(path) is first
    path.write_text("a = 3\n")
    assert workspace.load(path).body[0].value.value == 3
    path.write_text("a = (\n")
    assert workspace.load(path) is None


def test_old_modules_are_dropped_yet_keep_their_places(repo, monkeypatch):
    monkeypatch.setattr(workspace_module, "IMPORTED_BYTES", 1)
    workspace = Workspace()
    (repo / "common.py").write_text("a = (b + 1)\n")
    first = workspace.load(repo / "common.py")
    workspace.load(repo / "scripts/train.py")
    assert first.text(first.body[0].value) == "b + 1"
    assert workspace.load(repo / "common.py") is not first


def test_files_that_are_only_checked_do_not_push_out_imported_ones(repo, monkeypatch):
    monkeypatch.setattr(workspace_module, "CHECKED_BYTES", 1)
    workspace = Workspace()
    imported = workspace.load(repo / "common.py")
    one, other = (source_from_text("a = 1\n", repo / name) for name in ("one.py", "other.py"))
    checked = workspace.parse(one)
    workspace.parse(other)
    assert workspace.parse(one) is not checked
    assert workspace.load(repo / "common.py") is imported


@pytest.mark.parametrize(
    "changed", ["common.py", "scripts/common.py", "missing.py", "data/load.py", "scripts/setup.py"]
)
def test_tracking_notices_whatever_would_change_the_answer(repo, changed):
    workspace, script = Workspace(), repo / "scripts/train.py"
    workspace.load(repo / "common.py")
    with workspace.tracking() as seen:
        workspace.load(workspace.find(script, "common", 0))
        workspace.find(script, "missing", 0)
        workspace.find(script, "data", 0)
    (repo / "unrelated.py").write_text("x = 1\n")
    assert Snapshot().bears_out(seen)
    (repo / changed).write_text("x = 1\n")
    assert not Snapshot().bears_out(seen)
