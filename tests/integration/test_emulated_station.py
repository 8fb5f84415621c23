"""The commands end to end, through pyserial, the firmware, GenTL and harvesters."""

import numpy as np

from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import DARK
from ridgelight_acquisition.session_io import load_session
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import stage
from tests.support.commands import run_command
from tests.support.emulator.camera import EmulatedCamera

pytest_plugins = ["tests.support.emulator.fixtures"]


class SubjectScene:
    """Simulated frames of one subject, with a new pose for each scan."""

    def __init__(self, rig, subject_seed):
        self._rig, self._subject_seed, self._pose_seed = rig, subject_seed, 0
        self.last_frame_by_light = {}

    def render_frame(self, light_index, step_index):
        step_index %= len(self._rig.lights) + 1
        if step_index == 0:
            self._pose_seed += 1
            self._scene = stage(self._rig, Presentation(self._subject_seed, self._pose_seed))
        self.last_frame_by_light[light_index] = self._scene.render_frame(light_index, step_index)
        return self.last_frame_by_light[light_index]


def test_commands_on_emulated_rig_enroll_and_identify(create_emulator, tmp_path):
    camera = EmulatedCamera(sensor_shape=(1080, 1440), readout_us=4400.0)
    emulator = create_emulator(camera)
    rig = Rig.reference("palm")
    settings = {"exposure_us": 10_000, "ready_line": "Line2", "pixel_format": "Mono12p"}
    rig_path = emulator.write_rig_file(rig, camera=settings, mains_hz=50, timeout_s=300)
    rig_options = "--rig", rig_path, "--json"
    station_options = *rig_options, "--gallery", tmp_path / "gallery.db"

    emulator.set_scene(scene := SubjectScene(rig, 1))
    assert run_command("capture", tmp_path / "scan", *rig_options).status == 0
    scan = load_session(tmp_path / "scan")
    for light_index, frame in enumerate([scan.ambient, *scan.frames], DARK):
        assert np.array_equal(frame, scene.last_frame_by_light[light_index])
    assert (camera.get_value("OffsetX"), camera.get_value("OffsetY")) == (80, 28)

    result = run_command("enroll", "person-1", *station_options)
    assert result.status == 0, result

    emulator.inject_fault("incomplete_frame", 4)
    (record,) = run_command("identify", *station_options).records
    assert (record["decision"], record["identity"]) == ("match", "person-1")
    assert run_command("verify", "person-1", *station_options).status == 0

    emulator.set_scene(SubjectScene(rig, 2))
    result = run_command("identify", *station_options)
    assert (result.status, result.records[0]["decision"]) == (1, "no_match")
    assert all(len(exposure.cycles_by_channel_mask) == 1 for exposure in camera.exposures)
