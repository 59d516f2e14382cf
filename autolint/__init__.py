"""A static linter for PyTorch autograd pitfalls.

The names in `__all__` are the public API. Every module of the package is private.
"""

from autolint.config.version import __version__

TYPE_CHECKING = False  # type checkers take this for true; importing `typing` takes milliseconds
if TYPE_CHECKING:
    from autolint.api import (
        CheckError,
        Edit,
        Finding,
        Fix,
        Note,
        SettingsError,
        Span,
        check_paths,
        check_source,
    )

__all__ = [
    "CheckError",
    "Edit",
    "Finding",
    "Fix",
    "Note",
    "SettingsError",
    "Span",
    "__version__",
    "check_paths",
    "check_source",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "load_ipython_extension":  # what `%load_ext autolint` looks for
            from autolint.why.extension import load_ipython_extension

            return load_ipython_extension
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from autolint import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
