"""Views of small programs, made in process."""

import io
import textwrap

from autolint.cli.graph import show, view_of
from autolint.config.settings import SettingsFinder

PRELUDE = "import torch\nfrom torch import nn\n"


def view(path, line=None):
    return view_of(f"{path}:{line}" if line else str(path), SettingsFinder(isolated=True))


def written(folder, text, prelude=PRELUDE, name="train.py"):
    path = folder / name
    path.write_text(prelude + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def rendered(found, output_format="full"):
    stream = io.StringIO()
    show(found, output_format, stream, color=False)
    return stream.getvalue()


def gradients(backward):
    return {group.name: group.gradient for group in backward.parameters}
