"""Training the denoiser's two paths, each for the mean squared error of its factor."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, PRNGKeyArray, PyTree
from threadpoolctl import threadpool_limits

from autoprotocol.denoising.anatomy import LESIONS
from autoprotocol.denoising.components import components, gram_of
from autoprotocol.denoising.network import DEPTH, GUIDES, PATHS, Denoiser, apply
from autoprotocol.denoising.noise import with_noise_estimate
from autoprotocol.denoising.path import Planes
from autoprotocol.denoising.scenes import Scene, Scenes
from autoprotocol.errors import TrainingError
from autoprotocol.forward.noise import RicianNoise
from autoprotocol.runtime.devices import in_parallel
from autoprotocol.training import Progress, Trainer, generator, muon

_MAX_OFFSETS = 128
_BATCH_SLICES = 2
_BATCH_SPECTRA = 8
_MSE_FLOOR = 3e-3  # in units of the noise's variance; smaller errors hardly count
_LESION_WEIGHT = 20.0

type _Denoise = Callable[[Planes], Array]


class TrainingPlan(NamedTuple):
    """How many slices to simulate, the spatial path's steps, and the peak learning rate."""

    scenes: int
    steps: int
    rate: float


class Examples(NamedTuple):
    """Training data. Once they are stacked, each field has the scenes on its first axis."""

    noisy: Planes
    clean: Float[Array | np.ndarray, "... component height width"]
    lesions: Float[Array | np.ndarray, "... 1 height width"]
    spectra: Float[Array | np.ndarray, "... component offset 1"]
    """Free of noise, and 0 beyond the last offset."""


def learn(
    denoiser: Denoiser, scenes: Scenes, plan: TrainingPlan, key: PRNGKeyArray, progress: Progress
) -> Denoiser:
    """Train a denoiser on simulated slices.

    Args:
        denoiser: The weights to start from.
        scenes: Draws one slice.
        plan: How much to train. The spectral path takes three times as many steps.
        key: Seeds the slices and the batches.
        progress: Told of the simulation and of each path's training.

    Returns:
        The new weights.

    Raises:
        TrainingError: If the training diverges.
    """

    def example(rng: np.random.Generator) -> Examples:
        return _example(scenes(rng), rng)

    parts = []
    with threadpool_limits(1):
        for part in in_parallel(example, generator(key).spawn(plan.scenes)):
            parts.append(part)
            progress("Simulating slices", len(parts) / plan.scenes)
    examples = jax.device_put(jax.tree.map(lambda *xs: np.stack(xs), *parts))

    def train(job: tuple[str, Callable[..., tuple[Array, Array]], int]) -> tuple[str, PyTree]:
        name, loss, steps = job
        weights, curve = Trainer(
            lambda weights, key, data: loss(
                functools.partial(apply, PATHS[name], weights), key, data
            ),
            direction=muon(min_width=16),
            stepwise=True,
        ).run(
            denoiser[name],
            key,
            steps=steps,
            rates=plan.rate,
            data=examples,
            on_entry=functools.partial(progress, f"Training the {name} path"),
        )
        if not np.isfinite(curve.metrics).all():
            raise TrainingError("the denoiser's training diverged. Try another seed.")
        return name, weights

    jobs = (
        ("spatial", _image_loss, plan.steps),
        ("spectral", _spectrum_loss, 3 * plan.steps),
    )
    return dict(in_parallel(train, jobs))


