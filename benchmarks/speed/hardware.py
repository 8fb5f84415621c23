"""Pixel unpacking, and the frame analysis of the ``doctor`` command."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.measurement import Row, measure_peak_mb, measure_time
from ridgelight.diagnostics.diagnostic_frames import DiagnosticFrames, create_diagnostic_sequence
from ridgelight.diagnostics.exposure_checks import check_frames
from ridgelight.diagnostics.wiring_check import check_wiring
from ridgelight_acquisition.drivers.genicam.gentl import import_harvesters
from ridgelight_acquisition.drivers.genicam.pixel_formats import PixelFormat
from ridgelight_acquisition.rig import Rig
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import stage

FRAME_SHAPE = 1024, 1280


def measure_rows() -> Iterator[Row]:
    yield from map(measure_unpacking, ("Mono10p", "Mono12p", "Mono12Packed"))
    yield Row(
        "`doctor`'s analysis of 13-megapixel frames",
        measure_diagnostics_time((5, 8)),
        "10 x that of 1.3 megapixels",
        10 * measure_diagnostics_time((2, 2)),
        target_speedup=1,
    )


def measure_unpacking(format_name: str) -> Row:
    pixel_format = PixelFormat.from_name(format_name)
    byte_count = pixel_format.compute_byte_count(*FRAME_SHAPE)
    buffer = np.random.default_rng(0).integers(0, 256, byte_count, np.uint8)
    buffer.flags.writeable = False  # A camera's buffer is read-only.
    unpack_frame = partial(pixel_format.unpack_pixels, buffer, *FRAME_SHAPE)
    harvesters_format = import_harvesters().Dictionary.get_proxy(format_name)
    baseline_s = measure_time(lambda: harvesters_format.expand(buffer))
    return Row(
        f"Unpack a 1280 x 1024 {format_name} frame",
        measure_time(unpack_frame),
        "harvesters",
        baseline_s,
        target_speedup=2,
        peak_mb=measure_peak_mb(unpack_frame),
    )


def measure_diagnostics_time(upsampling_factors: tuple[int, int]) -> float:
    rig, sequence = Rig.reference().binned(2), create_diagnostic_sequence(10)
    scene, images = stage(rig, Presentation()), {}
    for light_index in set(sequence):
        image = scene.render_frame(light_index, 0)
        images[light_index] = np.kron(image, np.ones(upsampling_factors, image.dtype))

    def analyze_frames() -> object:
        frames = DiagnosticFrames.from_images([images[index] for index in sequence], 4095)
        return list(check_frames(frames, rig)), check_wiring(frames, rig)

    return measure_time(analyze_frames, 3)
