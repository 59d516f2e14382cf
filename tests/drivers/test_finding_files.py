import os
from pathlib import Path

import pytest

from autolint.config.settings import SettingsFinder
from autolint.project.discovery import shows_pytorch
from autolint.runner.planning import plan
from tests.drivers.programs import NUMPY, write


def planned(*paths, **flags):
    flags = {key.replace("_", "-"): value for key, value in flags.items()}
    request = plan(paths or ["."], SettingsFinder(flags))
    assert not request.failures
    return [Path(os.path.relpath(path)).as_posix() for path in request.files]


def touch(names):
    write(dict.fromkeys(names.split(), ""))


def test_scripts_and_notebooks_are_found_once_and_in_order():
    touch("b.py a/z.ipynb a/y.pyi notes.txt env/maze.py .ipynb_checkpoints/z.ipynb")
    assert planned(".", "a", "b.py", "a/../b.py") == ["a/z.ipynb", "b.py", "env/maze.py"]
    assert planned("notes.txt") == ["notes.txt"]


def test_environments_are_skipped_by_their_marks():
    touch("one/pyvenv.cfg one/a.py two/conda-meta/history two/a.py a.py")
    assert planned(exclude=[]) == ["a.py"]
    assert planned("one") == ["one/a.py"]


def test_gitignore(monkeypatch):
    touch("a.py gen_a.py runs/a.py pkg/gen_b.py pkg/gen_keep.py pkg/local.py pkg/runs.py")
    write(
        {
            ".gitignore": b"\xef\xbb\xbfruns/\r\n# caf\xe9\r\n!\r\n[z-a]\r\ngen_*.py\r\n",
            "pkg/.gitignore": "!gen_keep.py",
            ".git/info/exclude": "local.py",
        }
    )
    assert planned() == ["a.py", "pkg/gen_keep.py", "pkg/runs.py"]
    assert planned("runs", "gen_a.py") == ["gen_a.py", "runs/a.py"]
    monkeypatch.chdir("pkg")
    assert planned() == ["gen_keep.py", "runs.py"]


def test_gitignore_ends_at_a_nested_repository():
    touch("inner/.git/HEAD inner/gen.py gen.py")
    write({".gitignore": "gen.py"})
    assert planned() == planned("inner") == ["inner/gen.py"]


def test_exclusions():
    touch("a.py old/a.py old/b_pb2.py pkg/old/a.py .tox/a.py")
    assert planned(extend_exclude=["old"]) == ["a.py"]
    assert planned(extend_exclude=["./old"]) == ["a.py", "pkg/old/a.py"]
    assert planned(exclude=["old/"]) == [".tox/a.py", "a.py"]
    assert planned("old", exclude=["old", "*_pb2.py"]) == ["old/a.py"]


def test_exclusions_hold_outside_the_current_folder(monkeypatch):
    touch("here/a.py there/a.py there/old/a.py")
    monkeypatch.chdir("here")
    assert planned("../there", exclude=["old"]) == ["../there/a.py"]


def test_force_exclude_holds_for_named_files(lint):
    names = ["a.py", "old/deep/a.py", ".tox/a.py", "vendor/a.py"]
    touch(" ".join(names))
    write({"pyproject.toml": '[tool.autolint]\nextend-exclude = ["old", "vendor"]'})
    write({"vendor/pyproject.toml": "[tool.autolint]"})
    assert len(planned(*names)) == 4
    assert planned(*names, force_exclude=True) == planned(force_exclude=True) == ["a.py"]
    done = lint("--force-exclude", "--fix", "--stdin-filename=old/b.py", stdin=NUMPY.encode())
    assert (done.status, done.out) == (0, NUMPY)


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_links_and_pipes_neither_hang_nor_stop_the_run(lint):
    write({"real.py": NUMPY})
    links = {"loop": ".", "self.py": "self.py", "gone.py": "absent", "alias.py": "real.py"}
    for name, target in links.items():
        os.symlink(target, name)
    for name in ("pipe.py", ".gitignore", "pyproject.toml"):
        os.mkfifo(name)
    done = lint()
    assert (done.status, done.paths) == (1, ["real.py"])
    done = lint("--quiet", "pipe.py", "gone.py", "self.py", "alias.py")
    assert (done.status, done.paths, done.err.count("\n")) == (2, ["alias.py"], 3)


def test_an_unreadable_folder_costs_only_itself(lint, monkeypatch):
    write({"locked/a.py": NUMPY, "open/a.py": NUMPY})
    real = os.scandir

    def scandir(path):  # permissions would not stop root
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied")
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    done = lint()
    assert (done.status, done.paths) == (2, ["open/a.py"])
    assert "locked: permission denied" in done.err


@pytest.mark.parametrize(
    "text",
    ["loss.backward()", "o.zero_grad()", "y.numpy()", "h.detach()", "class A(nn.Module): ..."],
)
def test_a_fragment_shows_pytorch_without_spelling_it(text):
    assert shows_pytorch(text.encode())


def test_files_with_no_sign_of_pytorch_are_parsed_only_when_named(lint):
    write({"old.py": "print 'finish'\n"})
    done = lint()
    assert done.status == 0 and "Skipped 1 file" in done.err
    assert lint("old.py").codes == ["AG001"]
    write({"pyproject.toml": '[tool.autolint.wrappers]\nbackward = ["tools.finish"]'})
    assert lint().codes == ["AG001"]
