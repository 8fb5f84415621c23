import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from ridgelight import InputError, Rig, load_folder
from ridgelight_acquisition.frame_stack import DiskBackedStack
from ridgelight_core import limits
from ridgelight_reconstruction.io.image_directory import is_image_directory
from tests.support.shapes import (
    LIGHTS,
    create_sphere,
    encode_srgb,
    render_sphere_frames,
    write_image,
    write_image_directory,
)

CAMERA_TABLE = "[camera]\nfx = 900.0\nfy = 900.0\ncx = 39.5\ncy = 31.5\nwhite_level = 4095\n"
FRAMES = render_sphere_frames()
MASK = create_sphere()[1]


def normalize_frames(scan):
    return scan.frames[:] / (scan.white_level if np.isfinite(scan.white_level) else 1)


def convert_to_color(frames, channel_count=3):
    return np.stack([frames] * 3 + [np.ones_like(frames)] * (channel_count - 3), axis=-1)


def write_lp_file(path, name_pattern):
    lines = (f"{name_pattern.format(i)} {x} {y} {z}" for i, (x, y, z) in enumerate(LIGHTS, 5))
    path.write_text("\n".join(["8", *lines]))


@pytest.mark.parametrize("channel_count", [1, 3, 4])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("é 手 {}.PNG", np.uint16),
        ("{}.png", np.uint8),
        ("IMG_{}.TIF", np.uint16),
        ("a.{}.tiff", np.uint8),
        ("a{}.tif", np.float32),
    ],
)
def test_load_folder_lossless_formats_give_same_frames(tmp_path, name, dtype, channel_count):
    frames = FRAMES if channel_count == 1 else convert_to_color(FRAMES, channel_count)
    scan = load_folder(write_image_directory(tmp_path / "Größe 1", name, dtype, frames))
    np.testing.assert_allclose(normalize_frames(scan), FRAMES, atol=0.003)
    assert "linear" in scan.notes[0]


@pytest.mark.parametrize(
    ("name", "dtype", "reason"),
    [
        ("{}.JPG", np.uint8, "JPEG"),
        ("{}.png", np.uint8, "shading"),
        ("{}.tif", np.uint16, "shading"),
    ],
)
def test_load_folder_srgb_frames_are_linearized_and_reported(tmp_path, name, dtype, reason):
    frames = convert_to_color(encode_srgb(FRAMES))
    scan = load_folder(write_image_directory(tmp_path, name, dtype, frames))
    assert abs(normalize_frames(scan) - FRAMES).mean() < 0.004
    assert "sRGB" in scan.notes[0]
    assert reason in scan.notes[0]


def test_load_folder_ambient_light_is_not_inferred_as_gamma(tmp_path):
    write_image_directory(tmp_path, dtype=np.uint8, frames=0.6 * FRAMES + 0.3 * MASK)
    assert "linear" in load_folder(tmp_path).notes[0]


def test_load_folder_explicit_response_takes_precedence(tmp_path):
    scan = load_folder(write_image_directory(tmp_path), response="2,2")
    np.testing.assert_allclose(normalize_frames(scan), FRAMES**2.2, atol=1e-4)
    with pytest.raises(InputError, match="response"):
        load_folder(tmp_path, response="log")


def test_load_folder_srgb_tag_sets_response(tmp_path, capfd):
    write_image_directory(tmp_path, frames=[], lights=LIGHTS[:3])
    tags = PngImagePlugin.PngInfo()
    tags.add(b"sRGB", b"\0")
    tags.add(b"gAMA", (100_000).to_bytes(4))  # Contradicts the sRGB tag, which takes precedence.
    for index in range(3):
        Image.new("L", (8, 8), 128).save(tmp_path / f"{index}.png", pnginfo=tags)
    np.testing.assert_allclose(normalize_frames(load_folder(tmp_path)), 0.2159, atol=1e-4)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(("description", "expected"), [("sRGB b", 0.2159), ("Linear", 128 / 255)])
def test_load_folder_icc_description_sets_response(tmp_path, suffix, description, expected):
    write_image_directory(tmp_path, frames=[], lights=LIGHTS[:3])
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace("sRGB b".encode("utf-16-be"), description.encode("utf-16-be"))
    for index in range(3):
        Image.new("RGB", (8, 8), (128,) * 3).save(
            tmp_path / f"{index}{suffix}", icc_profile=profile
        )
    np.testing.assert_allclose(normalize_frames(load_folder(tmp_path)), expected, atol=1e-4)


def test_load_folder_weak_gamma_evidence_overrides_only_for_photographs(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.08, FRAMES.shape)
    write_image_directory(tmp_path, frames=(encode_srgb(FRAMES) + noise * MASK).clip(0, 1))
    response_note, suggestion = load_folder(tmp_path).notes
    assert "linear" in response_note
    assert "response to srgb" in suggestion
    (tmp_path / "rig.toml").unlink()
    write_lp_file(tmp_path / "dome.lp", "light{}.png")
    assert load_folder(tmp_path).notes == ("response curve: sRGB, inferred from the shading",)


