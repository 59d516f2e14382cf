"""A fixture that gets an edit must then run, and train what its repaired twin trains."""

import pytest

from autolint.source.reading import read_source
from tests.cases import BUGS
from tests.fixing.repairs import repair_across_files, repair_source
from tests.judge import run_file


def repair(case, folder):
    """The main file of the edited program, and the findings whose edits were applied."""
    main = case.stage("bad", folder)
    applied = []
    for path in sorted(main.parent.glob("*.py")):
        repaired = repair_source(read_source(path), case.codes)
        path.write_text(repaired.text, encoding="utf-8")
        applied += repaired.applied
    return main, applied + list(repair_across_files(main.parent, case.codes))


@pytest.mark.parametrize("case", BUGS, ids=str)
def test_the_fixed_program_trains_as_the_good_one(case, tmp_path):
    main, applied = repair(case, tmp_path)
    if case.no_edit:
        assert not applied, "this bug gets an edit now: remove its `# no edit:` line"
        return
    assert applied, "its edit has disappeared"
    safe = all(each.fix.safety == "safe" for each in applied)
    assert case.lint(main) == []
    run, good = run_file(main), run_file(case.stage("good", tmp_path))
    assert run.error == ""
    assert case.outcome == "same" or not case.shows_outcome(run, good)
    assert not good.trained - run.trained
    for leaf in good.leaves if safe else ():
        twins = (each.gradients for each in run.leaves if each.shape == leaf.shape)
        assert pytest.approx(leaf.gradients, rel=1e-3, abs=1e-6) in list(twins)
