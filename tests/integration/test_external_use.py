"""Use from another project's tests, and on a machine without genicam."""

import re
import subprocess
import sys
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).parents[2]

PROGRAM_WITHOUT_GENICAM = """
import importlib, pkgutil, sys
sys.modules["genicam"] = sys.modules["harvesters"] = None
import ridgelight_acquisition, ridgelight
from tests.support.commands import run_command

for module in pkgutil.walk_packages(ridgelight_acquisition.__path__, "ridgelight_acquisition."):
    importlib.import_module(module.name)
for name in ridgelight.__all__:
    getattr(ridgelight, name)
assert run_command("capture", sys.argv[1] + "/scan", "--rig", "sim").status == 0
result = run_command("doctor", "--port", sys.argv[1] + "/no-ring")
assert result.status == 4 and "genicam" in result.stdout, result
"""


def run_python(*arguments, working_directory=PROJECT_DIRECTORY):
    process = subprocess.run(
        [sys.executable, *arguments], cwd=working_directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def write_documented_files(page_name, output_directory):
    manual = (PROJECT_DIRECTORY / "docs" / page_name).read_text()
    for file_name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", manual, re.S):
        (output_directory / file_name).write_text(code)


def test_documented_adapter_passes_contract_and_identifies_through_serve(tmp_path):
    write_documented_files("adapters.md", tmp_path)
    for path in Path(__file__).with_name("adapter_project").glob("*.txt"):
        (tmp_path / f"{path.stem}.py").write_text(path.read_text())
    output = run_python("-m", "pytest", "-q", "--timeout=400", working_directory=tmp_path)
    assert "10 passed" in output


def test_documented_pytest_examples_pass_in_separate_project(tmp_path):
    write_documented_files("testing.md", tmp_path)
    assert "4 passed" in run_python("-m", "pytest", "-q", working_directory=tmp_path)


def test_pytest_plugin_import_does_not_load_numpy():
    program = "import sys, ridgelight.testing; print('numpy' in sys.modules)"
    assert run_python("-c", program) == "False\n"


def test_package_without_genicam_lacks_only_live_camera(tmp_path):
    run_python("-c", PROGRAM_WITHOUT_GENICAM, tmp_path)
