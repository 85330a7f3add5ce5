"""Installed away from the checkout, the program works."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support import ROOT, SAMPLE, cli, need

PACKAGED = ["setup.cfg", "pyproject.toml", "README.md", "LICENSE"]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_wheel(project):
    call(sys.executable, "-m", "build", "--wheel", cwd=project)
    return str(next(project.glob("dist/*.whl")))


def as_git_url(project):
    need(shutil.which("git"), "git")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Copy"]):
        call("git", *step, cwd=project)
    return f"git+{project.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_demo_and_run_work_outside_the_checkout(package, tmp_path):
    project, home = tmp_path / "project", tmp_path / "environment"
    shutil.copytree(ROOT / "rxtrading", project / "rxtrading", ignore=lambda *_: ["__pycache__"])
    for name in PACKAGED:
        shutil.copy(ROOT / name, project)
    venv.create(home)  # this environment's pip installs into it, which saves installing another
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python"]
    call(*pip, "install", "--no-deps", package(project))
    shutil.rmtree(project)
    # The dependencies are borrowed from this environment, which saves their download.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    alone = {"cwd": tmp_path, "env": {}}
    where = call(home / "bin/python", "-c", "import rxtrading; print(*rxtrading.__path__)", **alone)
    assert Path(where.strip()).resolve() == (packages / "rxtrading").resolve()
    data = [path for path in (ROOT / "rxtrading").rglob("*.*") if "__pycache__" not in path.parts]
    assert [path for path in data if not (packages / path.relative_to(ROOT)).exists()] == []
    assert call(home / "bin/rxtrading", "run", SAMPLE, **alone) == cli("run", SAMPLE).stdout
    assert ",sell" in call(home / "bin/rxtrading", "demo", **alone)
