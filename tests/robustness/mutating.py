"""Turn fixtures into programs that are valid Python, but that nobody would write."""

import ast
import contextlib
import functools
import pickle
import re
import warnings

from tests.cases import FIXTURES
from tests.robustness.caps import ROOT

ODD_VALUES = """
None; True; ...; 0; -1; 2; 10**12; 10**20; -10**20; 0.0; 1.5; 1e999; float('nan'); 1j; ''; 'a'; b'a'
'**'; '%s'; '{}'; (); []; {}; set(); [[]]; (1, 2); [None]; {1: 2}; {'params': 1}; [{}]; {(): []}
range(3); range(0); range(10**12); range(5, 0, -1); slice(1); unseen; unseen(); len(unseen)
lambda: 0; lambda *a, **k: a; (i for i in unseen); iter([]); zip(); int; object; object(); super()
torch; torch.nn.Module; torch.nn.Module(); torch.Tensor; torch.no_grad(); torch.nn.Sequential()
torch.ones(2); torch.ones(2, requires_grad=True); torch.nn.Linear(2, 2); torch.nn.ModuleList()
torch.nn.ModuleDict(); torch.optim.SGD([]); [*unseen]; {**unseen}; f'{unseen}'
"""
# Each `X` becomes the expression that is replaced, each `Y` another, and each `M` a modelled name.
WRAPPINGS = """
X[Y]; Y[X]; X[Y:Y]; X[::Y]; X[Y, Y]; X(); X(Y); Y(X); [X]; (X, Y); {X: Y}; {Y: X}; {X}; [*X]; {**X}
-X; ~X; not X; X + Y; Y * X; X % Y; X // Y; X ** Y; X @ Y; X | Y; X < Y; X == Y; X in Y; Y in X
X is Y; X and Y; X if Y else Y; [X for _ in Y]; (e for e in X); {e: Y for e in X}; f'{X:{Y}}'
X.M; X.M(); X.M(Y); X.M(Y, Y); X.M(*Y); X.M(M=Y); X.M(); X.M(Y); Y.M(X); type(X).M(Y); (w := X)
B(); B(X); B(X, Y); B(Y, X); B(X, Y, Y); B(*X); B(X, M=Y); B(X); B(X, Y); torch.M(X); torch.M(X, Y)
L(); L(X); L(X, Y); L(Y, X, Y); L(*X); L(X, M=Y); L(X)(Y); L(X).M(); L.M(); L.M(X); (yield X)
"""
STATEMENTS = [
    *"X[Y] = Y; X[Y] += Y; X.M = Y; X.M += Y; del X[Y]; del X.M; a, *b = X; X.M(X); X[Y] = X".split(
        "; "
    ),
    *"return X; raise X; assert X; break; continue; yield from X; X.backward(Y)".split("; "),
    *("for _ in X: S", "for a, b in X: S", "while X: S", "with X as w: S", "if X: S"),
    "try: S\nexcept Y: S\nfinally: S",
    "class C(X): S\nC(Y).M(Y)",
    "@X\ndef f(*a, k=Y): S\nf(Y)",
    "match X:\n case [a, *b]: S\n case {'a': 1, **k}: S\n case int(a) | str(a): S\n case _: S",
]


# Values of every modelled kind, for short programs that do nothing but misuse them.
PROPS = """
import torch, collections, functools
class Net(torch.nn.Module):
    def forward(self, x): return x
class Fn(torch.autograd.Function):
    def forward(ctx, x): return x
w = torch.ones(2, requires_grad=True); t = w.exp(); s = [w, t]; d = {'a': t}; n = Net()
m = torch.nn.Linear(2, 2); q = torch.nn.Sequential(m); md = torch.nn.ModuleDict({'a': m})
o = torch.optim.SGD(m.parameters()); g = torch.distributions.Normal(t, 1); y = m(t).sum()
"""
PROP_NAMES = "w t s d n m q md o g y Net Fn unseen w t y".split()


@functools.cache
def _listed(text):
    return re.split(r"; |\n", text.strip())


@functools.cache
def _vocabulary():
    """The names that the analysis knows, read off its source so that new models are fuzzed too."""
    from autolint.interpreter.builtins import BUILTINS

    folders = (ROOT / "autolint" / "interpreter", ROOT / "autolint" / "models")
    text = "".join(p.read_text(encoding="utf-8") for f in folders for p in sorted(f.rglob("*.py")))
    names = set(re.findall(r'"([A-Za-z_]\w+)"', text)) | set(re.findall(r"def _?(\w+)\(vm", text))
    dotted = set(re.findall(r'"([a-z]+(?:\.[A-Za-z]\w*)+)"', text))
    names |= {name for kind in (list, dict, str) for name in dir(kind)}
    return sorted(n for n in names if is_python(f"a.{n}")), sorted(BUILTINS), sorted(dotted)


@functools.cache
def _callees():
    """(package, template) for every function and method that has a model."""
    from autolint.interpreter.values import mappings, sequences
    from autolint.interpreter.values.objects import Class
    from autolint.models import registry

    found = [("torch", f"s.{name}") for name in sequences._METHODS]
    found += [("torch", f"d.{name}") for name in mappings._METHODS]
    found += [("torch", template) for template in ("B", "t.M", "w.M", "unseen.M", "torch.M")] * 40
    seen = set()
    for library in registry._modules():
        for path, model in getattr(library, "MODELS", {}).items():
            templates = [path, f"{path}(Y).M", f"{path}(Y, Y)"]
            for cls in model.mro if isinstance(model, Class) else ():
                for name in cls.attrs if cls not in seen else ():
                    templates += [f"{path}.{name}", f"{path}().{name}", f"{path}(Y).{name}"]
                seen.add(cls)
            found += [(path.partition(".")[0], template) for template in templates]
    return found


