"""Schedule and network trained together, in one graph, on fresh tissues at every step."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from autoprotocol.design import cost
from autoprotocol.design.space import DesignSpace, clip_to_box
from autoprotocol.design.task import Task
from autoprotocol.estimators.examples import Examples, simulate_examples
from autoprotocol.estimators.fitting import BATCH, RATE, regression_loss, untrained
from autoprotocol.estimators.network import Network, measure, network_inputs
from autoprotocol.estimators.regressor import Regressor
from autoprotocol.forward.draws import draw
from autoprotocol.forward.signals import inexact_images, mixed_signals, signals
from autoprotocol.runtime import compiler
from autoprotocol.runtime.devices import in_parallel, run_concurrently
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Curve, Trainer

_STEPS = 5000
_WARM_PART = 0.2
_SCHEDULE_RATE = 1e-3
_HELD_OUT_TISSUES = 2**15
_NETWORK_COST = 3


class Outcome(NamedTuple):
    schedule: Schedule
    network: Network
    curve: Curve
    held_out: float


def train_jointly(
    task: Task, space: DesignSpace, point: np.ndarray, key: Array
) -> tuple[Outcome, Outcome]:
    """Two trainings from this point, on the same draws: one moves the schedule and one does not.

    The bound that found the point is blind to distant tissues that look alike, and a network is
    not. The second training shows whether moving the schedule helped.
    """
    model, stage = task.model, "Training schedule and network"
    task.progress(stage, 0)
    network_key, probe_key, warm_key, train_key, test_key = jax.random.split(key, 5)
    first = space.rounded(point)
    # Few trains are within a tenth of the noise. A smooth bias does not mislead the schedule.
    tolerance = None if model.acquisition.is_plain else 2 * model.noise
    network, inexact = run_concurrently(
        lambda: untrained(model, first, network_key),
        lambda: np.asarray(inexact_images(model, first, draw(model, probe_key, BATCH), tolerance)),
    )
    regressor, *others = network.regressors
    is_mixed = inexact.any()  # or else the numerical solver's gradient need not be compiled
    steps = _STEPS * task.effort * cost.stage_part(model.acquisition, fixed=_NETWORK_COST)
    steps /= 1 + cost.numerical_image(model.acquisition) * int(inexact.sum())

    def errors(regressor: Regressor, examples: Examples, key: Array) -> tuple[Array, Array]:
        inputs = network_inputs(model, *measure(model, examples.signals, examples.values, key))
        loss, mse = regression_loss(model, model.estimate, regressor, inputs, examples.values)
        return loss - jnp.log(mse).mean() + task.mean_log(mse), mse

    def loss(parameters: Any, key: Array, data: Any) -> tuple[Array, Array]:
        (point, weights), (regressor, inexact) = parameters, data
        tissue_key, noise_key = jax.random.split(key)
        values = draw(model, tissue_key, BATCH)
        if is_mixed:
            clean = mixed_signals(model, space.schedule(point), values, inexact)
        else:
            clean = signals(model, space.schedule(point), values, "analytical")
        return errors(regressor.replace(weights=weights), Examples(values, clean), noise_key)

    trainer = Trainer(
        loss,
        lambda parameters: (clip_to_box(parameters[0]), parameters[1]),
        checkpoint=task.checkpoint,
        quick_compile=False,
    )
    test = compiler.jit(errors)
    data = (regressor, inexact)
    # An untrained network would only lead the schedule astray.
    warm, _ = trainer.run(
        (point, regressor.weights),
        warm_key,
        steps=math.ceil(steps * _WARM_PART),
        rates=(0.0, RATE),
        data=data,
        on_entry=lambda done: task.progress(stage, done * _WARM_PART),
    )

    def finish(schedule_rate: float) -> Outcome:
        def on_entry(done: float) -> None:
            if schedule_rate:
                task.progress(stage, _WARM_PART + done * (1 - _WARM_PART))

        (point, weights), curve = trainer.run(
            warm,
            train_key,
            steps=math.ceil(steps * (1 - _WARM_PART)),
            rates=(schedule_rate, RATE / 2),
            data=data,
            on_entry=on_entry,
        )
        schedule = space.rounded(point)
        trained = regressor.replace(weights=weights)
        tissue_key, noise_key = jax.random.split(test_key)
        tissues = round(_HELD_OUT_TISSUES * min(task.effort, 1))
        _, mse = test(trained, simulate_examples(model, schedule, tissue_key, tissues), noise_key)
        error = float(np.exp(task.mean_log(mse) / 2))
        return Outcome(schedule, network.replace(regressors=(trained, *others)), curve, error)

    moved, still = in_parallel(finish, (_SCHEDULE_RATE, 0.0))
    return moved, still
