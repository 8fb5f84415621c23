import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight import InputError, Rig

HEADER = """working_distance_mm = 200.0
[camera]
fx = 1200.0
fy = 1200.0
cx = 319.5
cy = 255.5
white_level = 4095
"""
POSITIONS = [(80, 0, -60), (-40, 69, -60), (-40, -69, -60)]


def write_rig_file(directory, positions=POSITIONS, header=HEADER, light_line=""):
    tables = (f"[[lights]]\nposition_mm = {list(xyz)}\n{light_line}\n" for xyz in positions)
    (directory / "rig.toml").write_text(header + "".join(tables))
    return directory / "rig.toml"


def test_compute_light_axes_default_points_at_subject(tmp_path):
    rig = Rig.load(write_rig_file(tmp_path))
    assert rig.compute_light_axes()[0] == pytest.approx([-0.496, 0, -0.868], abs=1e-3)


def test_load_bom_and_crlf_give_same_rig(tmp_path):
    path = write_rig_file(tmp_path)
    expected = Rig.load(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert Rig.load(path) == expected


@pytest.mark.parametrize("name", ["palm", "knuckle"])
def test_to_toml_round_trip_is_exact(name, tmp_path):
    (tmp_path / "rig.toml").write_text(Rig.reference(name).to_toml())
    assert Rig.load(tmp_path / "rig.toml") == Rig.reference(name)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"positions": POSITIONS[:2]}, "at least 3"),
        ({"positions": [(80, 0, -60), (0, 0, -60), (-80, 0, -60)]}, "coplanar"),
        ({"positions": [(x, y, -300) for x, y, _ in POSITIONS]}, "behind the subject"),
        ({"positions": [(1e308, 0, 0), *POSITIONS]}, "lights.0.position_mm"),
        ({"light_line": "axis = [0, 0, 1]"}, "points away"),
        ({"light_line": "intensity = nan"}, "lights.0.intensity"),
        ({"light_line": "intensty = 2"}, "intensty"),
        ({"light_line": '"two\\nlines" = 2'}, "unknown key"),
        ({"light_line": "intensity = 1,5"}, "line 10"),
        ({"header": ""}, "working_distance_mm"),
        ({"header": HEADER.replace("fx = 1200.0", "fx = 0")}, "camera.fx"),
    ],
)
def test_load_invalid_rig_raises_one_line(tmp_path, overrides, expected_message):
    with pytest.raises(InputError, match=expected_message) as error:
        Rig.load(write_rig_file(tmp_path, **overrides))
    assert "\n" not in str(error.value)


def test_binned_factor_above_frame_size_raises():
    with pytest.raises(InputError, match="exceeds the frame size"):
        Rig.reference().binned(1025)


@given(st.permutations(range(8)), st.permutations(range(6)))
def test_with_lights_keeps_channel_of_each_light(first_indices, second_indices):
    reference = Rig.reference()
    rig = reference.with_lights(first_indices[:6]).with_lights(second_indices[:4])
    channels = rig.devices.ring.channels or range(4)
    assert [reference.lights[channel] for channel in channels] == list(rig.lights)


def test_with_lights_inconsistent_channels_removes_devices():
    fields = Rig.reference().model_dump()
    fields["devices"]["ring"]["channels"] = [3, 2, 1]
    assert Rig.parse(fields, "test").with_lights([0, 3, 5]).devices is None


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ({"camera": {"response": "log"}}, 'response: should be "linear", "srgb" or a gamma'),
        ({"camera": "webcam"}, "camera: should be a table"),
        ({"lights": 8}, "lights: should be a list"),
    ],
)
def test_parse_wrong_type_is_described_in_toml_terms(content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Rig.parse(dict(Rig.reference()) | content, "rig.toml")
