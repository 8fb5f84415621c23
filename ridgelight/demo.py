"""The demo: a simulated station enrolls people, identifies them and rejects impostors."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight.gallery.repository import Gallery
from ridgelight.reports.html import write_page
from ridgelight.station.attempts import Attempt
from ridgelight.station.facade import Station
from ridgelight_acquisition.scan import DARK, Scan
from ridgelight_recognition.decision.result import Decision
from ridgelight_recognition.features.snd import snd_codes
from ridgelight_reconstruction.visualization.rendering import (
    render_depth_image,
    render_normal_image,
)
from ridgelight_sim.devices import SimulatedRig
from ridgelight_sim.presentation import Presentation

# The seed of each enrolled subject, and the rotation of their probe.
_PROBE_ROTATION_DEG_BY_SUBJECT = {1: 10, 2: -70, 5: 160}
_IMPOSTOR_SEED = 9
_ENROLLMENT_SAMPLE_COUNT = 3
_PROBE_POSE_SEED = 10
_THUMBNAIL_SCALE = 0.25
_SND_CODE_COLORS = np.array([(200, 50, 40), (235, 235, 235), (40, 90, 200)], np.uint8)


@dataclass(frozen=True)
class DemoStep:
    """One enrollment or identification. `decision` is None for an enrollment."""

    description: str
    decision: Decision | None = None
    is_expected: bool = True
    duration_s: float = 0.0
    images: dict[str, NDArray[Any]] = field(default_factory=dict)


def run_demo(report_path: Path) -> Iterator[DemoStep]:
    """Yield each step as it completes, then write `report_path`, the only file that remains."""
    rig = SimulatedRig()
    scanner = rig.scanner(seed=0)
    names, steps, frames = [], [], None
    with Gallery.temporary() as gallery, Station(gallery, scanner) as station:
        for subject_seed in _PROBE_ROTATION_DEG_BY_SUBJECT:
            samples = []
            for pose_seed in range(_ENROLLMENT_SAMPLE_COUNT):
                rig.present(Presentation(subject_seed, pose_seed))
                samples.append(station.process_sample())
            names.append(_format_name(subject_seed))
            station.enroll(names[-1], samples)
            yield DemoStep(f"enrolled {names[-1]} from {len(samples)} scans")
        for description, presentation, expected_name in _generate_probes():
            rig.present(presentation)
            scan = scanner.scan()
            start_time = time.perf_counter()
            attempt = station.make_attempt(scan, live=True)
            duration_s = time.perf_counter() - start_time
            is_expected = attempt.decision.identity == expected_name
            images = _render_stages(station, scan, attempt)
            steps.append(DemoStep(description, attempt.decision, is_expected, duration_s, images))
            frames = frames or _render_frames(scan)
            yield steps[-1]
    write_page(report_path, "demo.html", steps=steps, frames=frames, enrolled_names=names)


def _generate_probes() -> Iterator[tuple[str, Presentation, str | None]]:
    """Yield (description, presentation, expected identity)."""
    for subject_seed, rotation_deg in _PROBE_ROTATION_DEG_BY_SUBJECT.items():
        name = _format_name(subject_seed)
        presentation = Presentation(subject_seed, _PROBE_POSE_SEED, rotation_deg=rotation_deg)
        yield f"{name} returns", presentation, name
    yield "an impostor", Presentation(_IMPOSTOR_SEED, _PROBE_POSE_SEED), None
    target_seed = min(_PROBE_ROTATION_DEG_BY_SUBJECT)
    attack = Presentation(target_seed, _PROBE_POSE_SEED, kind="print")
    yield f"a print of {_format_name(target_seed)}'s hand", attack, None


def _format_name(subject_seed: int) -> str:
    return f"person-{subject_seed}"


def _render_frames(scan: Scan) -> dict[str, NDArray[Any]]:
    """Return a thumbnail of each frame by caption, in capture order."""
    thumbnails = {}
    for light_index in scan.order or ():
        if light_index != DARK:
            thumbnails[f"light {light_index}"] = _render_thumbnail(scan, scan.frames[light_index])
        elif scan.ambient is not None:
            thumbnails["ambient"] = _render_thumbnail(scan, scan.ambient)
    return thumbnails


def _render_thumbnail(scan: Scan, frame: NDArray[Any]) -> NDArray[np.uint8]:
    """Downsample `frame` and encode it with a gamma of 2."""
    thumbnail = cv2.resize(
        frame, None, fx=_THUMBNAIL_SCALE, fy=_THUMBNAIL_SCALE, interpolation=cv2.INTER_AREA
    )
    return (255 * np.sqrt(thumbnail / scan.white_level)).astype(np.uint8)


def _render_stages(station: Station, scan: Scan, attempt: Attempt) -> dict[str, NDArray[Any]]:
    """Return an image of each pipeline stage that the scan reached, by caption."""
    roi, extraction = attempt.sample.roi, attempt.sample.extraction
    images = {"frame": _render_thumbnail(scan, scan.frames[0])}
    if roi and extraction:
        outline = np.int32(np.asarray(extraction.corners) * _THUMBNAIL_SCALE)
        cv2.polylines(images["frame"], [outline], True, 255, 1, cv2.LINE_AA)
        surface = extraction.coarse_surface
        images["normals"] = render_normal_image(surface.normals, surface.mask)
        images["ROI: normals"] = render_normal_image(roi.normals)
        images["ROI: depth"] = render_depth_image(roi.depth)
        images["ROI: SND codes"] = _SND_CODE_COLORS[snd_codes(roi.normals)[..., 1] - 1]
        if (agreement_map := station.render_agreement_map(attempt)) is not None:
            images["against the nearest reference: blue agrees, orange differs"] = agreement_map
    return images
