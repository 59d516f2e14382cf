"""Read the fixtures, whose format `fixtures/README.md` gives."""

import re
from dataclasses import dataclass
from pathlib import Path

from tests.linting import default_codes, lint_file

FIXTURES = Path(__file__).parent.parent / "fixtures"
MAIN = "train.py"  # both programs get this name, which gives nothing away

_MARK = re.compile(r"[ \t]*# (expect|outcome|known miss|no edit): (.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Case:
    folder: Path

    def __str__(self):
        return self.folder.name

    @property
    def has_bug(self):
        return (self.folder / "bad.py").exists()

    def texts(self, variant):
        """The files of the "bad" or the "good" program, by the names that they run under."""
        shared = [p for p in self.folder.glob("*.py") if p.name not in ("bad.py", "good.py")]
        paths = {path.name: path for path in (*shared, *self.folder.glob(f"{variant}/*.py"))}
        paths[MAIN] = self.folder / f"{variant}.py"
        return {name: path.read_text(encoding="utf-8") for name, path in paths.items()}

    def stage(self, variant, parent):
        """Write one program without its marks into a new folder, and return its main file."""
        folder = parent / variant
        folder.mkdir(parents=True)
        for name, text in self.texts(variant).items():
            (folder / name).write_text(_MARK.sub("", text), encoding="utf-8")
        return folder / MAIN

    def _marks(self, kind):
        for name, text in self.texts("bad").items() if self.has_bug else ():
            for mark in _MARK.finditer(text):
                if mark[1] == kind:
                    yield name, text.count("\n", 0, mark.start()) + 1, mark[2].strip()

    @property
    def expected(self):
        """Every (file, line, code) that may be reported."""
        marks = self._marks("expect")
        return {(name, line, code) for name, line, codes in marks for code in codes.split()}

    @property
    def outcome(self):
        return next((text for _, _, text in self._marks("outcome")), "")

    @property
    def known_miss(self):
        return next((text for _, _, text in self._marks("known miss")), "")

    @property
    def no_edit(self):
        return self.known_miss or next((text for _, _, text in self._marks("no edit")), "")

    @property
    def codes(self):
        return default_codes() | {code for _, _, code in self.expected}

    def lint(self, main):
        """The findings in all files of a staged program."""
        paths = sorted(main.parent.glob("*.py"))
        return [finding for path in paths for finding in lint_file(path, self.codes, at_cause=True)]

    def shows_outcome(self, run, good):
        """Whether `run` does what `bad.py` is said to do, beside the run of `good.py`."""
        kind, _, text = self.outcome.partition(" ")
        if kind == "raises":
            return bool(run.error) and text in run.error
        shown = {
            "differs": run.last_line != good.last_line,
            "same": run.last_line == good.last_line,
            "grows": run.live_nodes > 2 * good.live_nodes + 10,
        }
        if kind not in shown:
            raise ValueError(f"{self}/bad.py: {self.outcome!r} is not an outcome")
        return not run.error and shown[kind]


def places(findings):
    return {(Path(f.span.path).name, f.span.line, f.code) for f in findings}


CASES = [Case(path.parent) for path in sorted(FIXTURES.rglob("good.py"))]
BUGS = [case for case in CASES if case.has_bug]


def case_named(name):
    (case,) = (each for each in CASES if each.folder.name == name)
    return case
