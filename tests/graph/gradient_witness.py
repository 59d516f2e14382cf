"""Runs inside the judge: which leaves does each `backward()` really reach, and by what names?"""

import contextlib
import json
import runpy
import sys
from collections import Counter, defaultdict
from pathlib import Path

import torch

from tests.judge_server import graph_of

ENOUGH_CALLS = 8
DEEPEST_NAME = 3


class Enough(BaseException):
    pass


def named_tensors(name, value, depth=0):
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, torch.nn.Module):
        yield from ((f"{name}.{k}", v) for k, v in value.named_parameters(remove_duplicate=False))
    elif depth < DEEPEST_NAME:
        parts = {}
        if isinstance(value, dict | list | tuple):
            pairs = value.items() if isinstance(value, dict) else enumerate(value[:20])
            parts = {f"[{key!r}]": part for key, part in pairs}
        elif type(value).__module__ == "__main__":
            parts = {f".{key}": part for key, part in getattr(value, "__dict__", {}).items()}
        for key, part in parts.items():
            yield from named_tensors(name + key, part, depth + 1)


def noting(keys, key):
    return lambda gradient: keys.add(key)


def witness(main, wanted):
    """Print, for each chain of lines, the names seen, and those of leaves with a gradient."""
    seen, reached, calls = defaultdict(set), defaultdict(set), Counter()
    real = torch.autograd.backward

    def backward(tensors, *args, **kwargs):
        frames, frame = [], sys._getframe(1)
        while frame is not None:
            file = Path(frame.f_code.co_filename)
            if file.parent == Path(main).parent and file.suffix == ".py":
                frames.append(frame)
            frame = frame.f_back
        chain = " ".join(str(frame.f_lineno) for frame in frames)
        roots = [tensors] if torch.is_tensor(tensors) else list(tensors)
        leaves = [node.variable for node in graph_of(roots) if hasattr(node, "variable")]
        leaves += [root for root in roots if root.is_leaf and root.requires_grad]
        got = set()
        hooks = [leaf.register_hook(noting(got, id(leaf))) for leaf in leaves]
        real(tensors, *args, **kwargs)
        for hook in hooks:
            hook.remove()
        for scope in (frames[-1].f_globals, *(frame.f_locals for frame in frames)):
            for variable, value in list(scope.items()):
                for name, tensor in () if variable[:2] == "__" else named_tensors(variable, value):
                    if tensor.is_leaf:
                        seen[chain].add(name)
                        reached[chain].update([name] if id(tensor) in got else [])
        calls[chain] += 1
        if all(calls[each] >= ENOUGH_CALLS for each in wanted):
            raise Enough

    torch.autograd.backward = backward
    # A program with a bug still shows the backward passes before its error.
    with contextlib.suppress(Enough, Exception):
        runpy.run_path(main, run_name="__main__")
    print("\n" + json.dumps({key: [sorted(seen[key]), sorted(reached[key])] for key in calls}))
