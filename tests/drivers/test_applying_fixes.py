import os
import re
import shutil
import signal
import stat
import struct
import subprocess
from pathlib import Path

import pytest

from autolint.diagnostics.findings import Finding, Fix
from autolint.diagnostics.results import Analysis, Detection
from autolint.runner import engine
from autolint.runner.unreadable import unreadable_detections
from autolint.source.spans import Edit
from autolint.source.text import Unreadable
from tests.drivers.programs import BOTH, NUMPY, NUMPY_FIXED, notebook, write

FORMS = {
    "crlf.py": lambda text: text.replace("\n", "\r\n").encode(),
    "cr.py": lambda text: text.replace("\n", "\r").encode(),
    "bom.py": lambda text: text.encode("utf-8-sig"),
    "no final newline.py": lambda text: text.rstrip().encode(),
    "deep/café.py": lambda text: f"# coding: latin-1\n{text}\f\n# é\n".encode("latin-1"),
    "book.ipynb": lambda text: notebook(text).encode(),
}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")


def contents(names):
    return {name: Path(name).read_bytes() for name in names}


def saved(text):
    return {name: form(text) for name, form in FORMS.items()}


@pytest.fixture
def rewrites(monkeypatch):
    """Swaps the engine for one that reports each match of a pattern, with a safe replacement."""

    def install(replacements, *, edits_in=None):
        def analyse(source, workspace):
            workspace.load(source.path.with_name("shared.py"))
            edited = workspace.load(Path(edits_in)).source if edits_in else source
            detections = []
            for pattern, text in replacements.items():
                for match in re.finditer(pattern, source.text):
                    fix = Fix("rewrite", "safe", (Edit(edited.span(*match.span()), text),))
                    span = source.span(*match.span())
                    detections.append(Detection(Finding("AG301", "n", "error", "m", span, fix)))
            return Analysis(tuple(detections))

        class Inspection:
            steps_kept = 0

            def __init__(self, source, workspace, options):
                try:
                    workspace.parse(source)
                    self.analysis = analyse(source, workspace)
                except Unreadable as problem:
                    self.analysis = Analysis(unreadable_detections([problem]))

            def with_fixes(self, wanted, options):
                return self.analysis

        monkeypatch.setattr(engine, "Inspection", Inspection)
        monkeypatch.setattr("autolint.runner.programs.has_signs", lambda *_: True)
        monkeypatch.setattr("autolint.runner.worker.needs_parsing", lambda *_, **__: True)

    return install


def test_fix_changes_nothing_else_and_a_second_run_nothing_at_all(lint):
    write(saved(NUMPY))
    assert len(lint().found) == len(FORMS)
    done = lint("--fix")
    assert done.status == 0 and f"{len(FORMS)} fixed" in done.err
    assert contents(FORMS) == saved(NUMPY_FIXED)
    assert "fixed" not in lint("--fix").err
    assert contents(FORMS) == saved(NUMPY_FIXED)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_applies_the_diff(lint):
    write(saved(NUMPY))
    done = lint("--diff")
    assert done.status == 1
    assert contents(FORMS) == saved(NUMPY)
    subprocess.run(["git", "-c", "core.autocrlf=false", "apply"], input=done.raw, check=True)
    assert contents(FORMS) == saved(NUMPY_FIXED)
    done = lint("--diff")
    assert (done.status, done.out) == (0, "")


def test_unsafe_fixes_need_their_flag(lint):
    write({"a.py": BOTH})
    assert lint("--unsafe-fixes").codes == ["AG401", "AG301"]
    assert "1 more with --unsafe-fixes" in lint("--diff").err
    assert lint("--fix").codes == ["AG401"]
    assert lint("--fix", "--unsafe-fixes").status == 0
    assert Path("a.py").read_text().count("optimizer.zero_grad()") == 1


def test_silenced_and_ignored_findings_are_not_fixed(lint):
    silenced = NUMPY.replace(".numpy()", ".numpy()  # noqa: AG301")
    write({"a.py": silenced, "b.py": NUMPY})
    assert lint("--fix", "--per-file-ignores", "b.py:AG301").status == 0
    assert contents(["a.py", "b.py"]) == {"a.py": silenced.encode(), "b.py": NUMPY.encode()}


def test_standard_input_always_comes_back(lint):
    done = lint("--fix", "-", stdin=FORMS["crlf.py"](NUMPY))
    assert (done.status, done.raw) == (0, FORMS["crlf.py"](NUMPY_FIXED))
    done = lint("--fix", "-", stdin=b"def (\xff")
    assert (done.status, done.raw) == (1, b"def (\xff") and "AG001" in done.err
    assert os.listdir() == []


@posix_only
def test_links_and_permissions_are_kept(lint):
    write({"real.py": NUMPY})
    os.chmod("real.py", 0o750)
    os.symlink("real.py", "link.py")
    assert "+++ b/real.py" in lint("--diff", "--no-cache", "link.py").out
    assert lint("--fix", "--no-cache", "link.py").status == 0
    assert os.path.islink("link.py") and Path("real.py").read_text() == NUMPY_FIXED
    assert stat.S_IMODE(os.stat("real.py").st_mode) == 0o750
    assert sorted(os.listdir()) == ["link.py", "real.py"]


def test_a_read_only_file_is_left_alone(lint):
    write({"a.py": NUMPY, "b.py": NUMPY})
    os.chmod("a.py", 0o444)
    done = lint("--fix")
    assert (done.status, done.paths) == (2, ["a.py"])
    assert "a.py: not fixed: it is read-only" in done.err
    assert (Path("a.py").read_text(), Path("b.py").read_text()) == (NUMPY, NUMPY_FIXED)


