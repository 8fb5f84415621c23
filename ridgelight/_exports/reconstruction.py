"""The public names of ``ridgelight_reconstruction``."""

from ridgelight_reconstruction.integration.depth import integrate as integrate
from ridgelight_reconstruction.io.image_directory import load_folder as load_folder
from ridgelight_reconstruction.io.normal_map import load_normals as load_normals
from ridgelight_reconstruction.io.surface_writer import save_surface as save_surface
from ridgelight_reconstruction.photometric_stereo.reconstruction import reconstruct as reconstruct
from ridgelight_reconstruction.registration.motion_estimation import Aligner as Aligner
from ridgelight_reconstruction.registration.motion_estimation import (
    estimate_motion as estimate_motion,
)
from ridgelight_reconstruction.surface import Surface as Surface
from ridgelight_reconstruction.surface import Window as Window
