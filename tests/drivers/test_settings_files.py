from pathlib import Path

import pytest

from autolint.config import settings
from autolint.config.catalogue import all_rules
from autolint.config.options import Wrappers
from autolint.config.settings import SettingsError, SettingsFinder
from tests.drivers.programs import BOTH, LOOP, MODEL, NUMPY, USER, write

DEFAULT = {code for code, rule in all_rules().items() if not rule.opt_in}


def configured(text, **flags):
    write({"pyproject.toml": f"[tool.autolint]\n{text}\n"})
    return SettingsFinder(flags).for_folder(Path.cwd())


def test_keys_are_pinned_and_documented():
    keys = "select extend-select ignore per-file-ignores exclude extend-exclude force-exclude src"
    assert set(settings.KEYS) == {*keys.split(), "wrappers", "baseline", "fail-on", "strict"}
    assert settings.WRAPPER_KEYS == ("backward", "step", "zero-grad", "detach")
    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8")
    for name in (*settings.KEYS, *settings.WRAPPER_KEYS, *settings.DEFAULT_EXCLUDE):
        assert f"`{name}`" in manual


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("", DEFAULT),
        ('select = ["ALL"]', DEFAULT),
        ("select = []", {"AG001"}),
        ('select = ["AG5"]', {"AG001", "AG501", "AG503"}),
        ('select = "long-unroll, ag101"', {"AG001", "AG101", "AG502"}),
        ('extend-select = ["AG105"]', DEFAULT | {"AG105"}),
        ('select = ["AG101"]\nignore = ["AG1", "AG001"]', {"AG101"}),
        ('select = ["AG101"]\nignore = ["carried-state"]', {"AG001"}),
    ],
)
def test_selection(text, codes):
    assert configured(text).codes == codes


def test_flags_win():
    assert configured('ignore = ["AG101"]', select=["AG101"]).codes == {"AG001", "AG101"}
    assert configured('select = ["AG101"]', ignore=["AG1"]).codes == {"AG001"}
    assert "AG101" in configured('ignore = ["AG101"]', **{"extend-select": ["AG1"]}).codes


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("extend_select = []", "unknown key `extend_select`; the nearest is `extend-select`"),
        ("wrappers.zero_grad = []", "the nearest is `wrappers.zero-grad`"),
        ('ignore = ["AG4O1"]', "the nearest is `AG401`"),
        ('per-file-ignores = {"a.py" = ["graph-lek"]}', "the nearest is `graph-leak`"),
        ("select = [101]", "`select` must be a list of strings"),
        ('force-exclude = "true"', "true or false"),
        ('per-file-ignores = ["a.py"]', "must be a table"),
        ('wrappers.step = ["step()"]', "not a plain or dotted name"),
        ('exclude = ["!"]', "not a valid pattern"),
        ("select = [", "not valid TOML"),
        ("select = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_name_the_file_and_the_cause(text, words):
    with pytest.raises(SettingsError, match=r"pyproject\.toml: ") as error:
        configured(text)
    assert words in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_pyproject_as_people_save_it(encoding, line_end):
    text = '# café\n[tool.autolint]\n\tselect = [\n"AG101",\n]'.replace("\n", line_end)
    write({"pyproject.toml": text.encode(encoding)})
    assert SettingsFinder().for_folder(Path.cwd()).codes == {"AG001", "AG101"}


def test_a_pattern_in_an_unknown_encoding_is_not_guessed():
    write({"pyproject.toml": '[tool.autolint]\nexclude = ["café"]'.encode("cp1252")})
    with pytest.raises(SettingsError, match="not UTF-8"):
        SettingsFinder().for_folder(Path.cwd())


def test_a_misnamed_table_is_not_passed_over():
    write({"pyproject.toml": '[autolint]\nselect = ["AG101"]'})
    with pytest.raises(SettingsError, match=r"should be `\[tool.autolint\]`"):
        SettingsFinder().for_folder(Path.cwd())


def test_nearest_file_with_a_table_applies_alone(lint):
    write(
        {
            "pyproject.toml": '[tool.autolint]\nignore = ["AG301"]',
            "own/pyproject.toml": '[tool.autolint]\nignore = ["AG401"]',
            "own/a.py": BOTH,
            "other/pyproject.toml": "[tool.ruff\n",
            "other/a.py": BOTH,
            "lint.toml": 'select = ["AG301"]',
        }
    )
    assert lint().found == [("other/a.py", "AG401"), ("own/a.py", "AG301")]
    assert len(lint("--isolated").found) == 4
    assert lint("--config", "lint.toml").codes == ["AG301", "AG301"]
    assert lint("--config", "pyproject.toml").codes == ["AG401", "AG401"]


def test_per_file_ignores(lint, monkeypatch):
    write({"a.py": BOTH, "tests/deep/b.py": BOTH})
    configured('per-file-ignores = {"tests/*" = ["AG4"], "!tests/**" = ["AG301"]}')
    assert lint().found == [("a.py", "AG401"), ("tests/deep/b.py", "AG301")]
    assert lint("--per-file-ignores", "a.py:AG3,AG4,b.py:AG301").found == [
        ("tests/deep/b.py", "AG401")
    ]
    monkeypatch.chdir("tests/deep")
    assert lint().found == [("b.py", "AG301")]


def test_source_roots(lint):
    write({"lib/python/nets.py": MODEL, "run.py": USER})
    assert lint().found == []
    configured('src = ["lib/python"]')
    assert lint().found == [("run.py", "AG301")]


def test_wrappers(lint):
    text = '[tool.autolint.wrappers]\nzero-grad = ["helpers.reset"]\ndetach = "cut"'
    write({"a.py": LOOP.replace("import torch", "import torch, helpers") + "    helpers.reset()\n"})
    assert lint().codes == ["AG401"]
    assert configured(text).wrappers == Wrappers(zero_grad=("helpers.reset",), detach=("cut",))
    assert lint().codes == []


def test_bad_settings_stop_the_run_before_any_edit(lint):
    write({"a.py": NUMPY, "z/b.py": NUMPY, "z/pyproject.toml": "[tool.autolint]\nselekt = []"})
    assert lint("--fix").status == 2
    assert Path("a.py").read_text() == NUMPY
