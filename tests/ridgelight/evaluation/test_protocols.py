import pytest

from ridgelight.evaluation.datasets import Sample
from ridgelight.evaluation.protocols import PROTOCOLS, compute_open_set_size, split_samples
from tests.support.commands import run_command
from tests.support.datasets import generate_depth, save_depth


def create_samples(sample_counts):
    """Return samples without sources. `sample_counts` is indexed by subject and visit."""
    return [
        Sample(str(subject), str(visit), f"{subject}/{visit}/{sample}", None)
        for subject, counts in enumerate(sample_counts)
        for visit, count in enumerate(counts)
        for sample in range(count)
    ]


@pytest.mark.parametrize(
    ("name", "sample_counts", "non_mated_pair_count", "open_set_size"),
    [
        ("polyu-palm", [(10, 10)] * 400, 1_596_000, 320),
        ("hkpolyu-palm", [(5, 5)] * 177, 155_760, 142),
        ("hkpolyu-knuckle", [(6, 6)] * 105 + [(6,)] * 25, 65_520, 105),
    ],
)
def test_split_samples_hand_protocol_gives_published_counts(
    name, sample_counts, non_mated_pair_count, open_set_size
):
    protocol = PROTOCOLS[name]
    split = split_samples(create_samples(sample_counts), protocol)
    identities = {sample.identity for sample in split.references}
    mated_count = sum(probe.identity in identities for probe in split.probes)
    assert (len(identities), len(split.references), mated_count) == protocol.published_size
    assert mated_count * (len(identities) - 1) == non_mated_pair_count
    unenrolled_count = len(sample_counts) - len(identities)
    assert compute_open_set_size(len(identities), unenrolled_count, protocol) == open_set_size


@pytest.mark.parametrize("subset", [1, 2, 3, 4])
def test_split_samples_ear_protocol_gives_published_counts(subset):
    # Samples per subject, chosen to sum to table 3 of the MDCR paper.
    counts = [17] * 12 + [16] * 27 + [12] * 22 + [11] + [10] * 23 + [8] * 42 + [6, 2]
    protocol = PROTOCOLS[f"und-j2-{subset}"]
    samples = create_samples([(count - 1, 1) for count in counts])
    split = split_samples(samples, protocol)
    identities = {sample.identity for sample in split.references}
    assert (len(identities), len(split.references), len(split.probes)) == protocol.published_size
    assert not set(split.references) & set(split.probes)
    assert split == split_samples(samples, protocol) != split_samples(samples, protocol, seed=1)


def test_evaluate_command_und_j2_runs_four_subsets(tmp_path):
    for subject, sample_count in enumerate((13, 13, 11, 9, 7, 2)):
        for sample in range(sample_count):
            depth = generate_depth("ear", subject, sample) + 1500
            save_depth(tmp_path / f"ears/{subject}/{sample}.npy", depth)
    options = ["--protocol", "und-j2", "--method", "mdcr", "--scores", tmp_path / "out", "--json"]
    summaries = run_command("evaluate", tmp_path / "ears", *options).records
    assert [summary["identities"] for summary in summaries] == [5, 4, 3, 2]
    assert [summary["published_rank1"] for summary in summaries] == [0.9594, 0.9718, 0.9931, 0.994]
    assert summaries[0]["rank1"] > 0.9
    assert (tmp_path / "out/und-j2-4/mdcr/genuine.txt").read_text().count("\n") == 2
