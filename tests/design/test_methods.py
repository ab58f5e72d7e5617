import typing

import jax
import numpy as np
import pytest

from autoprotocol import METHODS, BasinHopping, CramerRao, DotProduct, InputError
from autoprotocol.design import discrimination
from autoprotocol.design.bound import cramer_rao_bound
from autoprotocol.forward.signals import signals
from autoprotocol.scenario.schema import Method
from autoprotocol.workflows.tasks import task_of
from tests import examples

KEY = jax.random.key(0)
SCENARIO = examples.scenario(examples.TWO_POOLS + "optimizer: {effort: 0.03}")
TISSUES = examples.tissues(SCENARIO, 256)
TASK = task_of(SCENARIO)
least = jax.jit(lambda schedule: cramer_rao_bound(SCENARIO.model, schedule, TISSUES, "analytical"))


def mean_bound(schedule):
    return np.exp(np.log(least(schedule)).mean())


def designed(method, effort=0.03):
    search, objective = METHODS[method]
    task = task_of(SCENARIO, search=search, objective=objective)
    return search.design(task._replace(effort=effort), KEY).schedule


def roughly_searched(task, key=KEY):
    return BasinHopping(rank_numerically=False).hop(task, key).schedule


def test_every_method_of_the_scenario_exists():
    assert tuple(METHODS) == typing.get_args(Method)


@pytest.mark.parametrize("method", ["autocest", "loas", "crlb", "scone"])
def test_a_method_keeps_the_limits_and_improves_on_its_random_start(method):
    found = designed(method)
    start = designed("random")
    assert TASK.space.limits.breaches(found) == TASK.space.limits.breaches(start) == []
    # LOAS's rate moves a schedule very little in so few steps.
    assert mean_bound(found) < (1 if method == "loas" else 0.7) * mean_bound(start)


@pytest.mark.parametrize("method", ["dot-product", "euclidean"])
def test_a_discrimination_loss_is_lowered_within_the_limits(method):
    loss = {"dot-product": discrimination.sharpened_dot_product}.get(
        method, discrimination.euclidean
    )
    found = designed(method, effort=0.2)
    start = designed("random")
    entries = DotProduct().draw(SCENARIO.model, KEY, 512)
    after, before = (
        loss(signals(SCENARIO.model, x, entries, "analytical")) for x in (found, start)
    )
    assert TASK.space.limits.breaches(found) == []
    assert after < 0.6 * before


def test_the_discrimination_losses_are_their_definitions():
    dictionary = np.random.default_rng(0).uniform(0.2, 1, (40, 6))
    unit = (dictionary / np.linalg.norm(dictionary, axis=1, keepdims=True)).T
    distances = np.linalg.norm(dictionary[:, None] - dictionary, axis=-1)
    frobenius = np.linalg.norm(np.eye(40) - unit.T @ unit)
    assert float(discrimination.dot_product(dictionary)) == pytest.approx(frobenius / 40)
    assert float(discrimination.euclidean(dictionary)) == pytest.approx(
        40 / np.linalg.norm(distances)
    )


def test_the_search_never_loses_its_start_and_a_weight_favours_its_parameter():
    task = TASK._replace(effort=0.15)
    first = roughly_searched(task)
    again = roughly_searched(task._replace(start=first, effort=0.001), jax.random.key(1))
    assert mean_bound(again) < 1.01 * mean_bound(first)
    objective = CramerRao(weights={"amine.k_hz": 1000})
    ratios = least(roughly_searched(task._replace(objective=objective, start=first))) / least(first)
    assert ratios[1] < 0.97 < ratios[0]


def test_fewer_images_are_chosen_where_the_most_would_starve():
    scenario = examples.scenario(
        examples.TWO_POOLS + "optimizer: {effort: 0.05}",
        *("images: 8", "images: [6, 8]", "[0.5, 10]", "[3.54, 10]"),
    )
    assert roughly_searched(task_of(scenario)).images < 8


def test_a_start_of_another_length_and_a_weight_for_another_name_are_refused():
    with pytest.raises(InputError, match="has 2 images, but the scenario allows 8"):
        task_of(SCENARIO, examples.schedule([1, 2]))
    with pytest.raises(InputError, match=r":19: 'amine.k' has a weight.*amine.k_hz"):
        examples.scenario(examples.TWO_POOLS + "optimizer: {weights: {amine.k: 2}}")
