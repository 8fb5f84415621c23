"""The samples, the protocol and the settings that a dataset directory and its options imply."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from natsort import natsorted

from ridgelight.evaluation.data_collection import load_study_plan
from ridgelight.evaluation.datasets import Dataset, Sample, discover_dataset
from ridgelight.evaluation.label_table import (
    LABEL_FILE_NAME,
    LabelRow,
    is_label_table,
    read_label_table,
)
from ridgelight.evaluation.protocols import EvaluationProtocol, get_protocol
from ridgelight.settings import Settings
from ridgelight.sources.discovery import is_source
from ridgelight_core.errors import InputError
from ridgelight_core.limit_check import LimitCheck


def open_dataset(
    directory: Path,
    protocol_name: str | None,
    options: Mapping[str, Any],
    *,
    allows_source: bool = False,
) -> tuple[Dataset, EvaluationProtocol, Settings]:
    """List the samples of a dataset or of exported ROIs, or with `allows_source` of one source.

    `options` are fields of `Settings`. For those that are None, the dataset's values apply.
    """
    specified = {name: value for name, value in options.items() if value is not None}
    if is_label_table(directory / LABEL_FILE_NAME):
        rows = read_label_table(directory / LABEL_FILE_NAME)
        dataset = _create_exported_dataset(directory.resolve(), rows)
        declared_traits, finger = [row.trait for row in rows], rows[0].finger or "forefinger"
        if specified.get("gate_limits", {}).keys() - {"translucency"}:
            raise InputError(
                f"{directory}: exported ROIs have already passed their gates",
                hint="export the scans again with {parameter}",
                parameter="gate_limits",
            )
    else:
        plan = load_study_plan(directory)
        declared_traits = [plan.trait] if plan else []
        finger = specified.get("finger", plan.finger if plan else "forefinger")
        if allows_source and is_source(directory):
            path = directory.resolve()
            dataset = Dataset(path.parent, [Sample("", "", path.name, path)])
        else:
            dataset = discover_dataset(directory, finger)
    layout_protocol = get_protocol(dataset.protocol_name or "visits")
    protocol = get_protocol(protocol_name) if protocol_name else layout_protocol
    candidates = (layout_protocol.trait, *declared_traits, protocol.trait, specified.get("trait"))
    traits = list(dict.fromkeys(filter(None, candidates))) or ["palm"]
    if len(traits) > 1:
        raise InputError(f"{directory}: the dataset's trait is {traits[0]}, not {traits[1]}")
    settings = Settings.parse(specified | {"trait": traits[0], "finger": finger}, "options")
    return dataset, protocol, settings


def _create_exported_dataset(root: Path, rows: list[LabelRow]) -> Dataset:
    """Keep the order of identities and of the samples in a visit, which determines the split."""
    identity_indices = {
        name: index for index, name in enumerate(dict.fromkeys(row.identity for row in rows))
    }
    samples = [
        Sample(
            row.identity,
            row.visit,
            row.source,
            root / row.file if row.file else LimitCheck(row.gate, False, row.reason),
            row.attack,
        )
        for row in natsorted(rows, key=lambda row: (identity_indices[row.identity], row.visit))
    ]
    return Dataset(root, samples)
