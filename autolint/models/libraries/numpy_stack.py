"""numpy, and the libraries that convert their arguments with it."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Items,
    Kwargs,
    Model,
    Native,
    Plain,
    Slice,
    Unknown,
    Val,
    Value,
    argument,
)
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class
from autolint.interpreter.values.sequences import Seq
from autolint.models.tensor import boundary
from autolint.models.tensor.values import Severed, TensorValue, cuts_of, tracked

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _names(prefix: str, names: str) -> list[str]:
    return [f"{prefix}.{name}" for name in names.split()]


# Each converts its first argument, or its first two.
CONVERTING = [
    *_names(
        "numpy",
        "array asarray ascontiguousarray exp expm1 sqrt abs absolute log log2 log10 log1p sin cos "
        "tan tanh arctan arccos arcsin square sign floor ceil isnan isinf isfinite argmax argmin "
        "argsort sort median percentile quantile clip round around cumsum reshape transpose stack "
        "vstack hstack concatenate zeros_like ones_like float32 expand_dims unique histogram diff "
        "average nanmean nan_to_num tile ravel where corrcoef cov copy count_nonzero",
    ),
    *_names("numpy", "sinh cosh exp2 cbrt reciprocal rint trunc degrees radians uint8 atleast_2d"),
    *_names("numpy", "nanmax nanmin nanstd nansum cumprod gradient diag triu tril dstack"),
    *_names("matplotlib.pyplot", "contour contourf pcolormesh boxplot violinplot"),
    *_names("scipy.special", "log_softmax logit digamma gamma erfinv i0"),
    *_names("scipy.spatial.distance", "pdist"),
    *_names("numpy.linalg", "norm inv det svd eig eigh pinv"),
    *_names("numpy.fft", "fft fft2 rfft"),
    *_names("matplotlib.pyplot", "imshow matshow hist axhline axvline"),
    *_names("scipy.special", "softmax expit logsumexp erf gammaln"),
    *_names("scipy.stats", "entropy zscore skew kurtosis"),
    *_names("scipy.optimize", "linear_sum_assignment"),
    *_names("scipy.linalg", "sqrtm inv expm"),
    *_names("scipy.ndimage", "gaussian_filter zoom"),
    *_names("sklearn.preprocessing", "normalize scale"),
]
CONVERTING_TWO = [
    *_names("numpy", "append dot matmul maximum minimum multiply add subtract divide power outer"),
    *_names("numpy", "allclose isclose arctan2 hypot inner cross kron convolve logaddexp mod"),
    *_names("scipy.stats", "ks_2samp ttest_ind linregress"),
    *_names("sklearn.metrics", "mean_absolute_percentage_error root_mean_squared_error"),
    *_names("sklearn.metrics", "explained_variance_score brier_score_loss median_absolute_error"),
    *_names("matplotlib.pyplot", "plot scatter bar semilogy loglog"),
    *_names("scipy.stats", "pearsonr spearmanr kendalltau wasserstein_distance"),
    *_names("scipy.spatial.distance", "cdist cosine euclidean"),
    *_names(
        "sklearn.metrics",
        "roc_auc_score roc_curve mean_squared_error mean_absolute_error r2_score log_loss "
        "average_precision_score precision_recall_curve accuracy_score f1_score precision_score "
        "recall_score confusion_matrix classification_report",
    ),
    *_names("sklearn.metrics.pairwise", "cosine_similarity euclidean_distances"),
]
CONVERTING_SECOND = _names("numpy", "save savetxt")
# On a bare tensor these fail with or without a graph, which is no matter of autograd.
CONVERTING_LISTS = _names("numpy", "mean sum max min std var prod amax amin")
_SCALARS = (*CONVERTING_LISTS, "numpy.linalg.norm", "numpy.median", "numpy.float32")
_MAKING_ARRAYS = _names("numpy", "zeros ones empty full eye linspace arange") + _names(
    "numpy.random", "rand randn"
)
_KEEPING_GRAPH = _names("numpy", "squeeze swapaxes")
_DATA_KEYWORDS = ("object", "a", "X", "y_true", "y_pred", "y_score")
_ESTIMATOR_METHODS = ("fit", "fit_transform", "transform", "predict", "fit_predict")
_AXES_METHODS = ("plot", "scatter", "bar", "imshow", "hist")


def _convert(path: str, picked: slice, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    values = args[picked] or [kwargs[key] for key in _DATA_KEYWORDS if key in kwargs]
    if path in CONVERTING_LISTS:
        values = [value for value in values if tracked(value) is None]
    elif _holds_objects(kwargs.get("dtype")):
        values = []
    result = boundary.to_numpy(vm, values, path)
    result.is_array = path not in _SCALARS or argument(args, kwargs, 1, "axis", None) is not None
    result.is_whole = path in ("numpy.array", "numpy.asarray") and isinstance([*args, 0][0], Seq)
    return result


def _table(path: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """pandas converts a tensor, but stores the items of a list as they are."""
    data = args[0] if args else kwargs.get("data")
    columns = data.values() if isinstance(data, Map) and path.endswith("Frame") else [data]
    tensors = [column for column in columns if (t := tracked(column)) and t.scalar is not True]
    boundary.to_numpy(vm, tensors, path)
    return Plain()


def _other(path: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    result = Severed(cuts_of(args), is_array=True)
    result.is_whole = path in _MAKING_ARRAYS and bool(args)
    if result.is_whole and not _holds_objects(argument(args, kwargs, 1, "dtype", None)):
        result.on_write = _fill
    return result


def _is_scalar(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    value = argument(args, kwargs, 0, "element")
    return False if isinstance(value, TensorValue) else isinstance(value, int | float) or Plain()


def _fill(vm: Machine, array: Severed, index: Val, value: Val) -> None:
    """A slice takes a tensor as an array. One element takes it as a number, which torch allows."""
    parts = index.items if isinstance(index, Seq) else [index]
    if (tensor := tracked(value)) is None:
        array.cuts = cuts_of([array, value])
    elif tensor.scalar is not True and any(isinstance(part, Slice) for part in parts):
        array.cuts = cuts_of([array, boundary.to_numpy(vm, [value], "numpy.ndarray")])
    else:
        array.cuts = cuts_of([array, boundary.number(vm, tensor, "float")])


def _holds_objects(dtype: Val) -> bool:
    path = dtype.path if isinstance(dtype, Native | Class | Unknown) else dtype
    return isinstance(path, str) and path.rpartition(".")[2] in ("object", "object_", "O")


class Converter(Value):
    """An estimator, or a figure's axes: an object with methods that convert."""

    def __init__(self, path: str, methods: tuple[str, ...]) -> None:
        self._path = path
        self._methods = methods

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name in self._methods:
            picked = slice(1 if name in ("imshow", "hist") else 2)
            return Native(partial(_convert, f"{self._path}.{name}", picked))
        return self if name in ("flat", "add_subplot", "ravel", "flatten") else Plain()

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        return self

    def get_item(self, vm: Machine, index: Val) -> Val:
        return self

    def iterate(self, vm: Machine) -> Items:
        return Items(make=lambda index, last: self)


