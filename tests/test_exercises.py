"""Code with a gap that its reader is to fill is not judged until the gap is filled."""

import pytest

import autolint

LESSON = """\
import torch

net = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
scores = net(torch.randn(2, 4))
for x in torch.randn(8, 2, 4):
{}
    optimizer.zero_grad()
    scores.square().mean().backward()
    optimizer.step()
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("middle", "codes"),
    [
        ("    #\n    # your code here\n    #", []),
        ("    # Your code here\n", []),
        ("    ### START CODE HERE ###\n    pass", []),
        ("    x = ...  # TODO", []),
        ("    # your code here\n    x = x * 2\n", ["AG102"]),
        ("    # TODO: add a schedule\n", ["AG102"]),
    ],
)
def test_only_an_empty_gap_is_excused(tmp_path, middle, codes, line_end):
    (tmp_path / "lesson.py").write_text(LESSON.format(middle), newline=line_end)
    assert [each.code for each in autolint.check_paths([tmp_path])] == codes


@pytest.mark.parametrize(("body", "codes"), [("# your code here", []), ("# nothing", ["AG102"])])
def test_a_gap_in_another_file_is_excused(tmp_path, body, codes):
    (tmp_path / "exercise.py").write_text(f"def look_at(x):\n    {body}\n    pass\n")
    (tmp_path / "lesson.py").write_text(
        "import exercise\n" + LESSON.format("    exercise.look_at(x)")
    )
    assert [each.code for each in autolint.check_paths([tmp_path])] == codes
