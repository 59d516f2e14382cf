"""What a newcomer tries first: ten lines with an obvious bug, in whatever form they have them."""

import textwrap

import pytest

from tests.linting import lint_text

IMPORTS = "import numpy as np\nimport torch\nfrom torch import nn\n"
SETUP = """
model = nn.GRU(3, 3)
criterion = nn.MSELoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = torch.utils.data.DataLoader(data)
"""
LOOPS = {
    "AG101": """
        hidden = None
        for x, y in loader:
            out, hidden = model(x, hidden)
            loss = criterion(out, y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    """,
    "AG201": """
        for x, y in loader:
            out, _ = model(x)
            out = torch.sigmoid(out)
            out += 1
            loss = criterion(out, y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    """,
    "AG301": """
        for x, y in loader:
            out, _ = model(x)
            loss = criterion(out, y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(loss.numpy(), out.numpy())
    """,
    "AG401": """
        for x, y in loader:
            out, _ = model(x)
            loss = criterion(out, y)
            loss.backward()
            optimizer.step()
    """,
}
CLASS = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.fc, self.hidden = nn.GRU(3, 3), nn.Linear(3, 3), None
        self.optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
"""
METHODS = {
    "AG101": """
        def forward(self, x):
            out, self.hidden = self.rnn(x, self.hidden)
            return self.fc(out)
    """,
    "AG201": """
        def forward(self, x):
            out = torch.relu(self.fc(x))
            out += x
            return out
    """,
    "AG301": """
        def forward(self, x):
            return torch.from_numpy(np.exp(self.fc(x)))
    """,
    "AG401": """
        def learn(self, x, y):
            nn.functional.mse_loss(self.fc(x), y).backward()
            self.optimizer.step()
    """,
}


def codes(text):
    return {finding.code for finding in lint_text(text)}


def nested(text):
    return textwrap.indent(textwrap.dedent(text), "    ")


@pytest.mark.parametrize("code", LOOPS)
def test_as_a_script(code):
    assert codes(IMPORTS + SETUP + textwrap.dedent(LOOPS[code])) == {code}


@pytest.mark.parametrize("code", LOOPS)
def test_as_a_function_that_nobody_calls(code):
    header = "def train(model, criterion, optimizer, loader):"
    assert codes(IMPORTS + header + nested(LOOPS[code])) == {code}


@pytest.mark.parametrize("code", LOOPS)
def test_as_a_fragment_without_imports(code):
    assert codes(textwrap.dedent(LOOPS[code])) == {code}


@pytest.mark.parametrize("code", METHODS)
def test_as_a_model_class_alone(code):
    assert codes(IMPORTS + CLASS + nested(METHODS[code])) == {code}


@pytest.mark.parametrize(
    ("body", "expected"),
    [("out = self.something(t, x)", {"AG501"}), ("x = out = self.something(t, x)", set())],
)
def test_a_fragment_with_an_undefined_self(body, expected):
    fragment = f"for t in range(100):\n    {body}\nloss = criterion(out, y)\nloss.backward()\n"
    assert codes(fragment) == expected


@pytest.mark.parametrize("library", ["turtle", "mxnet", "paddle", "chainer", "warp"])
def test_backward_means_nothing_outside_torch(library):
    assert codes(f"import {library}\n" + textwrap.dedent(LOOPS["AG401"])) == set()


def test_a_residual_block_is_left_alone():
    block = """
        def forward(self, x):
            out = nn.functional.batch_norm(self.fc(x), None, None, training=True)
            out += x
            return nn.functional.relu(out, inplace=True)
    """
    assert codes(IMPORTS + CLASS + nested(block)) == set()
