"""Binary operators and comparisons, on constants and stand-ins."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING

from autolint.interpreter.path_condition import IS_NONE
from autolint.interpreter.values import text
from autolint.interpreter.values.base import (
    MISSING,
    UNSUPPORTED,
    Condition,
    Plain,
    Unknown,
    Val,
    Value,
    is_integral,
    likely,
)
from autolint.interpreter.values.counts import COMPARISONS, Count, first_phase
from autolint.interpreter.values.sequences import Seq
from autolint.syntax.blocks import called_name

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_ARITHMETIC = {
    name: vars(operator)[f"__{name}__"]
    for name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()
}
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_OPPOSITE = {"ne": "eq", "ge": "lt", "le": "gt"}
_LARGEST = 2**80


def binary(vm: Machine, op: str, left: Val, right: Val) -> Val:
    if op in ("is", "is not"):
        if isinstance(left, Value) and left.is_stand_in_for_a_class:
            return left.binary(vm, "eq" if op == "is" else "ne", right, False)
        if right is None and type(left) is Unknown and vm.domain.is_surely_something(left):
            return op != "is"
        return negate_if(op != "is", identical(left, right))
    if op in ("in", "not in"):
        return negate_if(op != "in", contains(vm, right, left))
    if type(left) is int and _is_a_flag(right) and called_name(vm.node.parent) == "range":
        right = vm.flag(right)  # The loop must agree with the tests of the flag within it.
    if isinstance(left, Value):
        if (result := left.binary(vm, op, right, False)) is not UNSUPPORTED:
            return result
    elif not isinstance(right, Value):
        return on_constants(op, left, right)
    if isinstance(right, Value) and (result := right.binary(vm, op, left, True)) is not UNSUPPORTED:
        return result
    if op in COMPARISONS:
        return _compare(op, left, right)
    if isinstance(left, str) or (op == "add" and isinstance(right, str)):
        return _on_text(op, left, right)
    if op in ("add", "sub") and isinstance(right, int):
        if isinstance(left, Plain) and not isinstance(left, Count):
            return left.shifted(right if op == "add" else -right)
    if op == "add" and isinstance(left, int) and isinstance(right, Plain):
        return right.shifted(left)
    if op == "mod" and (phase := first_phase(vm, left, right)):
        return phase
    if _is_plain(left) and _is_plain(right):
        return _on_plain(op, left, right)
    result = vm.domain.combine_unknown(vm, op, [left, right])
    if type(result) is Unknown:
        result.is_computed = True
    if op in ("add", "sub") and isinstance(right, int) and type(left) is type(result) is Unknown:
        # It may be the bound of a loop, as in `index == steps - 1`.
        result.base = left.base or left
        result.offset = left.offset + (right if op == "add" else -right)
    return result


def _is_a_flag(value: Val) -> bool:
    return isinstance(value, Condition) or isinstance(likely(value), bool)


def _is_plain(value: Val) -> bool:
    return isinstance(value, Plain) or not isinstance(value, Value)


def _on_text(op: str, left: Val, right: Val) -> Val:
    if op == "mod" and isinstance(left, str):
        return text.interpolated(left, right.items if isinstance(right, Seq) else [right])
    keeper = left if isinstance(left, Unknown) else right
    if op != "add" or not isinstance(keeper, Unknown):
        return Plain()
    return keeper.parts.setdefault((op, left, right), text.joined([left, right]))


def _on_plain(op: str, left: Val, right: Val) -> Val:
    """The same operands give the same result, so that two tests of it agree."""
    keeper = next(side for side in (left, right) if isinstance(side, Plain))
    if (op, left, right) not in keeper.parts:
        result = keeper.parts[op, left, right] = Plain()
        _pass_hint(result, op, left, right)
        result.option = keeper.option
        result.is_integral = op != "truediv" and is_integral(left) and is_integral(right)
    return keeper.parts[op, left, right]


def _pass_hint(result: Unknown, op: str, left: Val, right: Val) -> None:
    left, right = likely(left), likely(right)
    if not isinstance(left, Value) and not isinstance(right, Value):
        hint = on_constants(op, left, right)
        result.hint = MISSING if isinstance(hint, Value) else hint


def on_constants(op: str, left: Val, right: Val) -> Val:
    function = COMPARISONS.get(op) or _ARITHMETIC.get(op)
    if function is None or _too_costly(op, left, right):
        return Plain()
    try:
        result: Val = function(left, right)
    except (ArithmeticError, TypeError, ValueError):
        return Plain()
    if isinstance(result, int) and abs(result) > _LARGEST:
        return Plain()
    return Plain() if isinstance(result, str | bytes) and len(result) > text.LONGEST else result


def _too_costly(op: str, left: Val, right: Val) -> bool:
    texts = [side for side in (left, right) if isinstance(side, str | bytes)]
    if op in ("pow", "lshift"):
        return isinstance(right, int) and abs(right) > 64
    if op == "mul" and texts:
        return any(isinstance(side, int) and side > text.LONGEST for side in (left, right))
    if op == "mod" and isinstance(left, str):  # A format may ask for any width.
        return left.count("%") != left.count("%d") + left.count("%s")
    return op == "mod" and bool(texts)


def _compare(op: str, left: Val, right: Val) -> Val:
    if not isinstance(left, Unknown):
        if not isinstance(right, Unknown):
            if op in ("eq", "ne"):
                return (left is right) == (op == "eq")
            return Plain()
        op, left, right = _MIRRORED[op], right, left
    if right is None and op in ("eq", "ne"):
        return negate_if(op == "ne", identical(left, None))
    if isinstance(right, float) and math.isinf(right) and op in ("lt", "gt"):
        return (op == "lt") == (right > 0)  # So the first score is the best so far.
    condition = Condition(left, (_OPPOSITE.get(op, op), right), op in _OPPOSITE)
    _pass_hint(condition, op, left, right)
    return condition


def identical(left: Val, right: Val) -> Val:
    if left is right:
        return True
    if not isinstance(left, Unknown):
        if not isinstance(right, Unknown):
            return not isinstance(left, Value) and type(left) is type(right) and left == right
        left, right = right, left
    is_something = isinstance(left, Plain) or left.path or left.is_computed
    if right is None and (is_something or left.has_attributes):
        return False
    condition = Condition(left, IS_NONE if right is None else ("is", right))
    if left.hint is not MISSING and not isinstance(right, Value):
        condition.hint = left.hint is right
    return condition


def contains(vm: Machine, container: Val, item: Val) -> Val:
    if isinstance(container, Value):
        result = container.contains(vm, item)
    elif isinstance(container, str) and isinstance(item, str):
        return item in container
    else:
        result = Condition(item, ("in", container))
    whole, part = likely(container), likely(item)
    if isinstance(result, Condition) and isinstance(whole, str) and isinstance(part, str):
        result.hint = part in whole
    return result


def as_bool(vm: Machine, value: Val) -> Val:
    """Its truth; if that is not known, a question that is left open until a branch asks it."""
    known = value.truth(vm) if isinstance(value, Value) else bool(value)
    return negate_if(True, negate_if(True, value)) if known is None else known


def negate_if(negated: bool, value: Val) -> Val:
    if not negated:
        return value
    if isinstance(value, Condition):
        return value.negation()
    if isinstance(value, Value):
        result = Condition(value, ("truth",), negated=True)
        if isinstance(value, Unknown) and value.hint is not MISSING:
            result.hint = not value.hint
        return result
    return not value