@pytest.mark.parametrize("response", ["linear", "srgb"])
def test_load_folder_one_saturated_channel_marks_sample(tmp_path, response):
    frames = convert_to_color(FRAMES)
    frames[2, 30, 38, 2] = 1
    write_image_directory(tmp_path, dtype=np.uint8, frames=frames)
    scan = load_folder(tmp_path, response=response)
    assert np.argwhere(scan.frames >= scan.white_level).tolist() == [[2, 30, 38]]


@pytest.mark.parametrize("first_frame_gain", [1, 0.05, 0])
@pytest.mark.parametrize(
    ("dtype", "count_gain"),
    [(np.uint16, 1), (np.uint16, 16), (np.uint16, 65535 / 4095), (np.uint8, 1 / 16)],
)
def test_load_folder_12_bit_counts_at_any_scale_give_same_frames(
    tmp_path, dtype, count_gain, first_frame_gain
):
    expected = FRAMES.copy()
    expected[0] *= first_frame_gain
    frames = np.rint(expected * 4095) * count_gain / np.iinfo(dtype).max
    write_image_directory(tmp_path, "{}.png", dtype, frames, LIGHTS, CAMERA_TABLE)
    np.testing.assert_allclose(normalize_frames(load_folder(tmp_path)), expected, atol=0.006)


def test_load_folder_finds_mask_and_ambient_among_unrelated_files(tmp_path):
    write_image_directory(tmp_path)
    write_image(tmp_path / "gray.mask.png", MASK / 255, np.uint8)
    write_image(tmp_path / "Ambient.PNG", np.full(MASK.shape, 100 / 65535))
    for name in ("preview.png", "light5 - Copy.png"):
        write_image(tmp_path / name, np.zeros((3, 3)))
    for name in ("._light5.png", "Thumbs.db", ".DS_Store", "notes.txt"):
        (tmp_path / name).write_bytes(b"\0data")
    write_image_directory(tmp_path / "subdirectory.png")
    scan = load_folder(tmp_path)
    np.testing.assert_allclose(normalize_frames(scan), FRAMES, atol=1e-4)
    assert (scan.mask == MASK).all()
    assert (scan.ambient == 100).all()
    assert "preview.png" in scan.notes[-1]


@pytest.mark.parametrize("name", ["preview.png", "preview2.png", "light6 (1).png"])
def test_load_folder_unrelated_image_does_not_replace_missing_frame(tmp_path, name):
    (write_image_directory(tmp_path) / "light7.png").rename(tmp_path / name)
    with pytest.raises(InputError, match="7 frames for 8 lights"):
        load_folder(tmp_path)


def test_load_folder_alpha_channel_becomes_mask(tmp_path):
    frames = convert_to_color(FRAMES, 4)
    frames[..., 3] = MASK
    assert (load_folder(write_image_directory(tmp_path, frames=frames)).mask == MASK).all()


def test_load_folder_unselected_frames_are_not_read(tmp_path):
    (write_image_directory(tmp_path) / "light6.png").write_bytes(b"")
    scan = load_folder(tmp_path, [7, 0, 2])
    np.testing.assert_allclose(normalize_frames(scan), FRAMES[[7, 0, 2]], atol=1e-4)
    np.testing.assert_allclose(scan.rig.compute_light_directions(), LIGHTS[[7, 0, 2]])


@pytest.mark.parametrize(
    ("path_pattern", "separator", "decimal_mark", "encoding"),
    [
        ("my light {}.png", " ", ".", "utf-8"),
        ("C:\\Users\\Zoë\\RTI run 2\\MY LIGHT {}.PNG", "\t", ",", "cp1252"),
        ('"/Volumes/card/my light {}.jpg"', "  ", ",", "utf-8-sig"),
        ("my light {}.png", ";", ",", "utf-8"),
        ("my light {}.png", ",", ".", "utf-8"),
    ],
)
def test_load_folder_lp_dialects_give_same_scan(
    tmp_path, path_pattern, separator, decimal_mark, encoding
):
    (write_image_directory(tmp_path, "my light {}.png") / "rig.toml").unlink()
    lines = []
    for index in reversed(range(8)):
        numbers = (f"{value:.6f}".replace(".", decimal_mark) for value in LIGHTS[index])
        lines.append(separator.join([path_pattern.format(index + 5), *numbers]))
    (tmp_path / "Dome.LP").write_bytes("\r\n".join(["8", *lines, "", ""]).encode(encoding))
    assert is_image_directory(tmp_path)
    scan = load_folder(tmp_path)
    np.testing.assert_allclose(normalize_frames(scan), FRAMES[::-1], atol=1e-4)
    np.testing.assert_allclose(scan.rig.compute_light_directions(), LIGHTS[::-1], atol=1e-5)


