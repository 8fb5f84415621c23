"""Parallel decoding of the image files of one scan into a frame stack."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ridgelight_acquisition.frame_stack import FrameStack, allocate_frame_stack
from ridgelight_core.errors import InputError, add_input_context
from ridgelight_core.image_header import read_image_header
from ridgelight_core.image_io import read_image
from ridgelight_core.limits import validate_stack_size
from ridgelight_core.parallel import get_thread_count
from ridgelight_core.progress import Progress, ignore_progress

# Pixels that all threads decode at once. At 24 bytes of buffers per pixel, they take about 2 GB.
_MAX_CONCURRENT_PIXELS = 90_000_000


class FrameFile(NamedTuple):
    """An image file, or one page of a multi-page TIFF."""

    path: Path
    page_index: int | None = None

    @property
    def name(self) -> str:
        """The file name, with the page if there are several."""
        return self.path.name + ("" if self.page_index is None else f" page {self.page_index}")

    def __str__(self) -> str:
        return str(self.path.parent / self.name)


class FrameReader:
    """A reader for the frames of one scan, which must share one size and pixel format.

    The constructor validates every header, so an oversized scan is rejected before any decoding.

    Parameters
    ----------
    frame_paths : sequence of Path or FrameFile
        One image per light.
    ambient_path, mask_path : Path, optional
        The ambient frame and the mask. Only the size of the mask is checked.

    Attributes
    ----------
    header : ImageHeader
        Header of the first frame.
    """

    def __init__(
        self,
        frame_paths: Sequence[Path | FrameFile],
        ambient_path: Path | None = None,
        mask_path: Path | None = None,
    ) -> None:
        self._frame_count = len(frame_paths)
        files = [
            path if isinstance(path, FrameFile) else FrameFile(path)
            for path in filter(None, [*frame_paths, ambient_path, mask_path])
        ]
        self._files = files[: len(frame_paths) + bool(ambient_path)]
        self._first_image: NDArray[Any] | None = None
        headers = {
            file: read_image_header(file.path, page_index=file.page_index or 0) for file in files
        }
        sizes = {file: f"{header.width} x {header.height}" for file, header in headers.items()}
        _validate_uniform_frames(sizes, "size")
        self.header = headers[files[0]]
        with add_input_context(files[0].path.parent):
            validate_stack_size(len(frame_paths), self.header.width, self.header.height)

    def read_first_image(self) -> NDArray[Any]:
        """Return the first frame as it is stored. It is decoded once."""
        if self._first_image is None:
            self._first_image = _read_file(self._files[0])
        return self._first_image

    def read_frames(
        self,
        convert_image: Callable[[int, NDArray[Any]], NDArray[Any]] = lambda index, image: image,
        progress: Progress = ignore_progress,
    ) -> tuple[FrameStack, NDArray[Any] | None]:
        """Decode the frames and the ambient frame.

        Parameters
        ----------
        convert_image : callable
            Maps a frame's index and stored image to its (H, W) pixels. Several threads call it.
            The ambient frame has the index after the last frame.
        progress : Progress
            Reports each file.

        Returns
        -------
        frames : (N, H, W) FrameStack
        ambient : (H, W) ndarray or None
        """
        formats: dict[FrameFile, str] = {}
        if self._first_image is not None:
            formats[self._files[0]] = _describe_pixel_format(self._first_image)
        frames: Any = None
        ambient = None
        lock = threading.Lock()

        def read_frame(index: int) -> None:
            nonlocal frames, ambient
            file = self._files[index]
            image = _read_file(file) if index else self.read_first_image()
            with lock:
                formats[file] = _describe_pixel_format(image)
                if formats[file] != next(iter(formats.values())):
                    return  # Reported below, once the majority format is known.
            with add_input_context(file):
                frame = convert_image(index, image)
            if index == self._frame_count:
                ambient = frame
                return
            with lock:
                if frames is None:
                    frames = allocate_frame_stack((self._frame_count, *frame.shape), frame.dtype)
            frames[index] = frame

        max_thread_count = _MAX_CONCURRENT_PIXELS // max(1, self.header.pixel_count)
        pool = ThreadPoolExecutor(max(1, min(get_thread_count(), max_thread_count)))
        try:
            results = pool.map(read_frame, range(len(self._files)))
            list(progress(results, "Reading frames", len(self._files)))
        finally:
            pool.shutdown(cancel_futures=True)
        _validate_uniform_frames({file: formats[file] for file in self._files}, "pixel format")
        return frames, ambient


def _read_file(file: FrameFile) -> NDArray[Any]:
    return read_image(file.path, file.page_index or 0)


def _describe_pixel_format(image: NDArray[Any]) -> str:
    return f"{image.dtype} {'color' if image.ndim == 3 else 'gray'}"


def _validate_uniform_frames(values: Mapping[FrameFile, str], property_name: str) -> None:
    """Raise an `InputError` that names the first file whose value differs from the majority."""
    [(expected, _)] = Counter(values.values()).most_common(1)
    for file, value in values.items():
        if value != expected:
            raise InputError(
                f"{file}: {property_name} is {value}, but the other frames are {expected}"
            )