@functools.cache
def _fixtures():
    """Pickled, because loading is the quickest way to copy a tree."""
    paths = sorted(FIXTURES.rglob("*.py"))
    return [(p, pickle.dumps(ast.parse(p.read_text(encoding="utf-8")))) for p in paths]


def is_python(text):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, "program.py", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True


def slots(tree, kind):
    """Every (holder, key, node) at which a node of that kind stands, leaving out targets."""
    found = []
    for parent in ast.walk(tree):
        for name, value in ast.iter_fields(parent):
            places = enumerate(value) if isinstance(value, list) else [(name, value)]
            for key, node in places:
                if isinstance(node, kind) and not isinstance(getattr(node, "ctx", 0), ast.Store):
                    found.append((value if isinstance(value, list) else vars(parent), key, node))
    return found


class Mutator:
    def __init__(self, rng):
        self.rng = rng

    def program(self):
        """The path of a fixture, whose neighbours it may import, and a mutant of its text."""
        path, pickled = self.rng.choice(_fixtures())
        text = ast.unparse(pickle.loads(pickled))
        self.donor = pickle.loads(self.rng.choice(_fixtures())[1])
        self.imports = {"torch"}
        changes = [self._statement, self._expression, self._expression, self._arguments]
        for _ in range(self.rng.choice([1, 2, 4, 8])):
            self.tree = ast.parse(text)
            self.expressions = slots(self.tree, ast.expr)
            try:
                self.rng.choice(changes)()
                mutant = ast.unparse(self.tree)
            except (SyntaxError, ValueError, IndexError):  # The change does not fit that place.
                continue
            text = mutant if is_python(mutant) else text
        return path, f"import {', '.join(sorted(self.imports))}\n{text}\n"

    def misuse(self):
        """Far more odd calls for its cost than a mutant has."""
        self.imports, lines = {"torch"}, []
        while len(lines) < 60:
            if self.rng.random() < 0.15:
                template = self.rng.choice([each for each in STATEMENTS if "S" not in each])
            elif self.rng.random() < 0.7:
                package, callee = self.rng.choice(_callees())
                self.imports.add(package)
                given = ["Y"] * self.rng.choice([0, 1, 1, 2, 2, 3])
                given += self.rng.choice([[], [], [], [], ["*Y"], ["M=Y"], ["**Y"]])
                template = f"{callee}({', '.join(given)})"
            else:
                target = self.rng.choice(["", "", f"{self.rng.choice(PROP_NAMES)} = "])
                template = target + self.rng.choice(_listed(WRAPPINGS))
            with contextlib.suppress(SyntaxError):
                line = ast.unparse(self._filled(template, self._value(None), None))
                if is_python(line) and not line.startswith(("raise", "assert")):
                    lines.append(line)
        lines += ["y.backward()", "o.step()"]
        header = self.rng.choice(["if True:", "for _ in unseen:"])
        body = "".join(f"    {line}\n" for line in lines)
        return f"import {', '.join(sorted(self.imports))}{PROPS}{header}\n{body}"

    def _value(self, near):
        draw = self.rng.random()
        if near is None:
            return self.rng.choice(PROP_NAMES if draw < 0.65 else _listed(ODD_VALUES))
        if draw < 0.5:
            return self.rng.choice(_listed(ODD_VALUES))
        close = [slot for slot in self.expressions if 0 <= near.lineno - slot[2].lineno < 6]
        pool = close if draw < 0.9 else slots(self.donor, ast.expr)
        return ast.unparse(self.rng.choice(pool)[2])

    def _filled(self, template, subject, near):
        names, builtins, dotted = _vocabulary()

        def fill(match):
            if match[0] == "L":
                name = self.rng.choice(dotted)
                self.imports.add(name.partition(".")[0])
                return name
            if match[0] in "MB":
                return self.rng.choice(names if match[0] == "M" else builtins)
            if match[0] == "S":
                return "\n" + "".join(f"    {line}\n" for line in ast.unparse(near).splitlines())
            return f"({subject if match[0] == 'X' else self._value(near)})"

        return ast.parse(re.sub(r"\b[XYMBLS]\b", fill, template)).body

    def _expression(self):
        holder, key, node = self.rng.choice(self.expressions)
        template = "Y" if self.rng.random() < 0.3 else self.rng.choice(_listed(WRAPPINGS))
        subject = ast.unparse(node) if self.rng.random() < 0.7 else self._value(node)
        holder[key] = self._filled(template, subject, node)[0].value

    def _arguments(self):
        call = self.rng.choice(slots(self.tree, ast.Call))[2]
        template = self.rng.choice(["f()", "f(Y)", "f(Y, Y, Y)", "f(*Y)", "f(**Y)", "f(M=Y)"])
        extra = self._filled(template, "", call)[0].value
        call.args = call.args[: self.rng.randint(0, len(call.args))] + extra.args
        call.keywords = call.keywords[: self.rng.randint(0, 3)] + extra.keywords

    def _statement(self):
        statements = slots(self.tree, ast.stmt)
        body, index, node = self.rng.choice(statements)
        change = self.rng.choice(["delete", "duplicate", "swap", "splice", "wrap", "wrap"])
        if change == "delete":
            body[index] = ast.Pass()
        elif change == "swap":
            other = self.rng.randrange(len(body))
            body[index], body[other] = body[other], node
        elif change == "wrap":
            template = self.rng.choice(STATEMENTS)
            kept = [] if "S" in template else [node]
            body[index : index + 1] = kept + self._filled(template, self._value(node), node)
        else:
            pool = statements if change == "duplicate" else slots(self.donor, ast.stmt)
            body[index:index] = ast.parse(ast.unparse(self.rng.choice(pool)[2])).body
