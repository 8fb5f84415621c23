"""Train the normal network on rendered scenes and write the package's weights."""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from ridgelight_reconstruction.normal_network import architecture
from training.rendering import render_example
from training.shapes import generate_shape

SHAPE_COUNT = 1200
BATCH_SIZE = 16
STEP_COUNT = 5250
LEARNING_RATE = 0.006
# Knots of the piecewise linear schedule: steps, and factors on the learning rate.
LEARNING_RATE_SCHEDULE = (0, 50, 3248, 4000, STEP_COUNT), (0, 1, 1, 0.8433, 0.01)
WEIGHTS_PATH = Path(architecture.__file__).with_name("weights.npz")

Weights = dict[str, torch.Tensor]


def initialize_weights() -> Weights:
    """Return a random (outputs, rows * columns * inputs) kernel and a zero bias per layer."""
    weights = {}
    for name, (kernel_size, input_channels, output_channels) in architecture.LAYERS.items():
        gain = 0.05 if name == "answer" else 1.2
        weights[name] = (
            torch.randn(output_channels, kernel_size**2 * input_channels)
            * gain
            / (kernel_size * input_channels**0.5)
        )
        weights[f"{name}_bias"] = torch.zeros(output_channels)
    return {name: tensor.requires_grad_() for name, tensor in weights.items()}


def compute_losses(weights: Weights, features: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """Return the mean normal error in radians, and the L1 loss of the predicted log error."""

    def apply_layer(name: str, x: torch.Tensor) -> torch.Tensor:
        kernel_size, input_channels, output_channels = architecture.LAYERS[name]
        kernel = (
            weights[name]
            .bfloat16()
            .view(output_channels, kernel_size, kernel_size, input_channels)
            .permute(0, 3, 1, 2)
        )
        x = functional.conv2d(
            x, kernel, weights[f"{name}_bias"].bfloat16(), padding=kernel_size // 2
        )
        return x if name == "answer" else x.relu_()

    output = architecture.run_forward_pass(
        features.bfloat16().permute(0, 3, 1, 2),
        apply_layer,
        lambda x: functional.avg_pool2d(x, 2),
        lambda x: functional.interpolate(x, scale_factor=2),
    )
    output = output.permute(0, 2, 3, 1).float()
    normals = functional.normalize(features[..., :3] + output[..., :3], dim=-1, eps=1e-3)
    error = ((normals - truth).square().sum(-1) + 1e-5).sqrt()
    uncertainty_loss = (output[..., 3] - (error.detach() * 10).log()).abs()
    mask = truth[..., 2] > 0
    return torch.stack([(error * mask).sum(), (uncertainty_loss * mask).sum()]) / mask.sum()


def train_network(step_count: int, seed: int, output_path: Path, checkpoint: Path | None) -> None:
    """Train with Muon (hidden kernels) and Adam, and save float16 weights to `output_path`."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    shapes = [generate_shape(np.random.default_rng([seed, 0, i])) for i in range(SHAPE_COUNT)]
    weights = initialize_weights()
    hidden = [name for name in architecture.LAYERS if name != "answer"]
    optimizers = [
        torch.optim.Muon([weights[name] for name in hidden], weight_decay=0.03, momentum=0.9),
        torch.optim.Adam([tensor for name, tensor in weights.items() if name not in hidden]),
    ]
    completed_steps, errors = 0, []
    if checkpoint and checkpoint.exists():
        completed_steps, saved, states = torch.load(checkpoint)
        for name, tensor in weights.items():
            tensor.data.copy_(saved[name])
        for optimizer, state in zip(optimizers, states, strict=True):
            optimizer.load_state_dict(state)
    for step in range(completed_steps + 1, step_count + 1):
        rng = np.random.default_rng([seed, 1, step])
        batch = [render_example(shapes[i], rng) for i in rng.integers(SHAPE_COUNT, size=BATCH_SIZE)]
        tensors = (torch.from_numpy(np.stack(items)) for items in zip(*batch, strict=True))
        error, uncertainty_loss = compute_losses(weights, *tensors)
        (error + 0.02 * uncertainty_loss).backward()
        learning_rate = LEARNING_RATE * float(
            np.interp(step * STEP_COUNT / step_count, *LEARNING_RATE_SCHEDULE)
        )
        for optimizer, rate_factor in zip(optimizers, (1, 0.2), strict=True):
            optimizer.param_groups[0]["lr"] = learning_rate * rate_factor
            optimizer.step()
            optimizer.zero_grad()
        errors.append(error.item())
        if step % 250 == 0 or step == step_count:
            print(f"step {step}: {np.degrees(np.mean(errors[-250:])):.2f} degrees", flush=True)
            arrays = {name: tensor.detach().half().numpy() for name, tensor in weights.items()}
            np.savez_compressed(output_path, **arrays)
            if checkpoint:
                torch.save(
                    (step, weights, [optimizer.state_dict() for optimizer in optimizers]),
                    checkpoint,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("--steps", type=int, default=STEP_COUNT)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=WEIGHTS_PATH)
    parser.add_argument("--checkpoint", type=Path, help="checkpoint file to write and resume from")
    arguments = parser.parse_args()
    train_network(arguments.steps, arguments.seed, arguments.out, arguments.checkpoint)
