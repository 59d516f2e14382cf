import io
import re
import sys
from dataclasses import dataclass

import pytest

from autolint.cli import main
from autolint.runner import engine


@dataclass
class Done:
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def found(self):
        """(path, code) of each line in the flake8 format."""
        return re.findall(r"^(.+?)(?::cell \d+)?:\d+:\d+: (AG\d{3}) ", self.out, re.MULTILINE)

    @property
    def codes(self):
        return [code for _, code in self.found]

    @property
    def paths(self):
        return [path for path, _ in self.found]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty current folder."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in ("NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def command(capsysbinary, monkeypatch):
    """Runs the command in this process, with exactly these arguments."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = main(arguments)
        out, err = capsysbinary.readouterr()
        return Done(status, out, err.decode())

    return run


@pytest.fixture
def lint(command):
    """The command with one line a finding, and no workers."""
    return lambda *arguments, **options: command(
        "--output-format=flake8", "--jobs=1", *arguments, **options
    )


@pytest.fixture
def before_analysis(monkeypatch):
    """Has a function called with each source, just before the engine gets it."""

    def install(hook):
        class Watched(engine.Inspection):
            def __init__(self, source, workspace, options):
                hook(source)
                super().__init__(source, workspace, options)

        monkeypatch.setattr(engine, "Inspection", Watched)

    return install


@pytest.fixture
def analysed(before_analysis):
    """The name of each program that the engine gets."""
    names = []
    before_analysis(lambda source: names.append(source.path.name))
    return names
