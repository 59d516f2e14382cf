"""Run the whole analysis on a program, name what goes wrong, and cut the program down."""

import ast
import ctypes
import io
import signal
import threading
import traceback
from pathlib import Path

from autolint.cli.graph import show
from autolint.config.catalogue import all_rules
from autolint.config.options import Options
from autolint.graph.building import build
from autolint.project.workspace import Workspace
from autolint.runner.engine import analyse
from autolint.runtime import deep_stack
from autolint.source.reading import source_from_text
from tests.robustness.caps import ROOT
from tests.robustness.mutating import is_python, slots

SLOW_CPU_SECONDS = 10
ALL_RULES = Options(frozenset(all_rules()))


class TooSlow(BaseException):
    pass


def check(path, text, graph=False):
    source, workspace = source_from_text(text, path), Workspace()
    findings = [each.finding for each in analyse(source, workspace, ALL_RULES).detections]
    if graph and all(finding.code != "AG001" for finding in findings):
        view = deep_stack.run(
            build, workspace.parse(source), workspace, ALL_RULES.wrappers, findings
        )
        for output_format in ("full", "json", "mermaid", "dot"):
            show(view, output_format, io.StringIO(), color=False)
    return findings


def fault_of(path, text, graph):
    """None, or (a name that faults of one kind share, the end of the traceback)."""
    threads = []

    def work():
        threads.append(threading.get_ident())
        check(path, text, graph)

    def interrupt(*_):
        # Signals reach only the main thread, and the analysis runs on another.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(threads[0]), ctypes.py_object(TooSlow)
        )

    signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, SLOW_CPU_SECONDS)
    try:
        deep_stack.run(work)
    except (Exception, TooSlow) as error:
        return described(error)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return None


def described(error):
    frames = traceback.extract_tb(error.__traceback__, limit=-8)
    ours = [frame for frame in frames if Path(frame.filename).is_relative_to(ROOT)] or frames
    # A runaway is stopped at any frame of its cycle.
    last = min(ours, key=lambda f: f.name) if isinstance(error, RecursionError) else ours[-1]
    name = f"{type(error).__name__} in {Path(last.filename).name}:{last.name}"
    return name, "".join(traceback.format_list(ours[-3:])) + str(error)[:300]


def shrink(text, still_fails, attempts=150):
    """Cut statements, then expressions, outermost first, while that helps and attempts remain."""
    if not is_python(text):
        return text
    for kind in (ast.stmt, ast.expr, ast.stmt):
        position = 0
        while attempts > 0 and position < len(slots(ast.parse(text), kind)):
            for candidate in _cuts(text, kind, position):
                if len(candidate) < len(text) and is_python(candidate):
                    attempts -= 1
                    if still_fails(candidate):
                        text = candidate
                        break
            else:
                position += 1
    return text


def _cuts(text, kind, position):
    tree = ast.parse(text)
    holder, key, node = slots(tree, kind)[position]
    if kind is ast.stmt:
        whole = list(holder)
        for replacement in ([], getattr(node, "body", [])):
            holder[:] = [*whole[:key], *replacement, *whole[key + 1 :]] or [ast.Pass()]
            yield ast.unparse(tree) + "\n"
    elif not isinstance(node, ast.FormattedValue | ast.JoinedStr | ast.Constant):
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                holder[key] = child
                yield ast.unparse(tree) + "\n"
