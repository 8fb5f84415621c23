from unittest import mock

import pytest

import ridgelight
from tests.support.datasets import (
    FLAT_PALM_DEPTH,
    SPECIAL_IDENTITIES,
    generate_depth,
    save_depth,
    write_dataset,
)


@pytest.fixture
def dataset_directory(tmp_path):
    """Six subjects, each with one reference and two probes."""
    return write_dataset(tmp_path / "dataset")


@pytest.fixture(scope="session")
def evaluation(tmp_path_factory):
    """Forty subjects with pruned pairs; one mislabeled probe, one tie and one failure."""
    identities = SPECIAL_IDENTITIES + [f"person-{number}" for number in range(6, 40)]
    directory = write_dataset(tmp_path_factory.mktemp("dataset"), 40, (1, 1), identities=identities)
    save_depth(directory / "<img src=x>/visit-2/mislabeled.npy", generate_depth("palm", 0, 9))
    save_depth(directory / "<img src=x>/visit-2/flat.npy", FLAT_PALM_DEPTH)
    save_depth(directory / "person-7/visit-1/duplicate.npy", generate_depth("palm", 6, 0))
    palm = ridgelight.TRAITS["palm"]
    narrow_search = {"candidate_searches": palm.block_snd.candidate_searches[:1]}
    palm = palm.model_copy(update={"block_snd": palm.block_snd.model_copy(update=narrow_search)})
    with mock.patch.dict(ridgelight.TRAITS, palm=palm):
        return ridgelight.evaluate(directory, ["default", "snd"])
