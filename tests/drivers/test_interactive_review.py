from pathlib import Path

from tests.drivers.programs import BOTH, NUMPY, NUMPY_FIXED, write

REVIEW = ("--fix", "--interactive")


def test_each_answer_is_carried_out(command):
    more = "again = model(x).numpy()\nlast = model(x).numpy()\n"
    write({"a.py": NUMPY + more, "b.py": NUMPY, "c.py": NUMPY})
    done = command(*REVIEW, stdin=b"a\nwhat\nskip\ni\nq\n")
    assert Path("a.py").read_text() == NUMPY_FIXED + more.rstrip() + "  # noqa: AG301\n"
    assert Path("b.py").read_text() == NUMPY and "c.py" not in done.out
    assert "+ out = model(x).detach().numpy()" in done.out
    assert done.out.count("[a]pply, [s]kip, s[i]lence, [q]uit?") == 5
    assert done.status == 1 and "3 errors; 1 fixed" in done.out


def test_it_offers_unsafe_fixes_and_keeps_its_place_as_lines_move(command):
    write({"a.py": BOTH + BOTH.splitlines(keepends=True)[-1]})
    assert "fix (unsafe)" in command(*REVIEW, stdin=b"a\ns\na\n").out
    text = Path("a.py").read_text()
    assert "zero_grad()" in text
    assert [".detach()" in line for line in text.splitlines()[-2:]] == [False, True]


def test_it_offers_only_what_can_be_done_and_ends_with_its_input(command):
    write({"a.py": "import torch\ndef (\n", "b.py": NUMPY})
    done = command(*REVIEW, stdin=b"a\n")
    assert done.out.count("\n[s]kip, [q]uit?") == 2 and "b.py" not in done.out


def test_a_file_saved_while_it_waits_is_left_alone(command, monkeypatch):
    def ask(choices):
        write({"a.py": "# new work\n" + NUMPY})
        return "apply"

    write({"a.py": NUMPY})
    monkeypatch.setattr("autolint.cli.interactive._ask", ask)
    done = command(*REVIEW)
    assert done.status == 2 and "a.py: not edited: it changed" in done.err
    assert Path("a.py").read_text() == "# new work\n" + NUMPY
