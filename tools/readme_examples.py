"""Fill the marked blocks of the README and of the graph guide with autolint's real output.

python tools/readme_examples.py           # rewrite them
python tools/readme_examples.py --check   # exit with 1 if one is out of date
"""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import re
import shlex
import sys
from pathlib import Path

from autolint.cli import main as autolint

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE = "examples/train.py"
GRAPH_VIEWS = (
    "simulation-steps",
    "nested-lstm-loops",
    "log-probabilities-in-a-list",
    "if-and-builtin-max",
    "slow-backward",
)

# For each page, the arguments whose output goes between `<!-- name -->` and `<!-- /name -->`.
BLOCKS = {
    "README.md": {
        "finding": [EXAMPLE],
        "why": ["--why", "Trying to backward through the graph a second time", "examples/"],
        "graph": ["--graph", EXAMPLE],
    },
    "docs/graph.md": {
        **{name: ["--graph", f"fixtures/clean/graph-view/{name}/good.py"] for name in GRAPH_VIEWS},
        "mermaid": ["--graph", EXAMPLE, "--output-format", "mermaid"],
    },
}


class Trouble(Exception):
    pass


def block_for(arguments: list[str]) -> str:
    printed = io.StringIO()
    with contextlib.ExitStack() as undo, contextlib.redirect_stdout(printed):
        undo.callback(os.chdir, Path.cwd())
        os.chdir(ROOT)
        status = autolint([*arguments, "--isolated", "--no-cache", "--color", "never"])
    command = shlex.join(["autolint", *arguments])
    if status not in (0, 1):
        raise Trouble(f"`{command}` exited with {status}")
    if "mermaid" in arguments:
        return f"```mermaid\n{printed.getvalue()}```\n"
    return f"```console\n$ {command}\n{printed.getvalue()}```\n"


def refreshed(page: str, text: str) -> str:
    for name, arguments in BLOCKS[page].items():
        found = re.search(f"<!-- {name} -->(.*?)<!-- /{name} -->", text, re.DOTALL)
        if found is None:
            raise Trouble(f"{page} lacks `<!-- {name} -->` or `<!-- /{name} -->`")
        text = f"{text[: found.start(1)]}\n{block_for(arguments)}{text[found.end(1) :]}"
    return text


def main(arguments: list[str] | None = None, root: Path = ROOT) -> int:
    parser = argparse.ArgumentParser(description="Refresh the output shown in the docs.")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if out of date")
    check, status = parser.parse_args(arguments).check, 0
    for page in BLOCKS:
        try:
            old = (root / page).read_text(encoding="utf-8")
            new = refreshed(page, old)
        except (Trouble, OSError) as trouble:
            print(f"error: {trouble}", file=sys.stderr)
            status = 2
            continue
        if new != old and check:
            print(f"{page} is out of date: run `python tools/readme_examples.py`", file=sys.stderr)
            status = max(status, 1)
        elif new != old:
            (root / page).write_text(new, encoding="utf-8", newline="\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