def test_load_folder_rtibuilder_layout_is_resolved(tmp_path):
    (write_image_directory(tmp_path / "jpeg-exports") / "rig.toml").unlink()
    assembly_directory = tmp_path / "assembly-files"
    assembly_directory.mkdir()
    write_lp_file(assembly_directory / "coin.lp", r"C:\RTI\coin\jpeg-exports\light{}.png")
    for source in tmp_path, assembly_directory:
        assert is_image_directory(source)
        np.testing.assert_allclose(normalize_frames(load_folder(source)), FRAMES, atol=1e-4)


def test_load_folder_diligent_channels_are_divided_by_intensity(tmp_path):
    rgb_intensities = np.random.default_rng(0).uniform(0.4, 1, (8, 3))
    albedo = np.array([1.0, 0.6, 0.3])
    frames = convert_to_color(FRAMES) * albedo * rgb_intensities[:, None, None]
    (write_image_directory(tmp_path, frames=frames) / "rig.toml").unlink()
    np.savetxt(tmp_path / "light_directions.txt", LIGHTS)
    np.savetxt(tmp_path / "light_intensities.txt", rgb_intensities)
    (tmp_path / "filenames.txt").write_text("\n".join(f"light{i + 5}.png" for i in range(8)))
    scan = load_folder(tmp_path)
    intensities = np.array([light.intensity for light in scan.rig.lights])[:, None, None]
    expected = albedo @ [0.299, 0.587, 0.114] * FRAMES
    np.testing.assert_allclose(normalize_frames(scan) / intensities, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("3\nlight5.png 1 0 1\nlight6.png 0 1 1", "declares 3 lights, but 2"),
        ("light5.png 1 0 1\nlight6.png 0 1 1\nlight4.png 0 0 1", "'light4.png' is missing"),
        ("light5.png 1 0 1\nlight6.png 0 1 1\nlight5.png 0 0 1", "light5.png is listed for 2"),
        ("light5.png 1 0 1\nlight6.png nan 1 1\nlight7.png 0 0 1", "line 2: contains NaN"),
        ("light5.png 1 0 1\nlight6.png -1 0 1\nlight7.png 0 0 1", "coplanar"),
        ("light5.png 1 0", "line 1: expected a file name and 3 numbers"),
        ("", "0 lights"),
    ],
)
def test_load_folder_invalid_lp_file_raises(tmp_path, text, expected_message):
    (write_image_directory(tmp_path) / "rig.toml").unlink()
    (tmp_path / "a.lp").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        load_folder(tmp_path)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg", ".bmp"])
@pytest.mark.parametrize("size_fraction", [0, 0.02, 0.7, 0.97])
def test_load_folder_truncated_frame_raises_without_output(tmp_path, capfd, suffix, size_fraction):
    path = write_image_directory(tmp_path, "{}" + suffix, np.uint8) / f"9{suffix}"
    path.write_bytes(path.read_bytes()[: int(size_fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=f"9{suffix}: truncated"):
        load_folder(tmp_path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["light5.png", "light9.png"])
@pytest.mark.parametrize(
    ("shape", "expected_message"),
    [((10, 12), "size is 12 x 10"), ((64, 80, 3), "pixel format is uint16 color")],
)
def test_load_folder_inconsistent_frame_is_named(tmp_path, name, shape, expected_message):
    write_image(write_image_directory(tmp_path) / name, np.zeros(shape))
    with pytest.raises(InputError, match=f"{name}: {expected_message}"):
        load_folder(tmp_path)


def test_load_folder_nan_pixel_raises(tmp_path):
    frames = FRAMES.copy()
    frames[1, 3, 3] = np.nan
    with pytest.raises(InputError, match=r"6\.tif: contains NaN"):
        load_folder(write_image_directory(tmp_path, "{}.tif", np.float32, frames))


def test_load_folder_above_memory_limit_is_disk_backed(tmp_path, monkeypatch):
    expected = load_folder(write_image_directory(tmp_path))
    monkeypatch.setattr(limits, "MAX_IN_MEMORY_STACK_BYTES", 1000)
    scan = load_folder(tmp_path)
    assert isinstance(scan.frames, DiskBackedStack)
    assert scan.digest == expected.digest
    np.testing.assert_array_equal(scan.frames[:], expected.frames)


@pytest.fixture
def frame_directory(tmp_path):
    """Frames without a light file."""
    (write_image_directory(tmp_path) / "rig.toml").unlink()
    return tmp_path


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("lights.csv", LIGHTS, {"delimiter": ","}),
        ("Light_Dirs.tsv", LIGHTS.T, {"delimiter": "\t"}),
        ("light_directions.txt", LIGHTS[:, ::-1], {"header": "lz ly lx", "comments": ""}),
        ("lights.npy", LIGHTS, None),
        ("lights.npy", LIGHTS.T, None),
    ],
)
def test_load_folder_any_table_gives_same_lights(frame_directory, name, values, options):
    if options is None:
        np.save(frame_directory / name, values)
    else:
        np.savetxt(frame_directory / name, values, **options)
    (frame_directory / "light_intensities.txt").write_text("r;g;b\n" + "0,5;0,5;0,5\n" * 8)
    rig = load_folder(frame_directory).rig
    np.testing.assert_allclose(rig.compute_light_directions(), LIGHTS, atol=1e-12)
    assert rig.lights[0].intensity == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("azimuth,elevation,radius\n" + "10,45,300\n" * 8, "not azimuth, elevation, radius"),
        ("10 45\n" * 8, "not 2 columns"),
        ("1 0 1\n1 oops 1\n" + "0 1 1\n" * 6, "line 2: expected 3 numbers"),
        (None, "no light file.*calibrate"),
    ],
)
def test_load_folder_invalid_table_names_cause(frame_directory, text, expected_message):
    if text:
        (frame_directory / "lights.csv").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        load_folder(frame_directory)


