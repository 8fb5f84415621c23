"""The search codes of a gallery, in memory."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ridgelight_core.array_types import UInt8Array
from ridgelight_core.errors import InputError
from ridgelight_recognition.comparison.block_snd.candidate_search import (
    get_search_code_sizes,
    select_candidate_rows,
)
from ridgelight_recognition.comparison.block_snd.probe import PreparedProbe
from ridgelight_recognition.comparison.block_snd.template import Template
from ridgelight_recognition.comparison.code_table import CodeTable
from ridgelight_recognition.parameters import BlockSndParameters, Ranking
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.traits import get_trait


class CoarseSndIndex:
    """The `CandidateIndex` of the default comparator. One thread may change it during searches."""

    def __init__(self, trait: str, parameters: BlockSndParameters | None = None) -> None:
        self._trait = trait
        self._parameters = parameters or get_trait(trait).block_snd
        self.table = CodeTable(get_search_code_sizes(self._parameters))

    def encode_templates(self, templates: Sequence[Template]) -> UInt8Array:
        """Return the concatenated search codes of each of `templates`, for `CodeTable.append`.

        A search code is a prefix of the key codes, which are ordered by strength.
        """
        codes = np.empty((len(templates), sum(self.table.code_sizes)), np.uint8)
        for template, row in zip(templates, codes, strict=True):
            if not isinstance(template, Template) or template.trait != self._trait:
                raise InputError(
                    f"this index holds only {self._trait} templates from make_template"
                )
            content = template.key_codes.view(np.uint8)
            np.concatenate([content[:size] for size in self.table.code_sizes], out=row)
        return codes

    def add(self, templates: Mapping[int, Template]) -> None:
        """Append the search codes of `templates`."""
        self.table.append(list(templates), self.encode_templates(list(templates.values())))

    def remove(self, sample_ids: Collection[int]) -> None:
        """Remove `sample_ids`."""
        self.table.remove(sample_ids)

    def search(self, probe: Roi, exclude: Collection[int] = ()) -> list[int]:
        """Return the candidates of the widest search."""
        search = self._parameters.candidate_searches[-1]
        return self.search_prepared(PreparedProbe(probe, self._parameters), search, exclude)

    def search_prepared(
        self, probe: PreparedProbe, search: tuple[Ranking, ...], exclude: Collection[int] = ()
    ) -> list[int]:
        """Return the sample IDs that `search` selects."""
        sample_ids, is_active, tables = self.table.get_rows(exclude)
        rows = select_candidate_rows(probe, search, tables, is_active)
        return [int(sample_id) for sample_id in sample_ids[rows]]
