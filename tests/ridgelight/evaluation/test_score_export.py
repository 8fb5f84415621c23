import re
from urllib.parse import unquote

import numpy as np
import pytest
from pyeer.cmc_stats import get_cmc_curve, load_scores_from_file
from pyeer.eer_stats import calculate_roc, get_eer_values

from tests.support.commands import assert_bad_input, run_command
from tests.support.datasets import SPECIAL_IDENTITIES


@pytest.mark.parametrize("method", ["default", "snd"])
def test_write_scores_pyeer_and_bob_formats_reproduce_rates(evaluation, tmp_path, method):
    evaluation.write_scores(tmp_path / "scores")
    directory, result = tmp_path / "scores" / method, evaluation.results[method]
    assert result.rank1.value == 39 / 41
    assert np.isinf(result.scores).any() == (method == "default")

    searches = load_scores_from_file(
        directory / "candidates.txt", directory / "true_pairs.txt", True
    )
    np.testing.assert_allclose(get_cmc_curve(searches, 40), result.cmc)
    mated, non_mated = (
        np.array([line.split(" ") for line in (directory / name).read_text("ascii").splitlines()])
        for name in ("genuine.txt", "impostor.txt")
    )
    assert set(SPECIAL_IDENTITIES) < set(map(unquote, mated[:, 1]))
    assert all(re.fullmatch(r"[\w%][\w%./-]*", name) for name in mated[:, :2].ravel())
    # `bob.measure.load.split` parses the file in the same way. Its scores are similarities.
    labels, similarities = np.loadtxt(directory / "bob.txt").T
    for curve in (
        calculate_roc(mated[:, 2].astype(float), non_mated[:, 2].astype(float), ds_scores=True),
        calculate_roc(similarities[labels == 1], similarities[labels == -1]),
    ):
        assert get_eer_values(*curve[1:])[3] == pytest.approx(result.eer.value)


def test_evaluate_command_conflicting_output_path_is_rejected(dataset_directory, tmp_path):
    output_path = tmp_path / "output"
    for options, cause in (
        (["--scores", tmp_path], "already exists"),
        (["--report", tmp_path], "is a directory"),
        (["--report", output_path, "--scores", output_path], "change --report"),
    ):
        assert_bad_input(run_command("evaluate", dataset_directory, *options), cause)
    assert not output_path.exists()
