"""Schedule and network trained together, in one graph, on fresh tissues at every step."""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from autoprotocol.design import cost
from autoprotocol.design.basin_hopping import BasinHopping
from autoprotocol.design.joint_loss import STAGE, fresh_batch_loss, project
from autoprotocol.design.search import Search
from autoprotocol.design.space import DesignSpace
from autoprotocol.design.task import Design, Task
from autoprotocol.estimators.examples import Examples, simulate_examples
from autoprotocol.estimators.fitting import BATCH, RATE, batch_loss, untrained
from autoprotocol.estimators.network import Network
from autoprotocol.estimators.regressor import Regressor, Weights
from autoprotocol.forward.draws import Parameters, draw
from autoprotocol.forward.signals import inexact_images, mixed_signals, signals
from autoprotocol.runtime import compiler
from autoprotocol.runtime.devices import in_parallel, run_concurrently
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Curve, Trainer

_STEPS = 5000
_WARM_UP = 0.2  # the fraction of the steps in which only the network learns
_SCHEDULE_RATE = 1e-3
_HELD_OUT_TISSUES = 2**15
_NETWORK_COST = 3


@dataclasses.dataclass(frozen=True)
class JointTraining(Search):
    """Search on the objective, then refine the schedule on a network's error. The default method.

    The Cramér-Rao bound is blind to distant tissues that look alike, and a network is not. The
    refined schedule is kept only if its held-out error is lower. The refinement does not see the
    objective, so it can undo a penalty that the objective holds.

    Attributes:
        search: Finds the schedule to refine.
    """

    search: Search = dataclasses.field(default_factory=BasinHopping)

    needs_model = True

    def design(self, task: Task, key: Array) -> Design:
        first = self.search.design(task, key)
        space = next(x for x in task.spaces if x.limits.images == first.schedule.images)
        point = space.locate(first.schedule) if first.point is None else first.point
        moved, held = train_jointly(task, space, point.astype(np.float32), jax.random.split(key)[1])
        kept = moved if moved.held_out <= held.held_out else held
        return first._replace(
            schedule=kept.schedule,
            network=kept.network,
            joint=moved.curve,
            held_out=(held.held_out, moved.held_out),
            point=None,
        )


class Outcome(NamedTuple):
    """The end of one joint training. `held_out` is the geometric mean of RMSE / range."""

    schedule: Schedule
    network: Network
    curve: Curve
    held_out: float


def train_jointly(
    task: Task, space: DesignSpace, point: Float[np.ndarray, "field image"], key: Array
) -> tuple[Outcome, Outcome]:
    """Train twice from this point on the same draws: with the schedule moving, and with it held."""
    model = task.model
    task.progress(STAGE, 0)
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

    def weighted_loss(
        parameters: tuple[Array, Weights], key: Array, data: tuple[Regressor, Bool[Array, " image"]]
    ) -> tuple[Array, Array]:
        point, weights = parameters
        regressor, inexact = data

        def simulate(values: Parameters) -> Array:
            if is_mixed:
                return mixed_signals(model, space.schedule(point), values, inexact)
            return signals(model, space.schedule(point), values, "analytical")

        loss, mse = fresh_batch_loss(model, simulate, regressor.replace(weights=weights), key)
        return loss - jnp.log(mse).mean() + task.mean_log(mse), mse

    @compiler.jit
    def held_out_mse(regressor: Regressor, examples: Examples, key: Array) -> Array:
        return batch_loss(model, model.estimate, regressor, examples, key)[1]

    trainer = Trainer(weighted_loss, project, checkpoint=task.checkpoint, quick_compile=False)
    data = (regressor, inexact)
    # An untrained network would only lead the schedule astray.
    warm, _ = trainer.run(
        (point, regressor.weights),
        warm_key,
        steps=math.ceil(steps * _WARM_UP),
        rates=(0.0, RATE),
        data=data,
        on_entry=lambda done: task.progress(STAGE, done * _WARM_UP),
    )

    def finish(schedule_rate: float) -> Outcome:
        def on_entry(done: float) -> None:
            if schedule_rate:
                task.progress(STAGE, _WARM_UP + done * (1 - _WARM_UP))

        (point, weights), curve = trainer.run(
            warm,
            train_key,
            steps=math.ceil(steps * (1 - _WARM_UP)),
            rates=(schedule_rate, RATE / 2),
            data=data,
            on_entry=on_entry,
        )
        schedule = space.rounded(point)
        trained = regressor.replace(weights=weights)
        tissue_key, noise_key = jax.random.split(test_key)
        tissues = round(_HELD_OUT_TISSUES * min(task.effort, 1))
        examples = simulate_examples(model, schedule, tissue_key, tissues)
        error = float(np.exp(task.mean_log(held_out_mse(trained, examples, noise_key)) / 2))
        return Outcome(schedule, network.replace(regressors=(trained, *others)), curve, error)

    moved, held = in_parallel(finish, (_SCHEDULE_RATE, 0.0))
    return moved, held
