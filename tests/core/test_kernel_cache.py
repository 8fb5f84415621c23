import subprocess
import sys

PROGRAM = """
import sys
import numpy as np
from numba import njit
from ridgelight_core.kernel_cache import defer_compiler_setup

@njit(cache=True)
def find_peak(values):
    return np.abs(values).argmax()

def negate(value):
    return -value

defer_compiler_setup()
print(find_peak(np.array([1.0, -5.0, 3.0])), "scipy.linalg" in sys.modules, njit(negate)(2))
"""


def test_defer_compiler_setup_cached_kernel_needs_no_compiler_and_others_compile(tmp_path):
    (path := tmp_path / "program.py").write_text(PROGRAM)
    outputs = [subprocess.check_output([sys.executable, path], text=True) for _ in range(2)]
    assert [output.split() for output in outputs] == [["1", "True", "-2"], ["1", "False", "-2"]]
