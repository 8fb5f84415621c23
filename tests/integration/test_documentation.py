"""The manual agrees with the code."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import ridgelight
from ridgelight.cli.exit_status import ExitStatus
from ridgelight_core import limits
from ridgelight_recognition import presentation_attack_detection
from ridgelight_recognition.light_order import LIGHT_ORDER
from ridgelight_recognition.quality import capture_checks

PROJECT_ROOT = Path(__file__).parents[2]
DOCS_DIRECTORY = PROJECT_ROOT / "docs"
PAGE_PATHS = [*sorted(PROJECT_ROOT.glob("*.md")), *sorted(DOCS_DIRECTORY.glob("*.md"))]
CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)


def read_page(name):
    return (DOCS_DIRECTORY / name).read_text(encoding="utf-8")


def read_prose(path):
    return CODE_BLOCK.sub("", path.read_text(encoding="utf-8"))


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", read_prose(path), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def parse_row_numbers(page_name, row_text):
    """Return the numbers in the first table row with `row_text`; percentages as fractions."""
    lines = read_page(page_name).splitlines()
    row = next(line for line in lines if line.startswith("|") and row_text in line)
    matches = re.findall(r"(-?\d+(?:\.\d+)?)(%?)", row.replace(",", ""))
    return [float(number) / (100 if percent else 1) for number, percent in matches]


def test_reference_equals_generated_text():
    generate_reference = runpy.run_path(DOCS_DIRECTORY / "generate_reference.py")[
        "generate_reference"
    ]
    assert read_page("reference.md") == generate_reference(), "run `make docs`"


def test_reference_has_section_for_each_public_name():
    section_names = re.findall(r"^### (\w+)$", read_page("reference.md"), re.MULTILINE)
    assert sorted(section_names) == sorted(ridgelight.__all__)


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_page_links_resolve(page_path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page_path)):
        target_path = page_path.parent / target if target else page_path
        assert target_path.exists(), target
        assert not anchor or anchor in list_anchors(target_path), f"{target}#{anchor}"


def test_architecture_examples_run(tmp_path):
    examples = re.findall(r"```python(.*?)```", read_page("architecture.md"), re.DOTALL)
    assert examples
    # A subprocess, because an example modifies TRAITS.
    subprocess.run([sys.executable, "-c", "".join(examples)], cwd=tmp_path, check=True)


def test_commands_page_lists_each_exit_status():
    cells = re.findall(r"^\| ([\d, ]+) \|", read_page("commands.md"), re.MULTILINE)
    assert {int(status) for cell in cells for status in cell.split(",")} == set(ExitStatus)


def test_regions_page_states_gate_limits():
    for gate_limit in vars(capture_checks).values():
        if isinstance(gate_limit, type(capture_checks.MOVED)):
            assert gate_limit.limit in parse_row_numbers("regions.md", f"`{gate_limit.gate}`")


@pytest.mark.parametrize(
    ("row_text", "gate_limit"),
    [
        ("crease slope", presentation_attack_detection.CREASE_SLOPE),
        ("Shading residual", presentation_attack_detection.RESIDUAL),
        ("Outward component", presentation_attack_detection.RIM_CONVEXITY),
        ("Rotation of the slopes", presentation_attack_detection.GRADIENT_ROTATION),
        ("Curl over", presentation_attack_detection.CURL_RATIO),
        ("Residual of the relief", LIGHT_ORDER),
    ],
)
def test_attacks_page_states_pad_limits(row_text, gate_limit):
    assert gate_limit.limit in parse_row_numbers("attacks.md", row_text)


@pytest.mark.parametrize(
    ("row_text", "expected_numbers"),
    [
        (
            "One image",
            [limits.MAX_IMAGE_PIXELS, limits.MAX_ARRAY_BYTES / 2**30, limits.MAX_IMAGE_SIDE_PX],
        ),
        ("Frames of one", [limits.MAX_STACK_PIXELS, limits.MAX_IN_MEMORY_STACK_BYTES / 2**30]),
        ("`.mat`", [limits.MAX_MAT_FILE_BYTES / 2**20]),
        ("TOML, JSON", [limits.MAX_TEXT_FILE_BYTES / 2**20, limits.MAX_NESTING_DEPTH]),
        ("Directory search", [limits.MAX_NESTING_DEPTH]),
    ],
)
def test_files_page_states_input_limits(row_text, expected_numbers):
    assert parse_row_numbers("files.md", row_text)[: len(expected_numbers)] == expected_numbers
