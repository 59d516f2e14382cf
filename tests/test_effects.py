"""Effect summaries are closed over a module's calls, and read no more of it than that takes."""

from pathlib import Path

from autolint.interpreter.effects import Effect, Effects
from autolint.interpreter.mentions import Mentions
from autolint.models.conventions import EFFECTS
from autolint.source.reading import source_from_text
from autolint.syntax import ir
from autolint.syntax.blocks import functions_of
from autolint.syntax.parsing import parse

MODULE = """\
def fit(loss):
    update(loss)
def update(loss):
    loss.backward()
    retry(loss)
def retry(loss):
    update(loss.detach())
def show(loss):
    print(loss)
"""


def test_a_summary_follows_calls_through_a_cycle_and_parses_no_other_body():
    module = parse(source_from_text(MODULE, Path("steps.py")))
    effects, both = Effects(Mentions(), EFFECTS), Effect.BACKWARD | Effect.CUT
    assert effects.by_name(module, {"retry", "loss"}) == {"retry": both}
    assert effects.by_name(module, {"fit", "update"}) == {"fit": both, "update": both}
    functions = (each for each, _ in functions_of(module.body))
    assert [each.name for each in functions if not isinstance(each.suite, ir.Suite)] == ["show"]
