"""The contract of `Camera` and `LightRing`, as tests for any implementation."""

from typing import TYPE_CHECKING

import pytest

import ridgelight

if TYPE_CHECKING:
    from ridgelight_acquisition.scanner import Scanner

# Longer than one hardware-triggered sequence.
_LONG_SEQUENCE_LENGTH = 34


class DeviceContract:
    """Tests that a camera and a ring behave as `Scanner` requires.

    Subclass it as ``Test...``, with a fixture ``scanner`` that yields a `Scanner` on the devices.
    The camera must see a static, matte subject that each light illuminates differently.
    """

    def test_capture_frames_match_camera_model(self, scanner: Scanner) -> None:
        """Frames are grayscale unsigned counts, with the rig's size and range."""
        (frame,) = scanner.capture_frames([0])
        assert frame.pixels.ndim == 2
        assert frame.pixels.dtype.kind == "u"
        if camera := scanner.rig.camera:
            height, width = frame.pixels.shape
            assert (height, width) == (camera.height or height, camera.width or width)
            assert frame.pixels.max() <= (camera.white_level or float("inf"))

    def test_capture_frames_show_requested_lights(self, scanner: Scanner) -> None:
        """No frame lags behind its light, as those of a free-running camera do."""
        light_indices = [ridgelight.DARK, *range(len(scanner.rig.lights))]
        first_images, second_images = (
            [frame.pixels.astype(float) for frame in scanner.capture_frames(indices)]
            for indices in (light_indices, light_indices[::-1])
        )
        nearest_light_indices = []
        for image in second_images[::-1]:
            distances = [abs(image - other).mean() for other in first_images]
            nearest_light_indices.append(light_indices[distances.index(min(distances))])
        assert nearest_light_indices == light_indices
        assert first_images[0].mean() < min(image.mean() for image in first_images[1:])

    def test_capture_frames_own_their_memory(self, scanner: Scanner) -> None:
        """A later exposure does not overwrite a delivered frame."""
        (frame,) = scanner.capture_frames([0])
        expected_pixels = frame.pixels.copy()
        scanner.capture_frames([ridgelight.DARK] * (len(scanner.rig.lights) + 1))
        assert (frame.pixels == expected_pixels).all()

    def test_capture_frames_have_consecutive_numbers(self, scanner: Scanner) -> None:
        """The frame counter increases by one per exposure, without a retry."""
        failure_count = scanner.spoiled
        frames = scanner.capture_frames([0, ridgelight.DARK] * (_LONG_SEQUENCE_LENGTH // 2))
        offsets = [frame.number - frames[0].number for frame in frames]
        assert offsets == list(range(_LONG_SEQUENCE_LENGTH))
        assert scanner.spoiled == failure_count, scanner.last_error

    def test_open_and_close_are_idempotent(self, scanner: Scanner) -> None:
        """A device works after it is opened and closed repeatedly."""
        scanner.close()
        for device in (scanner.ring, scanner.camera):
            for method in (device.close, device.open, device.open, device.close, device.close):
                method()
        assert len(scanner.scan().frames) == len(scanner.rig.lights)

    def test_closed_devices_raise_device_error(self, scanner: Scanner) -> None:
        """Any other exception would bypass the scanner's reconnection."""
        scanner.close()
        with pytest.raises(ridgelight.DeviceError):
            scanner.camera.start_acquisition(1)
        with pytest.raises(ridgelight.DeviceError):
            scanner.ring.start_sequence([0])

    def test_scan_succeeds_after_interrupted_scan(self, scanner: Scanner) -> None:
        """An interrupted sequence leaves no state behind."""
        failure_count = scanner.spoiled
        with pytest.raises(ZeroDivisionError):
            scanner.scan(_raise_zero_division)
        assert len(scanner.scan().frames) == len(scanner.rig.lights)
        assert scanner.spoiled == failure_count, scanner.last_error


def _raise_zero_division(*_: object) -> None:
    raise ZeroDivisionError
