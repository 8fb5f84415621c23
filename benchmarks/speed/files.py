"""Normal integration, file input and output, and calibration."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import trimesh
from scipy import sparse
from scipy.sparse.linalg import cg

import ridgelight
from benchmarks.measurement import Row, measure_command, measure_peak_mb, measure_time
from benchmarks.surfaces import write_sinusoid_frames
from ridgelight.simulation.calibration_rig import create_calibration_simulation
from ridgelight_acquisition.rig import Rig
from ridgelight_reconstruction.integration.depth import integrate
from ridgelight_reconstruction.integration.frankot_chellappa import integrate_frankot_chellappa
from ridgelight_reconstruction.io.mesh_writer import encode_glb, encode_ply, triangulate_surface
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import stage

SMALL_SHAPE, LARGE_SHAPE = (1024, 1280), (3240, 4050)


def measure_rows() -> Iterator[Row]:
    yield from measure_integration()
    with tempfile.TemporaryDirectory() as directory:
        yield from measure_file_io(Path(directory))
        yield measure_calibration(Path(directory))


def integrate_with_numpy_fft(normals: np.ndarray) -> np.ndarray:
    """Apply the Frankot-Chellappa method as published, with a complex FFT."""
    nz = np.maximum(normals[..., 2], 0.1)
    x_spectrum, y_spectrum = np.fft.fft2(normals[..., 0] / nz), np.fft.fft2(-normals[..., 1] / nz)
    v, u = (2 * np.pi * np.fft.fftfreq(size).astype(np.float32) for size in nz.shape)
    squared_frequency = u**2 + v[:, None] ** 2
    squared_frequency[0, 0] = 1
    return np.fft.ifft2(-1j * (u * x_spectrum + v[:, None] * y_spectrum) / squared_frequency).real


def integrate_with_scipy_cg(normals: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Solve the Poisson equation inside `mask` by conjugate gradients."""
    indices = np.cumsum(mask).reshape(mask.shape) - 1
    slopes = normals[..., :2] / np.maximum(normals[..., 2:], 0.1) * np.float32([1, -1])
    blocks, differences = [], []
    for axis, (start, end) in enumerate([(np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])]):
        edge_mask = mask[start] & mask[end]
        columns = np.stack([indices[start][edge_mask], indices[end][edge_mask]], axis=1).ravel()
        entries = np.tile([-1.0, 1.0], edge_mask.sum()), columns, np.arange(0, len(columns) + 1, 2)
        blocks.append(sparse.csr_array(entries, (edge_mask.sum(), mask.sum())))
        differences.append((slopes[start][edge_mask, axis] + slopes[end][edge_mask, axis]) / 2)
    gradient = sparse.vstack(blocks)
    laplacian = (gradient.T @ gradient).tocsr()
    return cg(laplacian, gradient.T @ np.concatenate(differences), rtol=1e-3)[0]


def load_with_opencv(directory: Path) -> np.ndarray:
    gamma_table = (np.arange(256, dtype=np.float32) / 255) ** 2.2
    weights = np.array([0.114, 0.587, 0.299], np.float32)
    paths = directory.glob("*.jpg")
    return np.stack([gamma_table[cv2.imread(str(path))] @ weights for path in paths])


def measure_integration() -> Iterator[Row]:
    large, small = (
        stage(Rig.reference().binned(binning), Presentation()).truth() for binning in (1, 4)
    )
    yield Row(
        "Frankot-Chellappa, 1280 x 1024",
        measure_time(lambda: integrate_frankot_chellappa(large.normals), 15),
        "NumPy's complex FFT",
        measure_time(lambda: integrate_with_numpy_fft(large.normals)),
        target_speedup=5,
        peak_mb=measure_peak_mb(lambda: integrate_frankot_chellappa(large.normals)),
    )
    baseline_s = measure_time(lambda: integrate_with_scipy_cg(small.normals, small.mask), 3)
    yield Row(
        "Masked integration, a hand at 320 x 256",
        measure_time(lambda: integrate(small.normals, small.mask, method="masked")),
        "SciPy's sparse CG",
        baseline_s,
        target_speedup=2,
    )
    small_s, large_s = (
        measure_time(partial(integrate, truth.normals, truth.mask), 3) for truth in (small, large)
    )
    workload = "Integration with discontinuities, 1280 x 1024"
    yield Row(workload, large_s, "16 x that of 320 x 256", 16 * small_s)


def measure_file_io(directory: Path) -> Iterator[Row]:
    small_directory, costs = directory / "small", []
    for path, shape, repeat_count in (
        (small_directory, SMALL_SHAPE, 3),
        (directory / "large", LARGE_SHAPE, 1),
    ):
        path.mkdir()
        write_sinusoid_frames(path, shape, 8, ".jpg")
        arguments = "reconstruct", path, "--out", path / "out"
        costs.append(measure_command(*arguments, repeat_count=repeat_count))
    small_cost, large_cost = costs
    yield Row(
        "`reconstruct`, 8 JPEGs of 13 megapixels",
        large_cost.duration_s,
        "10 x that of 1280 x 1024",
        10 * small_cost.duration_s,
        peak_mb=large_cost.peak_mb,
    )
    yield Row(
        "Reading 8 color JPEGs as linear gray",
        measure_time(lambda: ridgelight.load_folder(small_directory), 3),
        "OpenCV and NumPy",
        measure_time(lambda: load_with_opencv(small_directory), 3),
        target_speedup=2,
    )
    surface = ridgelight.reconstruct_source(small_directory, "least-squares").surface
    mesh = triangulate_surface(surface)

    def export_with_trimesh() -> object:
        baseline_mesh = trimesh.Trimesh(
            mesh.vertices, mesh.faces, vertex_normals=mesh.normals, process=False
        )
        return baseline_mesh.export(file_type="ply"), baseline_mesh.export(file_type="glb")

    yield Row(
        "PLY and GLB of 1.2 million vertices",
        measure_time(lambda: (encode_ply(mesh), encode_glb(mesh)), 3),
        "trimesh",
        measure_time(export_with_trimesh, 1),
        target_speedup=2,
    )


def measure_calibration(directory: Path) -> Row:
    small_directory, large_directory = directory / "9-poses", directory / "90-poses"
    scanner, set_board_pose, _ = create_calibration_simulation(Rig.reference().binned(2), 20)
    ridgelight.calibrate_live(scanner, set_board_pose, capture_directory=small_directory)
    large_directory.mkdir()
    for index, session_path in enumerate(10 * sorted(small_directory.iterdir())):
        (large_directory / str(index)).symlink_to(session_path)
    small_cost, large_cost = (
        measure_command("calibrate", path, "--out", f"{path}.toml")
        for path in (small_directory, large_directory)
    )
    return Row(
        "`calibrate`, 90 poses of 640 x 512",
        large_cost.duration_s,
        "10 x that of 9",
        10 * small_cost.duration_s,
        peak_mb=large_cost.peak_mb,
    )
