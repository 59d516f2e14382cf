import json
import re

import pytest
from integration_support import NO_ZERO_GRAD, ROOT, run

from autolint.config.catalogue import all_rules
from autolint.config.version import __version__


@pytest.fixture(params=["wheel", "sdist", "git", "editable"])
def commands(request, install):
    if request.param == "wheel":
        return request.getfixturevalue("from_wheel")
    if request.param == "sdist":
        return install(next(request.getfixturevalue("built").glob("*.tar.gz")))
    if request.param == "editable":
        return install(f"--editable={request.getfixturevalue('clone')}")
    return install(f"git+{request.getfixturevalue('clone').as_uri()}")


def test_an_install_works_without_torch(commands, libraries, tmp_path):
    env = libraries()
    (tmp_path / "train.py").write_text(NO_ZERO_GRAD)
    assert "AG401" in run(commands / "autolint", "train.py", cwd=tmp_path, env=env, status=1).stdout

    probe = run(commands / "python", "-c", "import torch", cwd=tmp_path, env=env, status=1)
    assert "No module named 'torch'" in probe.stderr
    assert (
        "What it does"
        in run(commands / "autolint", "--explain=AG401", cwd=tmp_path, env=env).stdout
    )


def test_the_wheel_adds_one_package_with_its_rules_and_its_licence(from_wheel):
    site = next(from_wheel.parent.glob("**/site-packages"))
    names = {path.name for path in site.iterdir()}
    assert names == {"autolint", f"autolint_torch-{__version__}.dist-info"}
    assert (site / "autolint/py.typed").is_file()
    pages = {path.parent.name for path in site.glob("autolint/rules/*/README.md")}
    assert pages == {rule.folder.name for rule in all_rules().values()}
    assert [path.name for path in site.glob("*.dist-info/licenses/*")] == ["LICENSE"]
    assert not (site / "autolint/editors/vscode").exists()


def test_the_changelog_and_the_extension_have_the_version():
    assert (
        re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[1] == __version__
    )
    manifest = (ROOT / "autolint/editors/vscode/package.json").read_text("utf-8")
    assert json.loads(manifest)["version"] == __version__


def test_the_server_says_how_to_get_its_extra(from_wheel, libraries, tmp_path):
    result = run(from_wheel / "autolint", "--server", cwd=tmp_path, env=libraries(), status=2)
    [line] = result.stderr.splitlines()
    assert "pygls" in line and 'pip install ".[server]"' in line
    assert result.stdout == ""
