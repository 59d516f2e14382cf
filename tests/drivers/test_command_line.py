import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from itertools import takewhile
from pathlib import Path

import pytest

import autolint
from autolint.cli.arguments import build_parser
from autolint.config.catalogue import all_rules
from tests.drivers.programs import (
    BOTH,
    CLEAN,
    LOOP,
    MODEL,
    NUMPY,
    SHOW,
    SHOWN,
    USER,
    notebook,
    start,
    write,
)

FLAGS = """
    -h --help -V --version --list-rules --explain --graph --server --select --extend-select
    --ignore --extend-ignore --per-file-ignores --exclude --extend-exclude --force-exclude
    --stdin-filename --stdin-display-name --fix --unsafe-fixes --diff --baseline --write-baseline
    --output-format -o --output-file --statistics --color -q --quiet -v --verbose --exit-zero
    --config --isolated -j --jobs --no-cache --cache-dir --why
    --interactive --add-noqa --ignore-noqa --no-baseline --prune-baseline --fail-on --watch
    --completion
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def test_flags_are_pinned_and_documented():
    flags = {flag for action in build_parser()._actions for flag in action.option_strings}
    assert flags == set(FLAGS.split())
    manual = (Path(__file__).parents[2] / "docs" / "usage.md").read_text(encoding="utf-8")
    assert flags <= set(re.findall(r"-[\w-]+", manual))


def test_help_fits_a_screen_and_names_every_flag(command):
    done = command("--help")
    lines = done.out.splitlines()
    assert done.status == 0
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    named = {"--help", *re.findall(r"--[a-z-]+", done.out)}
    assert all(named & set(action.option_strings) for action in build_parser()._actions[1:])


def test_version(command):
    assert command("--version").out == f"autolint {autolint.__version__}\n"


def test_exit_status(lint):
    write({"good.py": CLEAN, "loop.py": LOOP, "out.ipynb": notebook(NUMPY)})
    assert lint("good.py").status == 0
    done = lint()
    assert (done.status, done.found) == (1, [("loop.py", "AG401"), ("out.ipynb", "AG301")])
    assert lint("--exit-zero").status == 0
    assert lint("--exit-zero", "absent.py").status == 2


def test_missing_path_costs_only_itself(lint):
    write({"a.py": NUMPY})
    done = lint("absent.py", "--quiet", "a.py")
    assert (done.status, done.codes) == (2, ["AG301"])
    assert done.err == "autolint: error: absent.py: no such file or directory\n"


def test_an_internal_error_is_one_line_and_costs_one_file(lint, before_analysis):
    write({"a.py": NUMPY, "b.py": NUMPY})
    before_analysis(lambda source: {"b.py": 0}[source.path.name])
    done = lint("--quiet")
    assert (done.status, done.paths) == (2, ["b.py"])
    assert re.fullmatch(r"autolint: error: a\.py: internal error .*KeyError.*\n", done.err)


@pytest.mark.parametrize("content", [b"import torch\ndef (:\n", NUMPY.encode("utf-16")])
def test_unreadable_file_is_a_finding_unless_ignored(lint, content):
    write({"a.py": content})
    done = lint("--select", "AG4")
    assert (done.status, done.codes) == (1, ["AG001"])
    assert lint("--ignore", "AG001").status == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--selec AG1", "the nearest is `--select`"),
        ("--select AG310", "the nearest is `AG301`"),
        ("--explain carried-stat", "the nearest is `carried-state`"),
        ("--explain AG1", "not a whole code"),
        ("--output-format dot", "choose from full, flake8"),
        ("--graph a.py --output-format sarif", "choose from full, mermaid"),
        ("--jobs many", "not a number"),
        ("--per-file-ignores AG101", "PATTERN:RULES"),
        ("--config absent.toml", "absent.toml"),
        ("--config a.toml --isolated", "cannot be used with"),
        ("--interactive", "needs --fix"),
        ("--add-noqa --fix", "cannot be used with"),
        ("--watch absent", "absent: no such file"),
        ("--add-noqa -", "standard input"),
        ("--fail-on always", "invalid choice"),
        ("- a.py", "standard input"),
        ("-o a.py", "would write over"),
        ("--write-baseline a.py", "would write over"),
    ],
)
def test_bad_arguments(command, arguments, words):
    write({"a.py": NUMPY})
    done = command(*arguments.split())
    assert (done.status, done.out) == (2, "")
    assert words in done.err and done.err.count("\n") == 1
    assert Path("a.py").read_text() == NUMPY


def test_paths_may_look_like_flags(lint):
    write({"-a.py": NUMPY})
    assert lint("--", "-a.py").paths == ["-a.py"]


def test_nothing_to_check_is_a_warning(lint):
    done = lint()
    assert done.status == 0 and "no Python files" in done.err


def test_rule_pages(command):
    assert [line[:5] for line in command("--list-rules").out.splitlines()] == list(all_rules())
    page = command("--explain", "AG001").out
    assert all_rules()["AG001"].page in page
    assert command("--explain", "unreadable-file").out == page


@pytest.mark.parametrize("flag", ["--stdin-filename", "--stdin-display-name"])
def test_standard_input_takes_imports_from_its_name(lint, flag):
    write({"app/nets.py": MODEL, "app/run.py": CLEAN})
    assert lint("-", flag, "app/run.py", stdin=USER.encode()).found == [("app/run.py", "AG301")]
    assert lint("-", stdin=NUMPY.encode()).found == [("stdin", "AG301")]


@pytest.mark.parametrize(
    ("comment", "silenced"),
    [("# noqa", True), ("# noqa: AG301", True), ("# noqa: AG3", True), ("# noqa: AG401", False)],
)
def test_noqa_anywhere_in_the_statement(lint, comment, silenced):
    write({"a.py": MODEL + f"print(\n    model(torch.ones(2)).numpy(),\n)  {comment}\n"})
    assert lint().codes == ([] if silenced else ["AG301"])


def test_a_file_can_opt_out(lint):
    write({"a.py": "# autolint: noqa\n" + BOTH, "b.py": "# autolint: noqa: AG401\n" + BOTH})
    assert lint().found == [("b.py", "AG301")]


def test_summary_stays_out_of_what_programs_read(command):
    write({"a.py": LOOP})
    assert "Checked 1 file" in command().out
    done = command("--output-format", "json", "--statistics")
    assert json.loads(done.out)
    assert "Checked 1 file" in done.err and "missing-zero-grad" in done.err
    assert "Checked" not in command("--quiet").out


def test_statistics_replace_the_findings(lint):
    write({"a.py": BOTH, "b.py": NUMPY})
    rows = [line.split()[:2] for line in lint("--statistics").out.splitlines()]
    assert rows == [["2", "AG301"], ["1", "AG401"]]


def test_output_file(lint):
    write({"a.py": NUMPY})
    done = lint("-o", "reports/lint.txt")
    assert (done.status, done.out) == (1, "")
    assert Path("reports/lint.txt").read_text() == lint().out
    assert lint("-o", "reports").status == 2


def test_colour(command, monkeypatch):
    write({"a.py": NUMPY})
    assert "\x1b" not in command().out
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[" in command().out
    assert "\x1b" not in command("--color", "never").out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in command().out
    assert "\x1b[" in command("--color", "always").out


@posix_only
def test_file_names_stay_text_in_errors(lint):
    assert "\x1b" not in lint("\x1b[2Jgone\n.py").err


@posix_only
def test_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with start("--list-rules", stdout=writer) as process:
        os.close(writer)
        assert process.communicate(timeout=60)[1] == b""
    assert process.returncode == 141


@posix_only
def test_interrupt_ends_quietly_and_leaves_no_worker():
    write({"a.py": NUMPY, "b.py": NUMPY})
    script = (
        "import signal, sys\n"
        "from autolint.cli import main, progress\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "progress.ProgressBar.update = lambda *_: (print(flush=True), sys.stdin.read())\n"
        "sys.exit(main(['--jobs=2']))\n"
    )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], start_new_session=True, **pipes) as run:
        run.stdout.readline()
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(timeout=60) == 130
        assert run.stderr.read() == b""
    with pytest.raises(ProcessLookupError):
        os.killpg(run.pid, 0)


@posix_only
def test_progress_bar_shows_only_on_a_terminal(lint, monkeypatch):
    write({"a.py": CLEAN, "b.py": CLEAN})
    monkeypatch.setattr("autolint.cli.progress._PATIENCE", 0)
    monkeypatch.setenv("TERM", "xterm")
    assert "Checking" not in lint("--no-cache").err
    screen, terminal = os.openpty()
    with open(terminal, "w") as stream, open(screen, "rb", buffering=0) as reader:
        with contextlib.redirect_stderr(stream):
            lint("--no-cache")
        stream.flush()
        shown = b""
        while b"Checked" not in shown:
            shown += reader.read(4096)
    assert b"Checking" in shown and b"1/2" in shown


def test_python_dash_m_imports_nothing_from_the_current_folder():
    write({"a.py": NUMPY, "argparse.py": "raise SystemExit(9)", "libcst.py": "raise SystemExit(9)"})
    with start("--output-format=flake8", "a.py") as process:
        assert b"AG301" in process.communicate(timeout=60)[0]
    assert process.returncode == 1


@pytest.mark.parametrize("word", ["--noisy", "--jupyter", "--format-all", "-x", "--select=banana"])
def test_nothing_is_suggested_unless_it_is_near(command, word):
    done = command(word)
    assert done.status == 2 and "nearest" not in done.err and "see autolint --" in done.err


@pytest.mark.parametrize(
    ("level", "statuses"), [("warning", [1, 1]), ("error", [0, 1]), ("never", [0, 0])]
)
def test_fail_on(lint, level, statuses):
    write({"warns.py": LOOP, "raises.py": NUMPY})
    runs = [lint("--fail-on", level, name) for name in ("warns.py", "raises.py")]
    assert [run.status for run in runs] == statuses and all(run.found for run in runs)
    write({"pyproject.toml": f'[tool.autolint]\nfail-on = "{level}"'})
    assert [lint(name).status for name in ("warns.py", "raises.py")] == statuses
    assert lint("--fail-on=warning", "warns.py").status == 1
    assert lint("absent.py").status == 2


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_completion_script_has_the_flags_and_their_values(command, shell):
    script = command("--completion", shell).out
    assert all(word in script for word in ("add-noqa", "carried-state", "sarif"))


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"), [("--add", "--add-noqa"), ("--output-format sa", "sarif")]
)
def test_bash_completes(command, typed, offered):
    script = command("--completion", "bash").out + (
        f"COMP_WORDS=(autolint {typed}); COMP_CWORD={len(typed.split())}\n"
        '_shtab_autolint; echo "${COMPREPLY[@]}"'
    )
    done = subprocess.run(["bash"], input=script, capture_output=True, text=True)
    assert done.stdout.split() == [offered]


@posix_only
def test_watch_checks_again_when_a_user_of_the_file_changes():
    def next_report():
        return b"".join(takewhile(lambda line: b"Watching" not in line, process.stdout))

    write({"shown.py": SHOWN, "show.py": CLEAN})
    with start("--watch", "shown.py", stderr=subprocess.STDOUT) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            assert b"no findings" in next_report()
            write({"show.py": SHOW})
            assert any(b"shown.py:2:12: AG301" in next_report() for _ in range(2))
        finally:
            watchdog.cancel()
            process.terminate()
    assert process.returncode == 143