def test_load_folder_lp_with_other_names_pairs_in_natural_order(frame_directory):
    lines = sorted(f"shot{index}.jpg {x} {y} {z}" for index, (x, y, z) in enumerate(LIGHTS, 7))
    (frame_directory / "dome.lp").write_text("\n".join(lines))
    scan = load_folder(frame_directory)
    indices = (scan.rig.compute_light_directions() @ LIGHTS.T).argmax(1)
    np.testing.assert_allclose(normalize_frames(scan), FRAMES[indices], atol=1e-4)
    assert "natural order" in scan.notes[-1]


@pytest.mark.parametrize("name", ["stack.tif", "{}.tga", "{}.jp2", "{}.pnm"])
def test_load_folder_other_containers_give_same_frames(tmp_path, name):
    write_image_directory(tmp_path, frames=[])
    images = [Image.fromarray(np.rint(frame * 255).astype(np.uint8)) for frame in FRAMES]
    if name == "stack.tif":
        images[0].save(tmp_path / name, save_all=True, append_images=images[1:])
    else:
        for index, image in enumerate(images):
            image.save(tmp_path / name.format(index))
    scan = load_folder(tmp_path, [7, 0, 2])
    np.testing.assert_allclose(normalize_frames(scan), FRAMES[[7, 0, 2]], atol=0.003)


@pytest.mark.parametrize(
    ("pattern", "expected_message"),
    [("raw{}.png", r"light5.png to light12.png \(8\) and raw0"), ("{}.CR2", r"9 \.cr2 files")],
)
def test_load_folder_wrong_frame_count_names_series(tmp_path, pattern, expected_message):
    write_image_directory(tmp_path, frames=FRAMES if "png" in pattern else [])
    for index in range(8 if "png" in pattern else 9):
        (tmp_path / pattern.format(index)).touch()
    with pytest.raises(InputError, match=expected_message):
        load_folder(tmp_path)


@pytest.mark.parametrize("declaration", ["header", "rig", "clipping"])
def test_load_folder_white_level_below_data_type_is_found(tmp_path, declaration):
    white_level = 4095 if declaration == "clipping" else 3000
    expected = (1.5 * FRAMES).clip(0, 1)
    table = '[camera]\nresponse = "LINEAR"\nwhite_level = 3000\n' * (declaration == "rig")
    write_image_directory(tmp_path, frames=[], extra=table)
    header = f"P5 80 64 {white_level if declaration == 'header' else 65535}\n".encode()
    for index, frame in enumerate(np.rint(expected * white_level).astype(">u2")):
        (tmp_path / f"{index}.pgm").write_bytes(header + frame.tobytes())
    scan = load_folder(tmp_path)
    np.testing.assert_allclose(normalize_frames(scan), expected, atol=1e-3)
    (tmp_path / "copy.toml").write_text(scan.rig.to_toml())
    assert Rig.load(tmp_path / "copy.toml") == scan.rig


@pytest.mark.parametrize("name", ["dark.png", "Lights_Off.png", "cat_dark_frame.png", "dark0.png"])
@pytest.mark.parametrize("level", [0.01, 0.9])
def test_load_folder_unlit_frame_is_used_only_if_dark(tmp_path, name, level):
    write_image(write_image_directory(tmp_path) / name, np.full(MASK.shape, level))
    scan = load_folder(tmp_path)
    assert (scan.ambient is not None) == (level < 0.5)
    assert name in scan.notes[-1]
