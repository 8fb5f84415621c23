"""The package works when it is installed outside the checkout, from a wheel or a git URL."""

import os
import re
import shutil
import site
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).parents[2]
STAGES = ("core", "acquisition", "reconstruction", "recognition", "sim")
PACKAGES = {"ridgelight", *(f"ridgelight_{stage}" for stage in STAGES)}
CHECK_IMPORT_ORIGINS = """
import sys
for name, module in list(sys.modules.items()):
    if name.startswith("ridgelight") and getattr(module, "__file__", None):
        assert module.__file__.startswith(sys.prefix), module.__file__
"""

pytestmark = pytest.mark.timeout(1800)


def run_process(*command, cwd):
    excluded_prefixes = ("PYTHONPATH", "GIT_", "NUMBA_CACHE_DIR")
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)
    }
    process = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def build_distribution(target, source_directory, output_directory):
    command = (sys.executable, "-m", "hatchling", "build", "-t", target, "-d", output_directory)
    run_process(*command, cwd=source_directory)
    (path,) = output_directory.iterdir()
    return path


def install_package(requirement, environment_directory):
    """Install into a new virtual environment, and return its site-packages directory.

    The environment reuses the installed dependencies. Python does not process the .pth files of a
    directory that a .pth file adds, so an editable install of the checkout is not importable.
    """
    parent = environment_directory.parent
    run_process(sys.executable, "-m", "venv", "--without-pip", environment_directory, cwd=parent)
    (site_packages,) = environment_directory.glob("lib/python*/site-packages")
    (site_packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    options = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed")
    python = environment_directory / "bin/python"
    run_process(python, "-m", "pip", "install", *options, requirement, cwd=parent)
    return site_packages


def run_documented_examples(environment_directory, working_directory):
    """Run docs/python.md as a script beside empty modules that are named after the stages."""
    for stage in STAGES:
        (working_directory / f"{stage}.py").touch()
    page = (PROJECT_ROOT / "docs/python.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python(.*?)```", page, re.DOTALL)
    assert examples
    script = working_directory / "examples.py"
    script.write_text("".join(examples) + CHECK_IMPORT_ORIGINS, encoding="utf-8")
    run_process(environment_directory / "bin/python", script, cwd=working_directory)


def read_package_files(site_packages):
    return {
        path.relative_to(site_packages): path.read_bytes()
        for package in PACKAGES
        for path in (site_packages / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.fixture(scope="module")
def sdist_directory(tmp_path_factory):
    archive_path = build_distribution("sdist", PROJECT_ROOT, tmp_path_factory.mktemp("sdist"))
    with tarfile.open(archive_path) as archive:
        archive.extractall(output_directory := tmp_path_factory.mktemp("source"))
    (directory,) = output_directory.iterdir()
    return directory


@pytest.fixture(scope="module")
def wheel_path(sdist_directory, tmp_path_factory):
    return build_distribution("wheel", sdist_directory, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def wheel_environment(wheel_path, tmp_path_factory):
    install_package(wheel_path, directory := tmp_path_factory.mktemp("wheel-environment"))
    return directory


def test_wheel_contains_all_package_files_and_only_prefixed_names(wheel_path):
    with zipfile.ZipFile(wheel_path) as wheel:
        file_names = set(wheel.namelist())
    top_level_names = {name.partition("/")[0] for name in file_names}
    assert {
        name for name in top_level_names if not re.match(r"ridgelight-.*-info", name)
    } == PACKAGES
    source_by_destination = {
        "ridgelight": "ridgelight",
        "ridgelight/firmware": "firmware",
        **{f"ridgelight_{stage}": f"{stage}/ridgelight_{stage}" for stage in STAGES},
    }
    expected = {
        f"{destination}/{relative_path.as_posix()}"
        for destination, source in source_by_destination.items()
        for path in (PROJECT_ROOT / source).rglob("*")
        if path.is_file()
        and not {"__pycache__", "build"}
        & set((relative_path := path.relative_to(PROJECT_ROOT / source)).parts)
    }
    assert "ridgelight_reconstruction/normal_network/weights.npz" in expected
    assert expected - file_names == set()


def test_wheel_install_beside_stage_named_modules_runs_examples_and_demo(
    wheel_environment, tmp_path
):
    run_documented_examples(wheel_environment, tmp_path)
    run_process(wheel_environment / "bin/ridgelight", "demo", cwd=tmp_path)
    assert "data:image/png" in (tmp_path / "ridgelight-demo/report.html").read_text()


def test_git_install_beside_stage_named_modules_runs_examples(
    sdist_directory, wheel_environment, tmp_path
):
    # A new repository includes uncommitted changes, and does not need the checkout's history.
    repository = shutil.copytree(sdist_directory, tmp_path / "repository")
    (repository / "PKG-INFO").unlink()
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for arguments in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "Add the source")):
        run_process(*git, *arguments, cwd=repository)
    site_packages = install_package(f"git+{repository.as_uri()}", tmp_path / "environment")
    (wheel_site_packages,) = wheel_environment.glob("lib/python*/site-packages")
    assert read_package_files(site_packages) == read_package_files(wheel_site_packages)
    # The files are identical, so their modification times and Numba's cache can be shared.
    for package in PACKAGES:
        shutil.copytree(wheel_site_packages / package, site_packages / package, dirs_exist_ok=True)
    (working_directory := tmp_path / "project").mkdir()
    run_documented_examples(tmp_path / "environment", working_directory)
