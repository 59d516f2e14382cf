import json
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from autolint.diagnostics.outcome import FileReport
from autolint.runner import cache, plain_data
from tests.drivers.programs import BOTH, CLEAN, MODEL, NUMPY, NUMPY_FIXED, USER, start, write

forks = pytest.mark.skipif(sys.platform != "linux", reason="workers must inherit the patch")


def entries():
    return list(Path(".autolint_cache/reports").iterdir())


def test_a_warm_run_says_the_same_without_analysis(command, analysed):
    write({"a.py": BOTH})
    cold = command("--output-format=json")
    assert command("--output-format=json") == cold
    assert analysed == ["a.py"]
    assert Path(".autolint_cache/.gitignore").read_text() == "*\n"


def test_a_warm_run_imports_neither_libcst_nor_rich(lint):
    write({"a.py": NUMPY, "b.py": CLEAN})
    cold = lint()
    script = (
        "import sys; from autolint.cli import main; main(['--output-format=flake8']);"
        "sys.exit(bool({'libcst', 'rich', 'torch', 'multiprocessing'} & set(sys.modules)))"
    )
    warm = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (warm.returncode, warm.stdout) == (0, cold.out)


def test_the_cache_serves_a_process_with_any_hash_seed(lint):
    write({"a.py": NUMPY})
    lint()
    script = "import sys, autolint.cli; autolint.cli.main(['--output-format=flake8']);"
    for seed in range(8):
        warm = subprocess.run(
            [sys.executable, "-c", f"{script} print('libcst' in sys.modules)"],
            env=os.environ | {"PYTHONHASHSEED": str(seed)},
            capture_output=True,
            text=True,
        )
        assert warm.stdout.endswith("False\n")


def test_an_edit_that_keeps_size_and_time_is_seen(lint):
    write({"a.py": NUMPY})
    status = os.stat("a.py")
    assert lint().status == 1
    write({"a.py": NUMPY.replace("numpy", "float")})
    os.utime("a.py", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert lint().status == 0


def test_imports_that_appear_change_or_go_are_seen(lint):
    write({"run.py": USER})
    assert lint("run.py").codes == []
    write({"nets.py": MODEL})
    assert lint("run.py").codes == ["AG301"]
    write({"nets.py": "def model(x):\n    return x\n"})
    assert lint("run.py").codes == []
    write({"nets.py": MODEL})
    assert lint("run.py").codes == ["AG301"]
    os.remove("nets.py")
    assert lint("run.py").codes == []


def test_settings_and_own_code_are_in_the_key(lint, analysed, monkeypatch):
    write({"a.py": NUMPY})
    assert lint("--ignore", "AG301").codes == []
    assert lint().codes == ["AG301"]
    monkeypatch.setattr(cache, "own_code", lambda: "another")
    lint()
    assert len(analysed) == 3


def test_own_code_covers_the_rules_and_their_data(monkeypatch, project):
    monkeypatch.setattr("autolint.rules.__path__", [str(project)])
    digests = set()
    for files in ({"ag1.py": "1"}, {"ag1.py": "2"}, {"data/table.json": "[]"}):
        write(files)
        digests.add(cache.own_code.__wrapped__())
    assert len(digests) == 3


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"AG301", b"AG302")],
)
def test_a_damaged_entry_costs_only_time(lint, damage):
    write({"a.py": NUMPY})
    cold = lint()
    [entry] = entries()
    assert json.loads(entry.read_bytes().partition(b"\n")[2])
    entry.write_bytes(damage(entry.read_bytes()))
    assert lint() == cold


def test_entries_of_the_wrong_shape_are_rejected():
    good = json.loads(json.dumps(vars(FileReport("a.py"))))
    assert plain_data.load(FileReport, good) == FileReport("a.py")
    for bad in ([], {**good, "path": 1}, {**good, "findings": [{}]}, {**good, "more": 1}):
        with pytest.raises(TypeError):
            plain_data.load(FileReport, bad)


def test_cache_flags(lint):
    write({"a.py": NUMPY, "mine/notes.txt": ""})
    plain = lint("--no-cache")
    assert sorted(os.listdir()) == ["a.py", "mine"]
    assert lint("--cache-dir", "a.py/impossible") == plain
    assert lint("--cache-dir", "mine") == plain
    assert sorted(os.listdir("mine")) == ["notes.txt", "reports"]


def test_output_is_the_same_for_any_jobs_and_hash_seed(lint):
    write({f"p{n % 3}/m{n}.py": (BOTH, NUMPY, CLEAN, "torch(")[n % 4] for n in range(12)})
    expected = lint("--no-cache")
    assert len(expected.found) == 12
    runs = [  # at the same time, and so on one cache
        start("--output-format=flake8", f"--jobs={n}", env=os.environ | {"PYTHONHASHSEED": str(n)})
        for n in (2, 5)
    ]
    for run in runs:
        assert run.communicate(timeout=120) == (expected.raw, expected.err.encode())
    assert lint() == expected


@forks
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_worker_that_dies_costs_one_file(lint, before_analysis):
    def die_on_b(source):
        if source.path.name == "b.py":
            os.kill(os.getpid(), signal.SIGKILL)

    write({f"{name}.py": NUMPY for name in "abcde"})
    before_analysis(die_on_b)
    done = lint("--jobs=2", "--quiet", "--fix")
    assert done.status == 2
    assert done.err == "autolint: error: b.py: the process that checked it died: killed\n"
    assert [name for name in "abcde" if Path(f"{name}.py").read_text() != NUMPY_FIXED] == ["b"]


@forks
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_worker_that_found_a_bug_verifies_its_fix(command, before_analysis):
    def note(source):
        with open("analysed.log", "a") as log:
            print(source.path.name, file=log)

    write({"a.py": NUMPY, "b.py": CLEAN})
    before_analysis(note)
    [finding] = json.loads(command("--jobs=2", "--output-format=json").out)["findings"]
    assert finding["fix"]["edits"]
    assert sorted(Path("analysed.log").read_text().split()) == ["a.py", "b.py"]
    assert not multiprocessing.active_children()


@forks
def test_the_work_is_done_even_if_no_process_can_be_started(lint, monkeypatch):
    def fork():
        raise BlockingIOError(11, "Resource temporarily unavailable")

    write({"a.py": NUMPY, "b.py": NUMPY})
    monkeypatch.setattr(os, "fork", fork)
    assert lint("--jobs=2").paths == ["a.py", "b.py"]
