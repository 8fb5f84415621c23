"""The documentation and the public names of ``ridgelight`` agree."""

import pkgutil
import re
from pathlib import Path

import ridgelight

PROJECT_ROOT = Path(__file__).parents[2]


def test_public_names_load_and_no_submodule_shadows_them():
    assert all(hasattr(ridgelight, name) for name in ridgelight.__all__)
    module_names = {module.name for module in pkgutil.iter_modules(ridgelight.__path__)}
    assert not module_names & set(ridgelight.__all__)


def test_documented_examples_use_only_public_names():
    stage_packages = [path.name for path in PROJECT_ROOT.glob("*/ridgelight_*") if path.is_dir()]
    assert stage_packages
    for page in [PROJECT_ROOT / "README.md", *PROJECT_ROOT.glob("docs/*.md")]:
        source = "".join(re.findall(r"```python(.*?)```", page.read_text(), re.DOTALL))
        names = set(re.findall(r"\bridgelight\.(\w+)", source)) - {"testing"}
        assert names <= set(ridgelight.__all__), page
        assert not any(package in source for package in stage_packages), page
