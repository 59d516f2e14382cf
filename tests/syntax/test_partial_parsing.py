"""libcst is shown a function's body only when it is read, and one statement for a position."""

import libcst as cst
import pytest
from ast_oracle import disagreements, lower

from autolint.source.text import Unreadable
from autolint.syntax import ir, trees
from autolint.syntax.blocks import functions_of
from autolint.syntax.walk import walk

PROGRAM = '''\
class Net:
    @staticmethod
    def first(
        a,  # note
    ):
        """Not code:
def decoy():
        """
        for step in a:  # loop
            inner = (step,
1)
        else: yield a
        return in_first  # done

    async def second(self): return in_second
def third():
\treturn in_third
last = 1
'''


@pytest.fixture
def shown(monkeypatch):
    """The texts that libcst is given."""
    texts, parse = [], cst.parse_module
    monkeypatch.setattr(cst, "parse_module", lambda text: texts.append(text) or parse(text))
    return texts


def test_a_body_is_parsed_once_and_only_when_it_is_read(shown):
    first = lower(PROGRAM).body[0].value.body[0].value
    assert "in_first" not in "".join(shown)
    assert first.is_generator and first.local_names == {"a", "step", "inner"}
    assert first.body[0].parent is first
    assert "".join(shown).count("in_first") == 1
    assert "in_third" not in "".join(shown)


def test_listing_the_functions_parses_no_more(shown):
    module = lower(PROGRAM + "def outer():\n    def inner():\n        return in_inner\n")
    names = [function.name for function, _ in functions_of(module.body)]
    assert names == ["first", "second", "third", "outer", "inner"]
    assert len(shown) == 1 and "in_inner" not in shown[0]


def test_a_position_costs_one_statement_without_its_blocks(shown):
    module = lower(PROGRAM)
    loop = next(node for node in walk(module.body) if isinstance(node, ir.For))
    shown.clear()
    assert module.text(loop).startswith("for step") and module.text(loop).endswith("yield a")
    assert module.text(loop.iterable) == "a"
    [text] = shown
    assert "inner" not in text and "in_first" not in text


@pytest.mark.parametrize(
    "program",
    [
        PROGRAM,
        "def f():\n    a\n\f    b\nc\n",
        "def f():\n    a\n \\\n\n    b\nc\n",
        "def f():\n    x = 1\n# margin\n    return 'a#'  # b\n\n\n",
        "def f(a):\n  match a:\n    case 1:\n      b\n    case _:\n      c\n      d\n  e",
        "def f():\n    x = f'''{\na\n}''' \\\n'b'\n    return x\n",
    ],
)
def test_positions_are_those_of_python(program):
    assert disagreements(program) == []


def test_an_assert_ends_with_its_message():
    module = lower("assert a, 'why'\n")
    assert module.text(module.body[0]) == "assert a, 'why'"


def test_a_syntax_error_in_a_body_is_reported_at_once():
    with pytest.raises(Unreadable, match="syntax error") as raised:
        lower(PROGRAM.replace("return in_third", "return = 1"))
    assert raised.value.span.line == 17


def test_a_body_that_only_python_can_read_is_opaque(monkeypatch):
    parse = trees.parse
    monkeypatch.setattr(trees, "parse", lambda text: ValueError() if "odd" in text else parse(text))
    module = lower("def f(a, b):\n    odd(a)\n")
    [result] = module.body[0].value.body
    assert isinstance(result.value.function, ir.Unmodelled)
    assert [each.name for each in result.value.args] == ["a", "b"]
    assert module.text(result.value) == "odd(a)"
