"""The differentiable graph from a schedule's point, through fresh tissues, to a network's error."""

from collections.abc import Callable

import jax
from jax import Array
from jaxtyping import Float

from autoprotocol.design.space import clip_to_box
from autoprotocol.estimators.examples import Examples
from autoprotocol.estimators.fitting import BATCH, batch_loss
from autoprotocol.estimators.regressor import Regressor, Weights
from autoprotocol.forward.draws import Parameters, draw
from autoprotocol.forward.model import Model

STAGE = "Training schedule and network"


def fresh_batch_loss(
    model: Model,
    simulate: Callable[[Parameters], Float[Array, "tissue image"]],
    regressor: Regressor,
    key: Array,
    batch_norm: bool = False,
) -> tuple[Float[Array, ""], Float[Array, " target"]]:
    """Draw and simulate a batch of tissues, and return the regressor's `batch_loss` on it.

    Args:
        model: What to draw and what to estimate.
        simulate: From tissues to their noise-free signals under the schedule being trained.
        regressor: The network of the targets.
        key: Draws the tissues and the noise.
        batch_norm: Whether to standardize the inputs by the batch's own statistics.

    Returns:
        The training loss, and each target's mean squared error relative to its range.
    """
    tissue_key, noise_key = jax.random.split(key)
    values = draw(model, tissue_key, BATCH)
    examples = Examples(values, simulate(values))
    return batch_loss(model, model.estimate, regressor, examples, noise_key, batch_norm=batch_norm)


def project(parameters: tuple[Array, Weights]) -> tuple[Array, Weights]:
    """Clip the schedule's point to the unit box, and leave the network's weights."""
    point, weights = parameters
    return clip_to_box(point), weights