_AXES = Converter("matplotlib.axes.Axes", _AXES_METHODS)

MODELS: dict[str, Model] = {
    **{path: partial(_convert, path, slice(1)) for path in (*CONVERTING, *CONVERTING_LISTS)},
    **{path: partial(_convert, path, slice(2)) for path in CONVERTING_TWO},
    **{path: partial(_convert, path, slice(1, 2)) for path in CONVERTING_SECOND},
    **{path: partial(_table, path) for path in ("pandas.DataFrame", "pandas.Series")},
    **dict.fromkeys(_KEEPING_GRAPH, lambda vm, args, kwargs: [*args, Unknown()][0]),
    **dict.fromkeys(_names("matplotlib.pyplot", "gca subplot axes figure"), _AXES),
    "numpy.isscalar": _is_scalar,
    "matplotlib.pyplot.subplots": lambda vm, args, kwargs: Seq("tuple", [_AXES, _AXES]),
}
_ESTIMATORS = (
    "sklearn.manifold",
    "sklearn.decomposition",
    "sklearn.cluster",
    "sklearn.linear_model",
)
_SUBMODULES = ("random", "linalg", "fft", "testing", "ma", "lib", "core", "ndarray", "typing")
_CONSTANTS = {"pi": math.pi, "inf": math.inf, "e": math.e, "nan": math.nan}


def resolve(path: str) -> Model:
    owner, _, name = path.rpartition(".")
    if owner in (*_ESTIMATORS, "sklearn.preprocessing", "sklearn.neighbors") and name[0].isupper():
        return Converter(path, _ESTIMATOR_METHODS)
    if owner == "numpy" and name in _CONSTANTS:
        return _CONSTANTS[name]
    if path in ("numpy.random.choice", "numpy.load", "numpy.newaxis"):
        return None if name == "newaxis" else MISSING
    of_numpy = owner.partition(".")[0] == "numpy" and name not in _SUBMODULES
    return partial(_other, path) if of_numpy or owner == "matplotlib.pyplot" else MISSING