def test_a_file_saved_meanwhile_is_left_alone(lint, before_analysis):
    write({"a.py": NUMPY})
    before_analysis(lambda source: write({"a.py": NUMPY + "# new work\n"}))
    done = lint("--fix", "--no-cache")
    assert done.status == 2 and "changed while it was being checked" in done.err
    assert Path("a.py").read_text() == NUMPY + "# new work\n"
    assert os.listdir() == ["a.py"]


def test_a_failed_write_loses_nothing(lint, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    write({"a.py": NUMPY})
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "a.py: not fixed: no space left" in lint("--fix", "--no-cache").err
    assert Path("a.py").read_text() == NUMPY and os.listdir() == ["a.py"]


@pytest.mark.parametrize(
    ("replacements", "after", "status"),
    [
        pytest.param({"one": "two", "two": "six"}, "x = f(six, ten)", 0, id="repeats"),
        pytest.param({r"f\(o": "g(o", "one": "two"}, "x = g(two, ten)", 0, id="overlap waits"),
        pytest.param({"one": "(", "ten": "two"}, "x = f(one, two)", 1, id="must parse"),
        pytest.param({"one": "two", "two": "one"}, "x = f(one, ten)", 2, id="never settles"),
        pytest.param(
            {r"one(?=, ten)": "two", r"(?<=one, )ten": "two", "two, two": "("},
            "x = f(two, ten)",
            0,
            id="harmful together",
        ),
    ],
)
def test_rounds(lint, rewrites, replacements, after, status):
    write({"a.py": "x = f(one, ten)"})
    rewrites(replacements)
    assert lint("--fix", "a.py").status == status
    assert Path("a.py").read_text() == after


def test_only_files_that_were_asked_for_are_edited(lint, rewrites):
    write({"a.py": "one", "b.py": "one"})
    rewrites({"one": "two"}, edits_in="b.py")
    done = lint("--fix", "a.py")
    assert "rewrite (b.py, line 1)" in done.out and "would repair" not in done.err
    assert set(contents(["a.py", "b.py"]).values()) == {b"one"}


def test_a_repair_waits_for_the_files_that_it_rests_on(lint, rewrites, before_analysis):
    write({"shared.py": "one", "user.py": "one"})
    rewrites({"one": "two"})
    seen = []
    before_analysis(lambda it: seen.append((it.path.name, it.text)))
    assert lint("--fix", "shared.py", "user.py").status == 0
    assert seen.index(("shared.py", "two")) < seen.index(("user.py", "two"))
    assert seen.count(("user.py", "one")) == 2
    assert Path("user.py").read_text() == "two"


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs extended attributes")
@pytest.mark.parametrize("holder", ["a.py", "."], ids=["its own", "not its folder's"])
def test_a_file_keeps_exactly_its_acl_and_attributes(lint, holder):
    def access():
        return os.stat("a.py").st_mode, {n: os.getxattr("a.py", n) for n in os.listxattr("a.py")}

    nobody = 2**32 - 1
    rights = [(1, 7, nobody), (2, 6, 1234), (4, 4, nobody), (0x10, 6, nobody), (0x20, 0, nobody)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *each) for each in rights)
    write({"a.py": NUMPY})
    try:
        os.setxattr(holder, f"system.posix_acl_{'default' if holder == '.' else 'access'}", acl)
        os.setxattr("a.py", "user.origin", b"the lab")
    except OSError:
        pytest.skip("the file system has none")
    before = access()
    assert lint("--fix", "--no-cache").status == 0
    assert Path("a.py").read_text() == NUMPY_FIXED and access() == before


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_leaves_no_draft_and_the_edited_files_are_named(lint, monkeypatch, name):
    def fsync(descriptor):
        if Path("a.py").read_text() == NUMPY_FIXED:
            signal.raise_signal(signal.Signals[name])

    write({"a.py": NUMPY, "b.py": NUMPY})
    monkeypatch.setattr(os, "fsync", fsync)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    done = lint("--fix", "--no-cache")
    signal.signal(signal.SIGINT, usual)
    assert done.status == 128 + signal.Signals[name]
    assert done.err == "autolint: interrupted: edited a.py\n"
    assert sorted(os.listdir()) == ["a.py", "b.py"] and Path("b.py").read_text() == NUMPY
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.fixture
def verified(monkeypatch):
    """The line of each finding whose fix is verified."""
    lines = []

    def with_fixes(self, wanted, options, real=engine.Inspection.with_fixes):
        lines.extend(cause.statement.line for cause in wanted)
        return real(self, wanted, options)

    monkeypatch.setattr(engine.Inspection, "with_fixes", with_fixes)
    return lines


def test_a_fix_is_verified_only_if_it_is_shown(command, verified, analysed):
    write({"a.py": NUMPY})
    command("--no-cache", "--write-baseline", "base.json")
    write({"a.py": NUMPY + "model(x).numpy()  # noqa\nprint(model(x).numpy())\n"})
    for flag in ("flake8", "github", "gitlab"):
        assert command("--no-cache", "--output-format", flag).status == 1
    assert command("--no-cache", "--statistics").status == 1
    assert verified == []
    analysed.clear()
    done = command("--no-cache", "--baseline=base.json", "--output-format=json")
    assert verified == [7] and ".detach()" in done.out
    assert analysed == ["a.py"]


def test_a_failed_write_costs_no_other_file_its_fix(lint, monkeypatch):
    def replace(draft, target, real=os.replace):
        if Path(target).name == "a.py":
            raise OSError(16, "Device or resource busy")
        real(draft, target)

    write({"a.py": NUMPY, "b.py": NUMPY})
    monkeypatch.setattr(os, "replace", replace)
    done = lint("--fix")
    assert (done.status, done.paths) == (2, ["a.py"]) and "1 fixed" in done.err
    assert Path("b.py").read_text() == NUMPY_FIXED
