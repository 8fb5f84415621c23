"""Soak test of the drivers: small scans with random faults, on the emulated ring and camera.

Usage: ``python -m benchmarks.device_soak [SCAN_COUNT]``. The exit status is 1 if any frame is
attributed to the wrong light.
"""

import faulthandler
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from typing import Any

import psutil

from ridgelight_acquisition.drivers.factory import create_drivers
from ridgelight_acquisition.scanner import Scanner
from ridgelight_core.errors import DeviceError
from tests.support.emulator.rig import FAULTS, EmulatedRig
from tests.support.emulator.scenes import LightCodedScene, create_small_rig, has_expected_frames

FRAME_SHAPE, LIGHT_COUNT = (16, 24), 3
CAMERA_SETTINGS_BY_MODE: dict[str, dict[str, Any]] = {
    "timer and timestamps": {},
    "ready line, no timestamps": {"ready_line": "Line2", "timestamps": False},
    "software trigger": {"trigger": "software"},
}
BLOCK_COUNT = 30
FAULT_PROBABILITY = 1 / 8
# For a scan with faults: the attempt index of each fault, and the relative frequency.
FAULT_PATTERN_WEIGHTS = {(0,): 14, (0, 0): 3, (0, 1): 2, (0, 1, 2): 1}
WATCHDOG_TIMEOUT_S = 120


def inject_faults(
    emulator: EmulatedRig, rng: random.Random, is_software_trigger: bool
) -> list[str]:
    """Schedule random faults for the next scan, and return their names."""
    if rng.random() >= FAULT_PROBABILITY:
        return []
    frame_count = LIGHT_COUNT + 1
    attempt_indices = rng.choices([*FAULT_PATTERN_WEIGHTS], [*FAULT_PATTERN_WEIGHTS.values()])[0]
    faults = [rng.choice(FAULTS) for _ in attempt_indices]
    for fault, attempt_index in zip(faults, attempt_indices, strict=True):
        emulator.inject_fault(fault, attempt_index * frame_count + rng.randrange(frame_count))
        if fault == "stale_frame" and is_software_trigger:
            # Only the host triggers in this mode, so a stale exposure has already ended.
            emulator.advance_time(5)
    return faults


def clear_emulator_logs(emulator: EmulatedRig) -> None:
    """Truncate the emulator's logs, whose growth would be measured as a memory leak."""
    del emulator.board.pin_history[:-50]
    emulator.board.boot_cycles.clear()
    emulator.camera.exposures.clear()
    emulator.faults_by_trigger_index.clear()


def measure_resource_usage() -> dict[str, float]:
    process = psutil.Process()
    return {
        "rss_mb": round(process.memory_info().rss / 1e6, 1),
        "open_files": process.num_fds(),
        "threads": threading.active_count(),
    }


def run_soak_test(scan_count: int) -> dict[str, Any]:
    rng, scene = random.Random(0), LightCodedScene(FRAME_SHAPE)
    counts: Counter[str] = Counter(incorrect=0)
    error_counts: Counter[str] = Counter()
    resource_usage, max_duration_s = [], 0.0
    modes = list(CAMERA_SETTINGS_BY_MODE.items())
    with tempfile.TemporaryDirectory() as directory:
        emulator = EmulatedRig(directory)
        for block_index in range(BLOCK_COUNT):
            mode, camera_settings = modes[block_index % len(modes)]
            rig = emulator.create_rig(
                create_small_rig(LIGHT_COUNT), camera=camera_settings, timeout_s=0.2, reconnect_s=2
            )
            with Scanner(*create_drivers(rig), rig) as scanner:
                for _ in range(block_index, scan_count, BLOCK_COUNT):
                    faulthandler.dump_traceback_later(WATCHDOG_TIMEOUT_S, exit=True)
                    faults = inject_faults(emulator, rng, "trigger" in camera_settings)
                    start_s, failed_attempt_count = time.monotonic(), scanner.spoiled
                    try:
                        scan = scanner.scan()
                    except DeviceError as error:
                        counts["failed"] += 1
                        error_counts[error.message.replace(directory, "")] += 1
                    else:
                        is_retried = scanner.spoiled > failed_attempt_count
                        counts["retried" if is_retried else "first_attempt"] += 1
                        if not has_expected_frames(scan, scene):
                            counts["incorrect"] += 1
                            print("incorrect frames:", mode, faults, file=sys.stderr)
                    max_duration_s = max(max_duration_s, time.monotonic() - start_s)
                    counts["faults"] += len(faults)
                    emulator.call_in_loop(lambda: clear_emulator_logs(emulator))
            resource_usage.append(measure_resource_usage())
            progress = f"block {block_index + 1} of {BLOCK_COUNT}"
            print(progress, dict(counts), resource_usage[-1], file=sys.stderr)
        faulthandler.cancel_dump_traceback_later()
        emulator.close()
    return {
        "scans": scan_count,
        **counts,
        "max_duration_s": round(max_duration_s, 2),
        "resource_usage": {
            f"after {percent}%": resource_usage[BLOCK_COUNT * percent // 100 - 1]
            for percent in (10, 50, 100)
        },
        "errors": error_counts,
    }


def main() -> None:
    summary = run_soak_test(int(sys.argv[1]) if sys.argv[1:] else 10_000)
    print(json.dumps(summary, indent=1))
    sys.exit(bool(summary["incorrect"]))


if __name__ == "__main__":
    main()
