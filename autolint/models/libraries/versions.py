"""Tests of torch's version, which by default go as they do on a recent release."""

from __future__ import annotations

import re

from autolint.interpreter.machine import Machine
from autolint.interpreter.values.base import (
    UNSUPPORTED,
    Args,
    Kwargs,
    Plain,
    Val,
    argument,
    defaulted,
    likely,
)
from autolint.interpreter.values.counts import COMPARISONS

_RELEASE = re.compile(r"\d{1,9}(\.\d{1,9})*")


class Version(Plain):
    hint: Val = "2.13.0"

    def binary(self, vm: Machine, op: str, other: Val, reflected: bool) -> Val:
        if op in ("eq", "ne") and isinstance(other, str) and other.isalpha():
            return op == "ne"  # It is the name of a look-alike, such as `parrots`.
        own, others = _numbers(self), _numbers(other)
        if op not in COMPARISONS or not (own and others):
            return UNSUPPORTED
        answer = COMPARISONS[op](others, own) if reflected else COMPARISONS[op](own, others)
        return self.parts.setdefault((op, others, reflected), defaulted(answer))


def _numbers(version: Val) -> tuple[int, ...]:
    text = likely(version)
    release = _RELEASE.match(text) if isinstance(text, str) else None
    return (*map(int, release[0].split(".")), 0, 0)[:3] if release else ()


def _parse(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    text = likely(argument(args, kwargs, 0, "version"))
    if not isinstance(text, str):
        return Plain()
    version = Version()
    version.hint = text
    return version


OPAQUE_KINDS = {"torch.__version__": Version}
MODELS = dict.fromkeys(
    ("packaging.version.parse", "packaging.version.Version", "distutils.version.LooseVersion"),
    _parse,
)
