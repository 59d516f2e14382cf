import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

import autolint
from tests.drivers.programs import BOTH, LOOP, MODEL, NUMPY, USER, notebook, write


def codes(findings):
    return [finding.code for finding in findings]


def test_the_surface_is_pinned():
    fields = {
        "Finding": "code name severity message span fix label notes torch_error assumption",
        "Span": "path line column end_line end_column cell lines",
        "Note": "span message",
        "Fix": "title safety edits sketch",
        "Edit": "span text",
    }
    others = {"check_source", "check_paths", "CheckError", "SettingsError", "__version__"}
    assert set(autolint.__all__) == {*fields, *others}
    assert all(hasattr(autolint, name) for name in others)
    for name, expected in fields.items():
        assert [it.name for it in dataclasses.fields(getattr(autolint, name))] == expected.split()
    assert not hasattr(autolint, "check")


def test_importing_the_package_loads_nothing_else():
    script = "import sys, autolint; print([m for m in sorted(sys.modules) if 'autolint.' in m])"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "['autolint.config', 'autolint.config.version']"


def test_check_source():
    [finding] = autolint.check_source(NUMPY)
    assert (finding.code, finding.span.path, finding.span.line) == ("AG301", "<string>", 5)
    assert finding.fix.safety == "safe"
    assert codes(autolint.check_source(BOTH, select=["AG4"])) == ["AG401"]
    assert codes(autolint.check_source(BOTH, ignore="AG4")) == ["AG301"]
    assert codes(autolint.check_source("def (")) == ["AG001"]
    assert autolint.check_source(notebook(NUMPY), "a.ipynb")[0].span.cell == 2
    assert codes(autolint.check_source("{", "a.ipynb")) == ["AG001"]


def test_a_path_brings_its_settings_and_imports():
    write({"nets.py": MODEL, "pyproject.toml": '[tool.autolint]\nignore = ["AG401"]'})
    assert codes(autolint.check_source(LOOP)) == ["AG401"]
    assert autolint.check_source(LOOP, "new.py") == []
    assert autolint.check_source(USER, "new.py")[0].span.path == "new.py"


def test_check_paths_writes_nothing():
    write({"a.py": LOOP, "b.py": NUMPY})
    assert codes(autolint.check_paths(".")) == ["AG401", "AG301"]
    assert [finding.span.path for finding in autolint.check_paths([Path("b.py")])] == ["b.py"]
    assert sorted(os.listdir()) == ["a.py", "b.py"]


def test_errors():
    write({"a.py": NUMPY})
    with pytest.raises(autolint.CheckError, match=r"absent\.py: no such file") as error:
        autolint.check_paths(["absent.py", "a.py"])
    assert codes(error.value.findings) == ["AG301"]
    with pytest.raises(autolint.SettingsError, match="AG301"):
        autolint.check_source(NUMPY, select=["AG310"])
    with pytest.raises(TypeError, match="not bytes"):
        autolint.check_source(NUMPY.encode())
