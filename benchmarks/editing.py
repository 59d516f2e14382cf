"""What an edit costs the language server, as a multiple of libcst's parse of the file.

python -m benchmarks.editing DIR
"""

from __future__ import annotations

import argparse
import ast
import asyncio
import random
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import libcst

from autolint.editors.background import Checker, Document
from autolint.editors.documents import Snapshot, Text
from autolint.runtime import collector

_LINES = range(400, 601)
_TARGETS = {"median": 4, "95th percentile": 20}


def files_in(folder: Path) -> Iterator[tuple[Path, str]]:
    """The valid Python files of about 500 lines that import torch."""
    for path in sorted(folder.absolute().rglob("*.py")):
        try:
            text = path.read_text(encoding="utf-8")
            if text.count("\n") in _LINES and "import torch" in text:
                ast.parse(text)
                yield path, text
        except (OSError, ValueError, SyntaxError):
            continue


def edits_of(text: str, count: int) -> Iterator[str]:
    """Each adds a statement to the last text, above an assignment that is picked at random."""
    lines = text.split("\n")
    places = [
        (node.lineno - 1, node.col_offset)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Assign) and not lines[node.lineno - 1][: node.col_offset].strip()
    ]
    for number, (line, indent) in enumerate(
        random.Random(0).choices(places, k=count) if places else ()
    ):
        lines[line] = f"{lines[line][:indent]}edited = {number}\n{lines[line]}"
        yield "\n".join(lines)


async def ratios_of(path: Path, text: str, count: int) -> list[tuple[float, float]]:
    """CPU time from an edit to the first answer, and to the end of all work, over a parse."""

    def publish(document: Document, error: str) -> None:
        if error:
            sys.exit(f"{path}: {error}")

    checker, uri = Checker(publish), path.as_uri()
    checker.open(uri, Snapshot(path, (Text(uri, text, 0),)))
    document, ratios = checker.documents[uri], []
    await checker.settled(document)
    for version, edited in enumerate(edits_of(text, count), 1):
        start = time.process_time()
        checker.edit(document, Snapshot(path, (Text(uri, edited, version),)), uri)
        if not await checker.settled(document):
            sys.exit(f"{path}: edit {version} was not checked")
        answered = time.process_time()
        await checker.idle()
        finished = time.process_time()
        with collector.paused():
            libcst.parse_module(edited)
            parse = time.process_time() - finished
        ratios.append(((answered - start) / parse, (finished - start) / parse))
    return ratios


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="real repositories")
    parser.add_argument("--files", type=int, default=30, help="how many to pick at random")
    parser.add_argument("--edits", type=int, default=5, help="how many to make in each")
    parser.add_argument("--containing", default="", metavar="TEXT", help="such as 'backward('")
    options = parser.parse_args()
    files = [each for each in files_in(options.folder) if options.containing in each[1]]
    picked = random.Random(0).sample(files, min(options.files, len(files)))
    with collector.rare():  # as `autolint --server` runs
        by_file = {path: asyncio.run(ratios_of(path, text, options.edits)) for path, text in picked}
    ratios = [ratio for each in by_file.values() for ratio in each]
    if len(ratios) < 2:
        parser.error(f"{options.folder} has no PyTorch file of about 500 lines to edit")
    first, last = (_figures(each) for each in zip(*ratios, strict=True))
    print(f"{len(ratios)} edits to {len(picked)} of {len(files)} files, as multiples of the parse")
    for (name, target), answer, whole in zip(_TARGETS.items(), first, last, strict=True):
        print(f"{name}: answered in {answer:.1f} (target {target}); idle again in {whole:.1f}")
    medians = {
        path: statistics.median(it[0] for it in each) for path, each in by_file.items() if each
    }
    for path in sorted(medians, key=medians.__getitem__, reverse=True)[:8]:
        print(f"{medians[path]:7.1f}  {path.relative_to(options.folder.absolute())}")
    return int(any(it > target for it, target in zip(first, _TARGETS.values(), strict=True)))


def _figures(ratios: tuple[float, ...]) -> tuple[float, float]:
    return statistics.median(ratios), statistics.quantiles(ratios, n=20, method="inclusive")[-1]


if __name__ == "__main__":
    sys.exit(main())
