import numpy as np
import pytest

from ridgelight_core.array_io import read_mat_matrix, read_npy
from ridgelight_core.errors import InputError
from tests.support.input_files import encode_mat_file

MATRIX = np.arange(15).reshape(5, 3)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(("dtype", "order"), [("<f4", "C"), (">f8", "F"), ("<i2", "F")])
def test_read_npy_any_layout_equals_original(tmp_path, version, dtype, order):
    expected = MATRIX.astype(dtype, order)
    with (tmp_path / "array.npy").open("wb") as file:
        np.lib.format.write_array(file, expected, version)
    np.testing.assert_array_equal(read_npy(tmp_path / "array.npy"), expected, strict=True)


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "u1"])
@pytest.mark.parametrize("name", ["n", "surfNormal"])
def test_read_mat_matrix_among_other_variables_equals_original(
    tmp_path, is_compressed, dtype, name
):
    others = {"text": "abc", "record": {"field": 1}, "large": np.ones((99, 99))}
    path = tmp_path / "variables.mat"
    path.write_bytes(encode_mat_file({**others, name: MATRIX.astype(dtype)}, is_compressed))
    actual = read_mat_matrix(path, name, (5, 3))
    np.testing.assert_array_equal(actual, MATRIX.astype(dtype), strict=True)


@pytest.mark.parametrize(
    "variables", [{"other": MATRIX}, {"n": MATRIX.T}, {"n": MATRIX * 1j}, {"n": MATRIX.astype("O")}]
)
def test_read_mat_matrix_wrong_variable_raises(tmp_path, variables):
    (tmp_path / "variables.mat").write_bytes(encode_mat_file(variables))
    with pytest.raises(InputError, match="no real 5 x 3 matrix n"):
        read_mat_matrix(tmp_path / "variables.mat", "n", (5, 3))
