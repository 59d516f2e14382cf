"""The output in the README and in the guide is what autolint prints today."""

import pytest

from tools import readme_examples


@pytest.mark.parametrize("page", readme_examples.BLOCKS)
def test_the_page_is_current(page):
    text = (readme_examples.ROOT / page).read_text(encoding="utf-8")
    assert text == readme_examples.refreshed(page, text), "run `python tools/readme_examples.py`"


def test_check_writes_nothing_and_a_refresh_keeps_the_prose(tmp_path, monkeypatch, capsys):
    monkeypatch.delitem(readme_examples.BLOCKS, "docs/graph.md")
    page = tmp_path / "README.md"
    stale = "a\n<!-- finding -->\nold\n<!-- /finding -->\nb\n<!-- graph --><!-- /graph -->\nc\n"
    stale += "<!-- why --><!-- /why -->\n"
    page.write_text(stale, encoding="utf-8")
    assert readme_examples.main(["--check"], tmp_path) == 1
    assert page.read_text(encoding="utf-8") == stale
    assert readme_examples.main([], tmp_path) == 0
    text = page.read_text(encoding="utf-8")
    assert "AG101" in text and "\nb\n" in text and "\nold\n" not in text
    assert readme_examples.main(["--check"], tmp_path) == 0
    page.write_text("no markers\n", encoding="utf-8")
    assert readme_examples.main([], tmp_path) == 2
    assert "README.md lacks `<!-- finding -->`" in capsys.readouterr().err
