import pytest
from integration_support import NO_ZERO_GRAD, run

from autolint.config.version import __version__


@pytest.fixture(params=["wheel", "sdist", "git"])
def commands(request, install):
    if request.param == "wheel":
        return request.getfixturevalue("from_wheel")
    if request.param == "sdist":
        return install(next(request.getfixturevalue("built").glob("*.tar.gz")))
    return install(f"git+{request.getfixturevalue('clone').as_uri()}")


def test_an_install_works_alone_and_adds_one_package(commands, libraries, tmp_path):
    env = libraries()
    (tmp_path / "train.py").write_text(NO_ZERO_GRAD)
    assert "AG401" in run(commands / "autolint", "train.py", cwd=tmp_path, env=env, status=1).stdout

    probe = run(commands / "python", "-c", "import torch", cwd=tmp_path, env=env, status=1)
    assert "No module named 'torch'" in probe.stderr
    site = next(commands.parent.glob("**/site-packages"))
    names = {path.name for path in site.iterdir()}
    assert names == {"autolint", f"autolint_torch-{__version__}.dist-info"}
    assert (site / "autolint/py.typed").is_file()


def test_the_server_says_how_to_get_its_extra(from_wheel, libraries, tmp_path):
    result = run(from_wheel / "autolint", "--server", cwd=tmp_path, env=libraries(), status=2)
    [line] = result.stderr.splitlines()
    assert "pygls" in line and 'pip install ".[server]"' in line
    assert result.stdout == ""
