"""Make a program crash under torch, and ask for the cause."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from autolint.config.settings import SettingsFinder
from autolint.why import logs
from autolint.why.diagnosis import diagnose
from autolint.why.project import Project
from tests.judge import run_file

HERE = Path(__file__).parent
HEADER = """\
import argparse, os
import numpy as np
import torch, zoo
import torch.nn.functional as F
from torch import nn
"""
_LAUNCHER = """\
import os, runpy, sys, traceback, warnings

sys.path[:0] = [{project!r}, {installed!r}]
sys.argv, os.environ["ON"] = {argv!r}, {on!r}
with open({log!r}, "w") as sys.stderr:
    warnings.simplefilter("default")
    try:
        runpy.run_path({script!r}, run_name="__main__")
    except Exception as error:
        traceback.print_exception(type(error), error, error.__traceback__.tb_next)
        raise
"""


@dataclass
class Program:
    name: str
    files: dict
    words: tuple = ()

    @property
    def causes(self):
        return {
            (name, number)
            for name, text in self.files.items()
            for number, line in enumerate(text.splitlines(), 1)
            if line.endswith("# cause")
        }

    def write(self, folder):
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text.replace("  # cause", ""), encoding="utf-8")

    def crash(self, folder):
        """Write it into the folder, and run it. Returns what it printed of its error, if any."""
        self.write(folder)
        return log_of(folder, self.words)


def program(text, *words, name="program"):
    main, *others = re.split(r"^--- (\S+)\n", text, flags=re.MULTILINE)
    files = {"train.py": HEADER + main, **dict(zip(others[::2], others[1::2], strict=True))}
    return Program(name, files, words)


def unseen_causes():
    _, *pieces = re.split(r"^=== (.*)\n", (HERE / "unseen_causes.txt").read_text(), flags=re.M)
    found = (
        program(text, *title.split()[1:], name=title.split()[0])
        for title, text in zip(pieces[::2], pieces[1::2], strict=True)
    )
    return {each.name: each for each in found}


def log_of(folder, words=()):
    """`zoo` is installed beside the folder, where the linter does not look."""
    installed = folder.parent / "environment" / "site-packages"
    installed.mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "zoo.py", installed)
    log, launcher = installed.parent / "crash.log", installed / "launcher.py"
    launcher.write_text(
        _LAUNCHER.format(
            project=str(folder),
            installed=str(installed),
            argv=["train.py", *(word for word in words if word.startswith("-"))],
            on=" ".join(words),
            log=str(log),
            script=str(folder / "train.py"),
        )
    )
    if not run_file(launcher).error:
        return ""
    return re.sub(r'  File ".*judge_server.py".*\n(    .*\n)*', "", log.read_text())


def ask(text, folder):
    return diagnose(logs.read_text(text), Project([folder], SettingsFinder({}, isolated=True)))


def places(answer):
    return [(Path(each.span.path).name, each.span.line) for each in answer.findings]
