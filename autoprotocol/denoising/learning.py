"""Training the denoiser's two paths, each for the mean squared error of its factor."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from threadpoolctl import threadpool_limits

from autoprotocol.denoising import rician
from autoprotocol.denoising.anatomy import LESIONS
from autoprotocol.denoising.components import components, gram_of
from autoprotocol.denoising.network import DEPTH, GUIDES, PATHS, Denoiser, apply
from autoprotocol.denoising.noise import measured
from autoprotocol.denoising.path import Planes
from autoprotocol.denoising.scenes import Scene, Scenes
from autoprotocol.errors import TrainingError
from autoprotocol.runtime.devices import in_parallel
from autoprotocol.training import Progress, Trainer, generator, muon

_OFFSETS = 128
_SLICES, _SPECTRA = 2, 8  # in a batch
_NEGLIGIBLE = 3e-3  # an error, over the noise's variance
_LESION_WEIGHT = 20.0

_Denoise: TypeAlias = Callable[[Planes], Array]


class Lesson(NamedTuple):
    scenes: int
    steps: int
    rate: float


class Examples(NamedTuple):
    """Each field has the scenes on its first axis."""

    noisy: Planes
    clean: Any
    lesions: Any
    spectra: Any
    """(component, offset, 1), free of noise, and 0 beyond the last offset."""


def learn(
    denoiser: Denoiser, scenes: Scenes, lesson: Lesson, key: Array, progress: Progress
) -> Denoiser:
    """The denoiser, trained further."""

    def example(rng: np.random.Generator) -> Examples:
        return _example(scenes(rng), rng)

    parts = []
    with threadpool_limits(1):
        for part in in_parallel(example, generator(key).spawn(lesson.scenes)):
            parts.append(part)
            progress("Simulating slices", len(parts) / lesson.scenes)
    examples = jax.device_put(jax.tree.map(lambda *xs: np.stack(xs), *parts))

    def train(job: tuple[str, Any, int]) -> tuple[str, Any]:
        name, loss, steps = job
        weights, curve = Trainer(
            lambda weights, key, data: loss(
                functools.partial(apply, PATHS[name], weights), key, data
            ),
            direction=muon(narrowest=16),
            stepwise=True,
        ).run(
            denoiser[name],
            key,
            steps=steps,
            rates=lesson.rate,
            data=examples,
            on_entry=functools.partial(progress, f"Training the {name} path"),
        )
        if not np.isfinite(curve.metrics).all():
            raise TrainingError("the denoiser's training diverged. Try another seed.")
        return name, weights

    jobs = (
        ("spatial", _image_loss, lesson.steps),
        ("spectral", _spectrum_loss, 3 * lesson.steps),
    )
    return dict(in_parallel(train, jobs))


def _example(scene: Scene, rng: np.random.Generator) -> Examples:
    inside = scene.inside[..., None]
    stack = measured((scene.noisy * inside)[None], scene.inside[None])
    found, clean = components(stack), rician.mean_of(scene.clean) * inside
    basis = found.basis(found.spectra)
    weaker = np.sort(rng.permutation(np.arange(GUIDES, basis.shape[1]))[: DEPTH - GUIDES])
    basis = np.column_stack([basis[:, :GUIDES], basis[:, weaker]])
    basis = np.pad(basis, [(0, 0), (0, DEPTH - basis.shape[1])])
    noisy, target = (np.moveaxis(x @ basis, -1, 0) for x in (stack.images[0], clean))
    energies, directions = np.linalg.eigh(gram_of(clean[scene.inside]))
    spectra = (directions * np.sqrt(np.abs(energies)))[:_OFFSETS, ::-1][:, :DEPTH].T
    spectra = np.pad(spectra, [(0, DEPTH - len(spectra)), (0, _OFFSETS - spectra.shape[1])])
    planes = Planes(noisy, stack.precision, np.full((1, 1, 1), stack.correlation))
    examples = Examples(planes, target, scene.lesions[None], spectra[..., None])
    return jax.tree.map(lambda x: x.astype(np.float32), examples)


def _image_loss(path: _Denoise, key: Array, examples: Examples) -> tuple[Array, Array]:
    """A lesion's mean error counts again, or the least error would be had by fading it."""
    pick_key, sign_key, turn_key = jax.random.split(key, 3)
    picked = jax.random.randint(pick_key, (_SLICES,), 0, len(examples.clean))
    noisy, clean, lesions, _ = jax.tree.map(lambda x: x[picked], examples)
    turns = jax.random.bernoulli(turn_key, shape=(3,))

    def turned(x: Array) -> Array:
        x = jnp.where(turns[0], x.swapaxes(2, 3), x)
        x = jnp.where(turns[1], jnp.flip(x, 2), x)
        return jnp.where(turns[2], jnp.flip(x, 3), x)

    (noisy, clean, lesions) = jax.tree.map(turned, (noisy, clean, lesions))
    signs = jax.random.rademacher(sign_key, (_SLICES, DEPTH, 1, 1), float)
    inside = noisy.precision > 0
    error = (path(noisy._replace(values=signs * noisy.values)) - signs * clean) * inside
    regions = jax.nn.one_hot(lesions[:, 0].astype(int) - 1, LESIONS)
    sums = jnp.einsum("bchw,bhwl->bcl", error, regions)
    faded = (sums**2 / jnp.maximum(regions.sum(axis=(1, 2)), 1)[:, None]).sum(axis=-1)
    squares = (error**2).sum(axis=(2, 3)) + _LESION_WEIGHT * faded
    return _mean_log(squares / inside.sum(axis=(2, 3)), noisy.values.any(axis=(2, 3)))


def _spectrum_loss(path: _Denoise, key: Array, examples: Examples) -> tuple[Array, Array]:
    """At any strength, since series have any number of voxels."""
    pick_key, scale_key, sign_key, noise_key = jax.random.split(key, 4)
    clean = examples.spectra[jax.random.randint(pick_key, (_SPECTRA,), 0, len(examples.spectra))]
    inside = clean.any(axis=1, keepdims=True)
    clean *= jnp.exp(jax.random.uniform(scale_key, (_SPECTRA, 1, 1, 1), float, -math.log(64), 2))
    clean *= jax.random.rademacher(sign_key, (_SPECTRA, DEPTH, 1, 1), float)
    is_found = (clean**2).sum(axis=(2, 3)) > 10
    noisy = (clean + jax.random.normal(noise_key, clean.shape)) * inside * is_found[..., None, None]
    error = path(Planes(noisy, inside.astype(float), jnp.zeros((_SPECTRA, 1, 1, 1)))) - clean
    return _mean_log((error**2 * inside).sum(axis=(2, 3)) / inside.sum(axis=(2, 3)), is_found)


def _mean_log(mse: Array, counts: Array) -> tuple[Array, Array]:
    """The logarithm makes a weak component, where the CEST contrast is, count like a strong one."""
    loss = (jnp.log(mse + _NEGLIGIBLE) * counts).sum() / jnp.maximum(counts.sum(), 1)
    return loss, loss
