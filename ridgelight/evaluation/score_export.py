"""Score files for pyeer and bob.measure."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import numpy as np

from ridgelight.evaluation.datasets import validate_outside_dataset
from ridgelight.evaluation.results import EvaluationResult, MethodResult
from ridgelight_core.atomic_write import create_directory_atomically

_FILE_STEMS = ("genuine", "impostor", "candidates", "true_pairs", "bob")


def export_scores(output_directory: Path, evaluations: Sequence[EvaluationResult]) -> None:
    """Write ``summary.json`` and one directory per method; per protocol, if there are several."""
    validate_outside_dataset(output_directory, evaluations[0].dataset_directory)
    with create_directory_atomically(output_directory) as root:
        for evaluation in evaluations:
            directory = root / evaluation.protocol.name if len(evaluations) > 1 else root
            scored = evaluation.scored_split
            probe_names = [_encode_name(probe.name) for probe in scored.mated_probes]
            identities = [_encode_name(identity) for identity in scored.identities]
            for name, result in evaluation.results.items():
                _write_score_files(directory / _encode_name(name), result, probe_names, identities)
            summary = evaluation.build_summary()
            (directory / "summary.json").write_text(json.dumps(summary, indent=1))


def _write_score_files(
    directory: Path, result: MethodResult, probe_names: list[str], identities: list[str]
) -> None:
    directory.mkdir(parents=True)
    # Neither library reads infinity, so a pruned pair gets a score above all finite ones.
    pruned_score = 2 * np.max(result.scores, where=np.isfinite(result.scores), initial=0) + 1
    with ExitStack() as stack:
        genuine_file, impostor_file, candidates_file, true_pairs_file, bob_file = (
            stack.enter_context((directory / f"{stem}.txt").open("w", encoding="ascii"))
            for stem in _FILE_STEMS
        )
        rows = zip(probe_names, result.scores, result.mated_columns, strict=True)
        for probe_name, row, mated_column in rows:
            scores = np.minimum(row, pruned_score).tolist()
            lines = [
                f"{probe_name} {identity} {score:.9g}\n"
                for identity, score in zip(identities, scores, strict=True)
            ]
            mated_line, mated_score = lines.pop(mated_column), scores.pop(mated_column)
            non_mated_lines = "".join(lines)
            genuine_file.write(mated_line)
            impostor_file.write(non_mated_lines)
            # pyeer's sort is stable, so the last line ranks last in a tie, as in `compute_ranks`.
            candidates_file.write(non_mated_lines + mated_line)
            true_pairs_file.write(f"{probe_name} {identities[mated_column]}\n")
            bob_file.write("".join(f"-1 {-score:.9g}\n" for score in scores))
            bob_file.write(f"1 {-mated_score:.9g}\n")


def _encode_name(name: str) -> str:
    """Percent-encode `name`, so that it neither splits a line nor starts a spreadsheet formula."""
    encoded = quote(os.fsencode(name))
    return "%2D" + encoded[1:] if encoded.startswith("-") else encoded
