import os
import shutil
import sys
import venv

import pytest
import tomli
from integration_support import ROOT, link_distributions, run


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """A repository with one commit: the working tree as it stands."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    folder = tmp_path_factory.mktemp("clone")
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in run("git", "-c", "safe.directory=*", *listing, cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for command in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    """Gives a PYTHONPATH that holds the declared dependencies, and the `extras` asked for."""
    declared = tomli.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]

    def environment(*extras):
        folder = tmp_path_factory.mktemp("libraries")
        return {"PYTHONPATH": str(link_distributions([*declared["dependencies"], *extras], folder))}

    return environment


@pytest.fixture(scope="session")
def built(clone, tmp_path_factory):
    """A folder with the sdist, and the wheel that was built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, clone, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def install(libraries, tmp_path_factory):
    """Has pip install into a new, empty virtual environment, and gives its folder of commands."""

    def into_new_environment(requirement):
        folder = tmp_path_factory.mktemp("venv")
        venv.create(folder, symlinks=True)
        commands = folder / ("Scripts" if os.name == "nt" else "bin")
        pip = (sys.executable, "-m", "pip", "--python", commands / "python")
        options = ("--no-build-isolation", "--no-compile", "--no-cache-dir")
        run(
            *pip,
            "install",
            *options,
            requirement,
            cwd=folder,
            env=libraries("hatchling", "editables"),
        )
        return commands

    return into_new_environment


@pytest.fixture(scope="session")
def from_wheel(built, install):
    return install(next(built.glob("*.whl")))
