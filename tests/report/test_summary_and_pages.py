import io
import subprocess
import sys
from dataclasses import replace

from report_samples import TRAIN, bare, carried_state, run_of, span_of

from autolint.config.catalogue import all_rules
from autolint.diagnostics.findings import Note
from autolint.diagnostics.outcome import FileReport, RunCoverage, RunReport
from autolint.diagnostics.results import Sight
from autolint.report import write_rule_list, write_rule_page, write_statistics, write_summary


def written(write, *arguments, **options):
    stream = io.StringIO()
    write(*arguments, stream, **options)
    return stream.getvalue().splitlines()


def summary(report, verbose=False):
    return written(write_summary, report, verbose=verbose, color=False)


def test_summary_counts_findings_reach_and_repairs():
    unsafe = carried_state()
    safe = replace(unsafe, fix=replace(unsafe.fix, safety="safe"))
    findings = (unsafe, safe, bare(unsafe.span))
    files = (FileReport("a.py", findings, 3, 2), FileReport("b.py"), FileReport("c", error="no"))
    coverage = RunCoverage((Sight(unsafe.span, "whole"),) * 2)
    assert summary(RunReport(files, fixed=2, baselined=4, coverage=coverage)) == [
        "Checked 2 files: 2 errors and 1 warning; 2 fixed; 4 in the baseline; 1 file failed.",
        "Followed 2 of 2 backward() calls.",
        "--fix would repair 1 finding, and 1 more with --unsafe-fixes.",
    ]
    assert summary(run_of(unsafe))[-1] == "--fix --unsafe-fixes would repair 1 finding."


def test_silence_does_not_pass_for_a_clean_bill():
    span = span_of(TRAIN, "loss")
    sights = (
        Sight(span, "stand-in", "`f` is\x1b opaque", "set `src`"),
        Sight(span, "unreached", "no"),
    )
    skipped = Note(replace(span, path="a.yaml"), "is not valid YAML")
    coverage = RunCoverage(sights, (Note(span, "`--arch big`"),), (skipped,))
    report = RunReport((FileReport("train.py"),), coverage=coverage)
    assert summary(report) == [
        "Checked 1 file: no findings.",
        "Followed 0 of 2 backward() calls; 1 seen only through a stand-in, 1 not reached, "
        "1 configuration not tried, 1 configuration file skipped; --verbose says why.",
    ]
    assert summary(report, verbose=True)[:4] == [
        "train.py:10:5: seen only through a stand-in: `f` is\\x1b opaque; set `src`",
        "train.py:10:5: not reached: no",
        "train.py:10:5: not tried: `--arch big`",
        "a.yaml: skipped: it is not valid YAML",
    ]
    assert (
        summary(RunReport((FileReport("a.py"),)))[1] == "No checked file calls backward() directly."
    )


def test_statistics_put_the_most_frequent_first():
    report = run_of(carried_state(), *[bare(span_of("x", "x"))] * 10)
    assert written(write_statistics, report) == [
        "10  AG301  numpy-on-grad",
        " 1  AG101  carried-state",
    ]


def test_the_list_has_every_rule():
    for line, info in zip(written(write_rule_list), all_rules().values(), strict=True):
        assert line.split()[:2] == [info.code, info.name]
        assert info.summary in line
        assert line.endswith("(opt-in)") == info.opt_in


def test_a_page_is_markdown_unless_there_is_colour():
    info = all_rules()["AG101"]
    plain = written(write_rule_page, info, color=False)
    assert plain == ["# AG101 carried-state", "", *info.page.splitlines()]
    styled = "\n".join(written(write_rule_page, info, color=True))
    assert "\x1b[" in styled and "AG101 carried-state" in styled and "# AG101" not in styled


def test_a_clean_run_loads_neither_rich_nor_the_parser():
    program = """
import sys
from autolint import report
from autolint.diagnostics.outcome import RunReport
for format in report.FORMATS:
    report.write_report(RunReport(), format, sys.stdout, color=True)
report.write_summary(RunReport(), sys.stdout, verbose=True, color=True)
sys.exit(", ".join({"rich", "libcst"} & set(sys.modules)) or 0)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
