"""Plain joint training from one random start, as in AutoCEST and LOAS."""

import dataclasses
import math
from typing import ClassVar

import jax
import numpy as np
from jax import Array
from scipy.special import logit

from autoprotocol.design.cost import stage_part
from autoprotocol.design.joint_loss import STAGE, fresh_batch_loss, project
from autoprotocol.design.search import Search
from autoprotocol.design.task import Design, Task, solver_for
from autoprotocol.errors import TrainingError
from autoprotocol.estimators.fitting import BATCH
from autoprotocol.estimators.regressor import Perceptron, Regressor, Weights
from autoprotocol.forward.draws import Parameters, draw
from autoprotocol.forward.signals import signals
from autoprotocol.training import Trainer, generator


@dataclasses.dataclass(frozen=True)
class _PlainTraining(Search):
    hidden: tuple[int, ...]
    learning_rate: float
    steps: int = 30_000

    takes_objective = False
    needs_model = True
    _has_sigmoid: ClassVar[bool]
    """Whether a sigmoid bounds the schedule. Otherwise it is clipped."""
    _divides_by_range: ClassVar[bool]
    """Whether errors are divided by each range's width. Otherwise, by its largest magnitude."""

    def design(self, task: Task, key: Array) -> Design:
        model = task.model
        space = task.space
        task.progress(STAGE, 0)
        network_key, probe_key, train_key = jax.random.split(key, 3)
        point = task.first_point(generator(key))
        solver = solver_for(model, space, point[None], draw(model, probe_key, BATCH))
        priors = [model.priors[name] for name in model.estimate]
        regressor = Regressor.untrained(
            space.limits.images + len(model.known),
            Perceptron(self.hidden, len(priors)),
            generator(network_key),
        )
        scales = [1 if self._divides_by_range else p.width / max(-p.low, p.high) for p in priors]
        bounded = jax.nn.sigmoid if self._has_sigmoid else lambda point: point

        def loss(parameters: tuple[Array, Weights], key: Array, _: None) -> tuple[Array, Array]:
            point, weights = parameters

            def simulate(values: Parameters) -> Array:
                return signals(model, space.schedule(bounded(point)), values, solver)

            # Without batch normalization, a network barely sees a fingerprint's few percent.
            network = regressor.replace(weights=weights)
            _loss, mse = fresh_batch_loss(model, simulate, network, key, batch_norm=True)
            return mse @ (task.shares * np.square(scales)), mse

        if self._has_sigmoid:
            point = logit(np.clip(point, 0.02, 0.98))
        trainer = Trainer(
            loss,
            (lambda parameters: parameters) if self._has_sigmoid else project,
            decay=False,
            checkpoint=task.checkpoint,
            quick_compile=False,
        )
        (point, _), curve = trainer.run(
            (point, regressor.weights),
            train_key,
            steps=math.ceil(self.steps * task.effort * stage_part(model.acquisition, solver)),
            rates=self.learning_rate,
            on_entry=lambda done: task.progress(STAGE, done),
        )
        if not np.isfinite(point).all():
            raise TrainingError("joint training diverged. Try another seed, or the default method.")
        return Design(space.rounded(bounded(point)), tuple(self.hidden), joint=curve)


@dataclasses.dataclass(frozen=True)
class AutoCEST(_PlainTraining):
    """Joint training from one random start, after Perlman et al. (Magn Reson Med 2022;87:2792).

    The schedule is clipped to its bounds. The loss is the MSE of each target divided by its
    largest value.

    Attributes:
        hidden: The widths of the network's hidden layers.
        learning_rate: Adam's, for the schedule and the network alike.
        steps: The number of steps at an effort of 1.
    """

    hidden: tuple[int, ...] = (300, 300)
    learning_rate: float = 1e-3

    _has_sigmoid = False
    _divides_by_range = False


@dataclasses.dataclass(frozen=True)
class LOAS(_PlainTraining):
    """Joint training from one random start, after Kang et al. (NMR Biomed 2022;35:e4662).

    A sigmoid bounds the schedule. The loss is the MSE of each target divided by its range.

    Attributes:
        hidden: The widths of the network's hidden layers.
        learning_rate: Adam's, for the schedule and the network alike.
        steps: The number of steps at an effort of 1.
    """

    hidden: tuple[int, ...] = (256, 256)
    learning_rate: float = 1e-4

    _has_sigmoid = True
    _divides_by_range = True
