"""The check runs in a subprocess, because other tests compile the kernels in this one."""

import gc
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from numba.core.dispatcher import Dispatcher

from ridgelight import Gallery, Presentation, Rig, Settings, Station, guide, render_scan
from tests.support.palms import create_palm_roi


def test_warm_then_decisions_compile_no_kernel():
    command = [sys.executable, "-m", "tests.ridgelight.station.test_jit_warmup"]
    result = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def list_compiled_kernels():
    kernels = (value for value in gc.get_objects() if isinstance(value, Dispatcher))
    return {
        (kernel.__name__, signature)
        for kernel in kernels
        if not kernel.py_func.__module__.startswith("ridgelight_sim.")
        for signature in kernel.signatures
    }


def generate_scans(trait):
    """Yield scans that take different code paths: motion, attacks, few lights and 8 bits."""
    rig = Rig.reference(trait).binned(2)
    for options in ({"tremor_px": 2, "gloss": 3, "exposure": 1.3}, {"kind": "print"}, {"gloss": 0}):
        yield render_scan(rig, Presentation(1, trait=trait, **options))
    yield render_scan(rig, None)
    yield (scan := render_scan(rig, Presentation(1, trait=trait, tremor_px=0)))
    yield scan.with_lights([0, 3, 5])
    levels = {"white_level": 255, "black_level": rig.camera.black_level / 16}
    uint8_rig = rig.model_copy(update={"camera": rig.camera.model_copy(update=levels)})
    frames, ambient = ((image >> 4).astype("uint8") for image in (scan.frames, scan.ambient))
    yield replace(scan, rig=uint8_rig, frames=frames, ambient=ambient)


def check_warmup():
    with Gallery.temporary() as gallery, Station(gallery) as station:
        station.warm()
        expected_kernels = list_compiled_kernels()
        assert len(expected_kernels) > 10
        for seed in range(30):
            station.enroll(f"person-{seed}", [create_palm_roi(seed), create_palm_roi(seed, 2)])
        for method in ("default", "snd", "mdcr"):
            attempt = station.make_attempt(create_palm_roi(1, 1), settings=Settings(method=method))
            station.render_agreement_map(attempt)
        for settings in (Settings(), Settings(trait="knuckle")):
            for scan in generate_scans(settings.trait):
                guide(scan.frames[0], scan.rig, settings)
                station.render_agreement_map(station.make_attempt(scan, settings=settings))
    assert list_compiled_kernels() == expected_kernels, list_compiled_kernels() - expected_kernels


if __name__ == "__main__":
    check_warmup()
