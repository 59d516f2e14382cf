"""Logs as people have them are read, and their frames are found in the project."""

import io
import json
import re
import textwrap
import tracemalloc

import pytest
from why_support import HERE, ask, places

from autolint.why import logs
from autolint.why.crash import SavedTensor
from autolint.why.known_errors import FREED, LEAF_WRITE, MODIFIED, NUMPY

TRAIN = """\
import torch
from torch import nn


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

def main():
    cell = nn.GRUCell(4, 4)
    optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
    state = None
    for x in torch.randn(50, 1, 4):
        state = cell(x, state)
        update(optimizer, state.sum())

if __name__ == "__main__":
    main()
"""
_, *_PIECES = re.split(r"^=== (.*)\n", (HERE / "tracebacks.txt").read_text("utf-8"), flags=re.M)
FORMS = {
    name: text.replace("\\e[", "\x1b[").replace("\\r", "\r")
    for name, text in zip(_PIECES[::2], _PIECES[1::2], strict=True)
}
PLAIN = FORMS["python-3.13-carets"]


@pytest.fixture
def lab(project):
    (project / "train.py").write_text(TRAIN)
    return project


@pytest.mark.parametrize("form", FORMS)
def test_each_form_leads_to_the_cause(form, lab):
    answer = ask(FORMS[form], lab)
    assert answer.error.startswith(f"RuntimeError: {FREED.text}")
    assert (answer.raised_at.line, answer.verdict) == (7, "cause")
    assert places(answer) == [("train.py", 15)]
    assert bool(answer.remarks) == (form == "edited-since")


def test_ranks_that_write_at_once_keep_their_own_frames():
    crash = logs.read_text(FORMS["torchrun-ranks-interleaved"]).autograd
    assert [frame.line for frame in crash.frames] == [19, 16, 7, 581]


def test_a_wrapped_error_gets_the_callers_of_its_wrapper():
    crash = logs.read_text(FORMS["chained-and-quoted"]).autograd
    assert [frame.line for frame in crash.frames] == [19, 16, 7, 581]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp1252"])
def test_a_log_is_read_in_any_encoding(encoding):
    stream = io.BytesIO(f"époque 1\n{PLAIN}".replace("\n", "\r\n").encode(encoding))
    assert logs.read_stream(stream).autograd == logs.read_text(PLAIN).autograd


class EndlessRun(io.RawIOBase):
    """Progress with no line end and errors of no interest, around one traceback."""

    NOISE = b"\r 42%|####  | ValueError: skipped a sample " * 2_000

    def __init__(self, blocks):
        self._parts = iter([*[self.NOISE] * blocks, b"\n" + PLAIN.encode(), *[self.NOISE] * blocks])

    def read(self, size):
        return next(self._parts, b"")


def test_memory_does_not_grow_with_the_log():
    peaks = []
    for blocks in (5, 100):
        tracemalloc.start()
        crash = logs.read_stream(EndlessRun(blocks)).autograd
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert crash.error is FREED
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize("before_the_end", [5, 150, 210, 225, 600])
def test_a_traceback_may_straddle_two_blocks(before_the_end):
    padding = "." * (logs.BLOCK_SIZE - len(PLAIN) + before_the_end - 1) + "\n"
    stream = io.BytesIO((padding + PLAIN + padding * 3).encode())
    assert logs.read_stream(stream).autograd == logs.read_text(PLAIN).autograd


@pytest.mark.parametrize(
    ("message", "error"),
    [
        ("Can't call numpy() on Variable that requires grad. Use var.detach().numpy()", NUMPY),
        ("RuntimeError: Can\u2019t call numpy() on Tensor that requires grad", NUMPY),
        ("a leaf Variable that requires grad has been used in an in-place operation.", LEAF_WRITE),
        ("Trying to backward through\nthe graph a second time", FREED),
    ],
)
def test_a_message_alone_is_recognised_in_other_wordings(message, error):
    assert logs.read_text(message).autograd.error is error


def test_an_error_that_code_only_mentions_did_not_come():
    text = f"Cell In[1], line 2\n      1 # not {FREED.text}\n----> 2 table['x']\n\nKeyError: 'x'"
    errors = logs.read_text(text)
    assert (errors.autograd, errors.any.headline) == (None, "KeyError: 'x'")


def test_anomaly_mode_and_the_saved_tensor_are_read_in_the_wording_of_torch_1():
    crash = logs.read_text(
        "[W python_anomaly_mode.cpp:104] Warning: Error detected in MmBackward. Traceback of "
        "forward call that caused the error:\n"
        '  File "gan.py", line 40, in <module>\n    score = critic(fake)\n'
        " (function _print_stack)\nTraceback (most recent call last):\n"
        '  File "gan.py", line 52, in <module>\n    loss.backward()\n'
        f"RuntimeError: {MODIFIED.text}: [torch.cuda.FloatTensor [64, 1]], which is output 0\n"
        "of TBackward, is at version 3; expected version 2 instead."
    ).autograd
    assert [each[0].line for each in (crash.forward, crash.frames)] == [40, 52]
    assert crash.failed_in == "MmBackward"
    assert crash.saved == SavedTensor((64, 1), False, "TBackward", 2, 1)


def test_of_files_with_one_name_the_folders_decide(project):
    for folder in ("first", "lab"):
        (project / folder).mkdir()
        (project / folder / "train.py").write_text(TRAIN)
    assert ask(PLAIN, project).findings[0].span.path == str(project / "lab" / "train.py")


def test_a_librarys_frame_is_not_taken_for_a_namesake_in_the_project(lab):
    (lab / "_tensor.py").write_text("def backward():\n    torch.autograd.backward(\n    )\n")
    assert ask(PLAIN, lab).raised_at.path == str(lab / "train.py")


def test_a_failing_line_that_is_gone_proves_nothing(lab):
    (lab / "train.py").write_text(TRAIN.replace("loss.backward()", "(loss / 2).backward(None)"))
    answer = ask(PLAIN, lab)
    assert answer.verdict == "suspects"
    assert "train.py has changed since this traceback was made." in answer.remarks


def test_a_bug_that_was_repaired_since_is_not_found(lab):
    (lab / "train.py").write_text(TRAIN.replace("cell(x, state)", "cell(x)"))
    assert ask(PLAIN, lab).verdict == "unexplained"


def test_a_notebook_is_its_own_log(project, command):
    failure = {"output_type": "error", "traceback": FORMS["colab"].splitlines()}
    definitions, _ = TRAIN.split("if __name__")
    cells = [
        {"cell_type": "markdown", "source": "# Training"},
        {"cell_type": "code", "source": definitions, "execution_count": 8},
        {"cell_type": "code", "source": "main()", "execution_count": 9, "outputs": [failure]},
    ]
    (project / "run.ipynb").write_text(json.dumps({"cells": cells}))
    out = command("--why", "run.ipynb").out
    assert "raised at run.ipynb:cell 2:7" in out
    assert "The cause:\n\nrun.ipynb:cell 2:15:9: AG101" in out


def test_what_is_printed_after_the_error_is_no_part_of_it():
    error = "RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn"
    assert logs.read_text(f"{error}\ntracker: run finished\n").autograd.headline == error


def test_a_message_that_is_wrapped_narrowly_is_read_whole():
    message = (
        f"RuntimeError: {MODIFIED.text}: [torch.FloatTensor [4]], which is output 0 of Exp, "
        "is at version 1; expected version 0 instead."
    )
    crash = logs.read_text(PLAIN.partition("RuntimeError")[0] + textwrap.fill(message, 40)).autograd
    assert (crash.saved.op, len(crash.frames)) == ("Exp", 4)
