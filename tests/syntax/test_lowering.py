import dataclasses
from pathlib import Path

import pytest
from ast_oracle import disagreements, lower

from autolint.runner.unreadable import unreadable_finding
from autolint.source.text import Unreadable
from autolint.syntax import ir
from autolint.syntax.walk import walk

EVERY_CONSTRUCT = Path(__file__).with_name("every_construct.txt").read_text(encoding="utf-8")


def show(node):
    if isinstance(node, tuple):
        return "[" + " ".join(map(show, node)) + "]"
    if isinstance(node, ir.Name):
        return node.name
    if isinstance(node, ir.Const):
        return repr(node.value)
    if isinstance(node, ir.Evaluate):
        return show(node.value)
    if isinstance(node, ir.Node):
        fields = (show(getattr(node, field.name)) for field in dataclasses.fields(node)[3:])
        return f"{type(node).__name__}({' '.join(fields)})"
    return str(node)


@pytest.mark.parametrize(
    ("code", "lowered"),
    [
        ("'doc'; pass; global a; type T[U] = int", ""),
        ("await f(-1, *a, k=2)", "Call(f [-1 Starred(a)] [Keyword(k 2)])"),
        ("x = 'a' \"\\n\" r'\\d'", "Assign([x] 'a\\n\\\\d' None)"),
        ("f'a{{{b}\\t' 'c'", "Template(['a{' b '\\t' 'c'] True)"),
        ("f'{a:{b}}'", "Template([a b] False)"),
        ("a < b <= c", "Logical(and [Binary(lt a b) Binary(le b c)])"),
        ("a < f() < c", "Logical(and [Binary(lt a Call(f [] [])) Binary(lt Unmodelled([]) c)])"),
        ("a or b or c and d", "Logical(or [a b Logical(and [c d])])"),
        ("a[1:, b]", "Subscript(a Display(tuple [Slice(1 None None) b]))"),
        ("a @= b", "Augment(a matmul b)"),
        ("ﬁ = 1", "Assign([fi] 1 None)"),
        ("del a, (b, c)", "Delete([a b c])"),
        ("import a.b, c as d", "Import(a.b 0 None None) Import(c 0 None d)"),
        ("from ..a import b", "Import(a 2 b b)"),
        ("with a as b, c: d", "With(a b [With(c None [d])])"),
        ("if a: b\nelif c: d\nelse: e", "If(a [b] [If(c [d] [e])])"),
        ("if a:\n    if b:\n\t    c\n    d", "If(a [If(b [c] []) d] [])"),
        ("if a:\n        if b:\n       \t  c\n        d", "If(a [If(b [c] []) d] [])"),
        ("assert(a) or b", "Assert(Logical(or [a b]))"),
        ("(a.b): int = 1", "Assign([Attribute(a b)] 1 int)"),
        (
            "match a:\n case 1: b\n case [c]: d\n case _: e",
            "a If(Binary(eq a 1) [b] [If(Unmodelled([]) [Assign([c] Unmodelled([]) None) d] [e])])",
        ),
        ('f"{a["k"]}"', "Template([Subscript(a 'k')] True)"),
        ("f'\\N{BULLET}{a}' '\\N{BULLET}'", "Template(['•' a '•'] True)"),
        ("t'{a}'", "Template([a] False)"),
        ("class A[T = int]: pass", "Define(Class(A [] [] [] []))"),
        ("class A(B, k=1, **c): pass", "Define(Class(A [B] [Keyword(k 1) Keyword(None c)] [] []))"),
        ("try: a\nexcept* B: c", "Try([a] [Handler(B None [c])] [] [])"),
        ("try: a\nexcept B, C: d", "Try([a] [Handler(Display(tuple [B C]) None [d])] [] [])"),
    ],
)
def test_sugar_is_removed(code, lowered):
    module = lower(code + "\n")
    assert show(module.body) == f"[{lowered}]"
    assert all(module.text(node) for node in walk(module.body))


def test_a_function_knows_its_names():
    code = """
def f(a, *b, c=(outer := 1), **d):
    global g
    nonlocal n
    g = n = e = [w := i for i in a]
    import m.sub
    for x, *y in a: o.attribute = 1
    class K: inner = 1
    def h(): hidden = yield
"""
    function = lower(code).body[0].value
    assert function.local_names == {*"abcdewmxyKh"}
    assert function.global_names == {"g"}
    assert not function.is_generator
    assert function.body[-1].value.is_generator
    assert [p.kind for p in function.parameters] == ["positional", "star", "keyword", "double_star"]


def test_every_construct_is_where_python_puts_it():
    assert disagreements(EVERY_CONSTRUCT) == []


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("x = ((a + b))", "a + b"),
        ("x = ((a, b))", "(a, b)"),
        ("x = ( # c\n (a for a in b))", "(a for a in b)"),
        ("x = t'a' Rt'{b}'\ny = t'{c}', f'{d}'", "t'{c}', f'{d}'"),
        ("x = (a) + (b)", "(a) + (b)"),
        ("\f\nif a:\n\f  pass\n \\\n\nx = y", "y"),
    ],
)
def test_parentheses_in_offsets(code, text):
    module = lower(code)
    assert module.text(module.body[-1].value) == text


def test_headers_parents_and_statements():
    module = lower("for a in (\n  b[1:]\n) :  # c\n    f(lambda: z);  # d\n")
    [loop] = module.body
    header = module.header_span(loop)
    assert (header.line, header.end_line, header.end_column) == (1, 3, 4)
    *_, z = walk(loop)
    assert module.text(module.statement(z)) == "f(lambda: z)"
    assert module.statement(z).parent is loop
    assert loop.parent is None
    assert z not in walk(loop, into_functions=False)


@pytest.mark.parametrize(
    ("code", "cause", "line"),
    [
        ("x = 1\nprint 'a'\n", "Python 2", 2),
        ("raise E, 'a'\n", "Python 2", 1),
        ("x = a <> b\n", "Python 2", 1),
        ("x = 0777\n", "Python 2", 1),
        ("x = `y`\n", "Python 2", 1),
        ("a\n<<<<<<< HEAD\nb\n=======\nc\n>>>>>>> new\n", "merge conflict", 2),
        ("a\nx.cuda(0, async=True)\n", "non_blocking", 2),
        ("a\nb = (1,\nc = 2\n", "syntax error", 2),
        ("x = = 1\neps = 1e-05\n", "syntax error", 1),
        ("if a:\nb\n", "indented block", 2),
        ("s = 'print a'\nx = = 1\n", "syntax error", 2),
        ("x = 'a' b'b'\n", "syntax error", 1),
    ],
)
def test_what_does_not_parse_names_its_cause(code, cause, line):
    with pytest.raises(Unreadable, match=cause) as raised:
        lower(code)
    reported = unreadable_finding(raised.value)
    assert (reported.code, reported.span.line) == ("AG001", line)
