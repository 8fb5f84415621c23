"""Selection of pixels from a stack of images."""

from typing import Any

from numpy.typing import NDArray

from ridgelight_core.array_types import BoolArray


def select_pixels(images: NDArray[Any], mask: BoolArray) -> NDArray[Any]:
    """Return ``images[:, mask]`` in C order, several times faster than boolean indexing."""
    return images.reshape(len(images), -1).compress(mask.ravel(), axis=1)
