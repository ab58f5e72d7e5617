"""The named methods of a scenario: each is a search, and the objective that it is given."""

import dataclasses
from collections.abc import Mapping
from types import MappingProxyType

from jax import Array

from autoprotocol.design.basin_hopping import BasinHopping
from autoprotocol.design.discrimination import DotProduct, Euclidean
from autoprotocol.design.interior_point import InteriorPoint
from autoprotocol.design.joint import JointTraining
from autoprotocol.design.objective import Objective
from autoprotocol.design.plain import LOAS, AutoCEST
from autoprotocol.design.search import Search
from autoprotocol.design.surrogate import SCONE
from autoprotocol.design.task import Design, Task
from autoprotocol.training import generator


@dataclasses.dataclass(frozen=True)
class RandomSchedule(Search):
    """Draw one uniformly random point of the design space, as a baseline."""

    takes_objective = False

    def design(self, task: Task, key: Array) -> Design:
        point = generator(key).uniform(size=task.space.shape)
        return Design(task.space.rounded(point), point=point)


METHODS: Mapping[str, tuple[Search, Objective | None]] = MappingProxyType(
    {
        "default": (JointTraining(), None),
        "autocest": (AutoCEST(), None),
        "loas": (LOAS(), None),
        "crlb": (BasinHopping(), None),
        "dot-product": (InteriorPoint(), DotProduct()),
        "euclidean": (InteriorPoint(), Euclidean()),
        "scone": (SCONE(), None),
        "random": (RandomSchedule(), None),
    }
)
"""Each value of `optimizer.method`. An objective of None is the search's default."""
