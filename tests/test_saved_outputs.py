"""What a notebook's saved outputs show to have run is not reported as failing."""

import json

import pytest

from tests.linting import lint_file

TRAINING = """
import matplotlib.pyplot as plt
import torch
from installed import load_model
model = load_model()
model.train()
image = model(torch.ones(4, 4))
"""
PICTURE = {"output_type": "display_data", "data": {"image/png": "AAAA"}}
PROGRESS_BAR = {"output_type": "display_data", "data": {"text/plain": "0%"}}
ERROR = {"output_type": "error", "ename": "RuntimeError"}


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ([PICTURE], []),
        ([{"output_type": "execute_result", "data": {"text/plain": "<AxesImage>"}}], []),
        ([], ["AG301"]),
        (None, ["AG301"]),
        ([PROGRESS_BAR], ["AG301"]),
        ([PICTURE, ERROR], ["AG301"]),
    ],
)
def test_an_assumed_failure_yields_to_a_cell_that_has_finished(outputs, expected, tmp_path):
    cells = [
        {"cell_type": "code", "source": TRAINING, "outputs": []},
        {"cell_type": "code", "source": "plt.imshow(image)", "outputs": outputs},
    ]
    path = tmp_path / "figure.ipynb"
    path.write_text(json.dumps({"cells": cells}))
    assert [each.code for each in lint_file(path)] == expected
