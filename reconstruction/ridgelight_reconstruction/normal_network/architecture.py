"""The U-Net-style architecture, shared by training (PyTorch) and inference (NumPy)."""

from collections.abc import Callable
from typing import Any

from ridgelight_reconstruction.normal_network.features import FEATURE_COUNT

# Layer name: (kernel size, input channels, output channels). The names are keys of weights.npz.
LAYERS = {
    "pixel1": (1, FEATURE_COUNT, 192),
    "pixel2": (1, 192, 128),
    "narrow": (1, 128, 32),
    "near": (3, 32, 32),
    "half1": (3, 32, 64),
    "quarter1": (3, 64, 96),
    "quarter2": (3, 96, 96),
    "quarter3": (1, 96, 64),
    "half2": (3, 64, 64),
    "half3": (1, 64, 32),
    "context": (3, 32, 32),
    "widen": (1, 32, 128),
    "pixel3": (1, 128, 128),
    "pixel4": (1, 128, 128),
    "answer": (1, 128, 4),
}
SIZE_MULTIPLE = 4
"""The height and width of the input must be multiples of this."""
RECEPTIVE_RADIUS = 24
"""Upper bound on the radius of the receptive field, in pixels."""


def run_forward_pass(
    features: Any,
    apply_layer: Callable[[str, Any], Any],
    downsample: Callable[[Any], Any],
    upsample: Callable[[Any], Any],
) -> Any:
    """Run the network with the operations of an array library.

    Parameters
    ----------
    features : array
        Output of `encode_features`, in the library's channel layout.
    apply_layer : callable
        Applies the named convolution, followed by ReLU except in the output layer "answer".
    downsample, upsample : callable
        2 x 2 average pooling, and nearest-neighbor upsampling by 2.

    Returns
    -------
    array
        Four channels: a correction to the first three features, and the predicted log error.
    """
    pixel_features = apply_layer("pixel2", apply_layer("pixel1", features))
    full_scale = apply_layer("near", apply_layer("narrow", pixel_features))
    half_scale = apply_layer("half1", downsample(full_scale))
    quarter_scale = apply_layer(
        "quarter3", apply_layer("quarter2", apply_layer("quarter1", downsample(half_scale)))
    )
    half_scale = apply_layer("half3", apply_layer("half2", half_scale + upsample(quarter_scale)))
    pixel_features = pixel_features + apply_layer(
        "widen", apply_layer("context", full_scale + upsample(half_scale))
    )
    return apply_layer("answer", apply_layer("pixel4", apply_layer("pixel3", pixel_features)))
