"""ROI extraction that begins while a scan is captured."""

from collections.abc import Iterator
from concurrent.futures import Executor, Future
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ridgelight.pipeline.roi_extraction import (
    Inspection,
    StageResult,
    run_placement_stages,
    run_until_failure,
)
from ridgelight.settings import Settings
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import DARK, Scan
from ridgelight_core.parallel import limit_blas_threads
from ridgelight_reconstruction.registration.motion_estimation import Aligner

type _ResultQueue = SimpleQueue[StageResult | None]


class IncrementalExtractor:
    """Registers each frame on arrival, and places the ROI once the primary band is complete.

    Pass `add_frame` as the scanner's ``on_frame``, then call `finish`. The stages are those of
    `run_until_failure`, so the result equals that for the recorded scan.

    Parameters
    ----------
    rig : Rig
        The rig that captures the scan.
    settings : Settings
        The trait and finger, and the gates' limits.
    executor : Executor
        Places the ROI while the scanner reads the secondary band and validates the sequence.
    """

    def __init__(self, rig: Rig, settings: Settings, executor: Executor) -> None:
        self._settings, self._executor = settings, executor
        self._primary_rig = rig.with_lights(rig.primary_indices)
        self._primary_indices = {DARK: DARK} | {
            light: index for index, light in enumerate(rig.primary_indices)
        }
        self._early_stages: Iterator[StageResult] | None = None

    def add_frame(self, step: int, light: int, pixels: NDArray[Any]) -> None:
        """Add the (H, W) `pixels` captured at `step` under `light`. Step 0 begins a new scan."""
        if step == 0:
            # New objects, because the executor may still use those of a failed attempt.
            self._aligner, self._early_stages = Aligner(self._primary_rig), None
            self._order: list[int] = []
            self._frames = np.empty((len(self._primary_indices), *pixels.shape), pixels.dtype)
        if (index := self._primary_indices.get(light)) is None:
            return
        self._frames[index] = pixels  # DARK is -1, so the ambient frame is last.
        self._aligner.add(len(self._order), index, pixels)
        self._order.append(index)
        if len(self._order) == len(self._frames):
            frames, order = self._frames, tuple(self._order)
            scan = Scan(frames[:DARK], self._primary_rig, frames[DARK], order=order)
            results: _ResultQueue = SimpleQueue()
            future = self._executor.submit(self._run_stages, scan, self._aligner, results)
            self._early_stages = _receive_results(results, future)

    def finish(self, scan: Scan) -> Inspection:
        """Return `run_until_failure` of `scan`, whose frames have been added."""
        return run_until_failure(scan, self._settings, early_stages=self._early_stages)

    @limit_blas_threads()
    def _run_stages(self, scan: Scan, aligner: Aligner, results: _ResultQueue) -> None:
        """Put the result of each stage up to the first with a failed check, and then None."""
        limits = self._settings.gate_limits
        try:
            for result in run_placement_stages(scan, self._settings, aligner.motion()):
                results.put(result)
                if not all(
                    check.override_limit(limits).passed for check in result.inspection.checks
                ):
                    break
        finally:
            results.put(None)


def _receive_results(results: _ResultQueue, future: Future[None]) -> Iterator[StageResult]:
    while result := results.get():
        yield result
    future.result()  # Raises the error of a stage.
