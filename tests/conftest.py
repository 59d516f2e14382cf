"""Without the `dev` extra, the tests that need torch or the numpy stack are skipped."""

import importlib.util
import re

import pytest

_ONLY_IN_DEV = {"torch", "numpy", "scipy", "pandas", "sklearn", "matplotlib"}
_MISSING = re.compile(r"^E +ModuleNotFoundError: No module named '(\w+)'$", re.MULTILINE)


def _skipped_if_a_library_is_missing(report):
    missing = _MISSING.search(report.longreprtext) if report.failed else None
    if missing and missing[1] in _ONLY_IN_DEV and not importlib.util.find_spec(missing[1]):
        report.outcome = "skipped"
        report.longrepr = (report.nodeid, 0, f"Skipped: {missing[1]} is not installed")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skipped_if_a_library_is_missing((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _skipped_if_a_library_is_missing((yield))
