"""However a project names its model, the bug is found, and the configuration that shows it."""

from pathlib import Path

import pytest

from autolint.source.reading import MAX_SCRIPT_BYTES
from tests.linting import lint_file
from tests.sight.projects import findings, write

_TEXT = Path(__file__).with_name("named_models.txt").read_text(encoding="utf-8")
_PARTS = [part.partition("\n") for part in _TEXT.split("=== ")[1:]]
PROJECTS = [
    pytest.param(project, heading.partition("=>")[2].strip(), id=heading.partition(" =>")[0])
    for heading, _, project in _PARTS
]


@pytest.mark.parametrize(("project", "configuration"), PROJECTS)
def test_the_bug_is_found_and_its_repair_is_clean(project, configuration, tmp_path):
    assert findings(write(tmp_path, project)) == [("AG201", configuration)]
    assert findings(write(tmp_path, project, buggy=False)) == []


def test_a_module_past_the_size_limit_does_not_hide_a_registry(tmp_path):
    project, configuration = PROJECTS[0].values
    project = project.replace("import plain, gated", "import table, plain, gated")
    root = write(tmp_path, project + "--- zoo/table.py\n" + "#" * MAX_SCRIPT_BYTES)
    assert findings(root) == [("AG201", configuration)]


@pytest.mark.parametrize(("other", "suffix"), [("Gate", ""), ("Plain", " (with `--arch a`)")])
def test_an_option_with_no_default_is_named_only_if_it_matters(other, suffix, tmp_path):
    project = f"""\
        $BAD(Gate)
        $NET(Plain)
        parser = argparse.ArgumentParser()
        parser.add_argument("--arch", required=True)
        model = {{"a": Gate, "b": {other}}}[parser.parse_args().arch]()
        $LOOP"""
    assert lint_file(write(tmp_path, project))[0].message.endswith("its old value" + suffix)


def test_an_autograd_function_is_not_guessed_to_be_the_network(tmp_path):
    project = """\
        import zoo
        parser = argparse.ArgumentParser()
        parser.add_argument("--arch", default="Plain")
        model = getattr(zoo, parser.parse_args().arch)()
        $LOOP
        --- zoo.py
        $NET(Plain)
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return 2 * x
            @staticmethod
            def backward(ctx, gradient):
                return 2 * gradient"""
    assert findings(write(tmp_path, project)) == []