def _example(scene: Scene, rng: np.random.Generator) -> Examples:
    inside = scene.inside[..., None]
    stack = with_noise_estimate((scene.noisy * inside)[None], scene.inside[None])
    detected = components(stack)
    clean = RicianNoise(1.0).mean(scene.clean) * inside
    basis = detected.basis(detected.spectra)
    weaker = np.sort(rng.permutation(np.arange(GUIDES, basis.shape[1]))[: DEPTH - GUIDES])
    basis = np.column_stack([basis[:, :GUIDES], basis[:, weaker]])
    basis = np.pad(basis, [(0, 0), (0, DEPTH - basis.shape[1])])
    noisy, target = (np.moveaxis(x @ basis, -1, 0) for x in (stack.images[0], clean))
    energies, directions = np.linalg.eigh(gram_of(clean[scene.inside]))
    spectra = (directions * np.sqrt(np.abs(energies)))[:_MAX_OFFSETS, ::-1][:, :DEPTH].T
    spectra = np.pad(spectra, [(0, DEPTH - len(spectra)), (0, _MAX_OFFSETS - spectra.shape[1])])
    planes = Planes(noisy, stack.precision, np.full((1, 1, 1), stack.correlation))
    examples = Examples(planes, target, scene.lesions[None], spectra[..., None])
    return jax.tree.map(lambda x: x.astype(np.float32), examples)


def _image_loss(path: _Denoise, key: Array, examples: Examples) -> tuple[Array, Array]:
    """The spatial path's loss. A lesion's mean error counts again, or fading it would pay."""
    pick_key, sign_key, flip_key = jax.random.split(key, 3)
    picked = jax.random.randint(pick_key, (_BATCH_SLICES,), 0, len(examples.clean))
    noisy, clean, lesions, _ = jax.tree.map(lambda x: x[picked], examples)
    flips = jax.random.bernoulli(flip_key, shape=(3,))

    def augmented(x: Array) -> Array:
        x = jnp.where(flips[0], x.swapaxes(2, 3), x)
        x = jnp.where(flips[1], jnp.flip(x, 2), x)
        return jnp.where(flips[2], jnp.flip(x, 3), x)

    (noisy, clean, lesions) = jax.tree.map(augmented, (noisy, clean, lesions))
    signs = jax.random.rademacher(sign_key, (_BATCH_SLICES, DEPTH, 1, 1), float)
    inside = noisy.precision > 0
    error = (path(noisy._replace(values=signs * noisy.values)) - signs * clean) * inside
    regions = jax.nn.one_hot(lesions[:, 0].astype(int) - 1, LESIONS)
    sums = jnp.einsum("bchw,bhwl->bcl", error, regions)
    lesion_bias = (sums**2 / jnp.maximum(regions.sum(axis=(1, 2)), 1)[:, None]).sum(axis=-1)
    squares = (error**2).sum(axis=(2, 3)) + _LESION_WEIGHT * lesion_bias
    return _mean_log(squares / inside.sum(axis=(2, 3)), noisy.values.any(axis=(2, 3)))


def _spectrum_loss(path: _Denoise, key: Array, examples: Examples) -> tuple[Array, Array]:
    """The spectral path's loss, at a random SNR, since series have any number of voxels."""
    pick_key, scale_key, sign_key, noise_key = jax.random.split(key, 4)
    clean = examples.spectra[
        jax.random.randint(pick_key, (_BATCH_SPECTRA,), 0, len(examples.spectra))
    ]
    inside = clean.any(axis=1, keepdims=True)
    clean *= jnp.exp(
        jax.random.uniform(scale_key, (_BATCH_SPECTRA, 1, 1, 1), float, -math.log(64), 2)
    )
    clean *= jax.random.rademacher(sign_key, (_BATCH_SPECTRA, DEPTH, 1, 1), float)
    is_detectable = (clean**2).sum(axis=(2, 3)) > 10
    noisy = (
        (clean + jax.random.normal(noise_key, clean.shape))
        * inside
        * is_detectable[..., None, None]
    )
    error = path(Planes(noisy, inside.astype(float), jnp.zeros((_BATCH_SPECTRA, 1, 1, 1)))) - clean
    return _mean_log((error**2 * inside).sum(axis=(2, 3)) / inside.sum(axis=(2, 3)), is_detectable)


def _mean_log(mse: Array, is_counted: Array) -> tuple[Array, Array]:
    """The mean log error, so that a weak component, such as CEST, counts like a strong one."""
    loss = (jnp.log(mse + _MSE_FLOOR) * is_counted).sum() / jnp.maximum(is_counted.sum(), 1)
    return loss, loss
