"""Objectives and searches written outside the package, with public names only."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol import (
    BasinHopping,
    CramerRao,
    InputError,
    InteriorPoint,
    Objective,
    TrainingError,
)
from tests import examples

SCENARIO = examples.scenario(examples.TWO_POOLS + "optimizer: {effort: 0.02}")
SPACE = autoprotocol.design_space(SCENARIO)
PH_PRIOR = autoprotocol.Prior(
    {"ph": (6, 7.5), "water.t1_s": 2, "water.t2_s": 0.1}
    | {"a.shift_ppm": 3, "a.f": 1e-3, "a.k_hz": "300 * 10 ** (ph - 7)", "a.t1_s": 1, "a.t2_s": 0.03}
)


class BestOfRandom(autoprotocol.Search):
    def design(self, task, key):
        loss = jax.jit(task.loss_function(key))
        points = jax.random.uniform(key, (50, *task.space.shape))
        return autoprotocol.Design(task.space.rounded(min(points, key=loss)))


def flips_near(flip_deg):
    return lambda schedule: ((schedule.flip_deg - flip_deg) ** 2).mean()


@pytest.mark.parametrize(("search", "effort"), [(BasinHopping(), 0.1), (InteriorPoint(), 0.3)])
def test_a_function_of_the_schedule_is_minimized_up_to_the_budgets(search, effort):
    """RF energy is at most max_b1_rms_ut² × max_time_s, and the bounds alone would allow more."""

    def energy(schedule):
        return (schedule.b1_ut**2 * schedule.tsat_s).sum()

    schedule = search.run(SPACE, lambda x: flips_near(40)(x) - energy(x), effort=effort).schedule
    assert SPACE.limits.breaches(schedule) == []
    assert_allclose(schedule.flip_deg, 40, atol=0.5)
    assert energy(schedule) == pytest.approx(2**2 * 30, rel=0.01)


def test_a_function_of_tissues_finds_the_solutes_line():
    def negative_contrast(schedule, tissues):
        without = tissues.simulate(schedule, {"amine.concentration_mm": 0})
        return -(without - tissues.simulate(schedule)).mean()

    design = BasinHopping(starts=8, rank_numerically=False).run(
        SPACE, negative_contrast, model=SCENARIO.model, effort=0.05
    )
    schedule = design.schedule
    assert_allclose(schedule.offset_ppm[schedule.b1_ut > 0.5], 3, atol=0.3)
    values = autoprotocol.draw_tissues(SCENARIO, 4096)
    without, signals = (
        autoprotocol.simulate(SCENARIO, schedule, values | change, "numerical")
        for change in ({"amine.concentration_mm": 0}, {})
    )
    assert design.objective == "negative_contrast"
    reported = design.stages["objective_after_moves"]
    assert reported == pytest.approx(-float((without - signals).mean()), rel=0.05)


def test_a_prior_and_a_noise_give_the_scenarios_own_bound():
    schedule = examples.schedule(np.linspace(0, 3.4, 8), 2.75, 3, 60, 1)

    def loss(objective, model=None):
        task = BasinHopping().task([SPACE], objective, model)
        return float(jax.jit(task.loss_function(jax.random.key(0)))(SPACE.locate(schedule)))

    noise = autoprotocol.RicianNoise(SCENARIO.noise)
    stated = loss(CramerRao(SCENARIO.prior, noise, targets=SCENARIO.estimate))
    assert stated == loss(None, SCENARIO.model)
    with_maps = CramerRao(known=["water.t1_s", "field.b1_scale"], m0_known=True)
    assert loss(with_maps, SCENARIO.model) < stated


def test_tissues_compute_their_formulas_and_follow_a_changed_variable():
    model = Objective.from_function(flips_near(1), PH_PRIOR, 0.01).model(SPACE.limits.acquisition)
    key = jax.random.key(0)
    ph = jnp.array([6.0, 7.0])
    tissues = autoprotocol.Tissues(model, {"ph": ph}, key, "analytical")
    assert_allclose(tissues["a.k_hz"], [30, 300], rtol=1e-5)
    assert "a.rate" not in tissues
    drawn = autoprotocol.Tissues(model, PH_PRIOR.sample(key, 2), key, "analytical")
    schedule = examples.schedule()
    assert_allclose(drawn.simulate(schedule, {"ph": ph}), tissues.simulate(schedule), rtol=1e-6)


def test_the_objective_chooses_the_image_count():
    spaces = [
        autoprotocol.design_space(examples.scenario(examples.TWO_POOLS, "images: 8", x))
        for x in ("images: 4", "images: 2", "images: 3")
    ]

    def three_images(schedule):
        return abs(schedule.images - 3) + 1e-3 * schedule.b1_ut.mean()

    assert BasinHopping().run(spaces, three_images, effort=0.01).schedule.images == 3


@pytest.mark.parametrize("search", [BestOfRandom(), autoprotocol.SCONE(samples=200)])
def test_a_search_without_gradients_beats_a_random_draw(search):
    objective = flips_near(40)
    random = [autoprotocol.RandomSchedule().run(SPACE, seed=seed).schedule for seed in range(5)]
    schedule = search.run(SPACE, objective, effort=0.25).schedule
    assert objective(schedule) < 0.5 * np.mean([objective(x) for x in random])


def test_a_run_resumes_only_the_checkpoint_of_its_own_objective(tmp_path):
    def attempt(flip_deg):
        stages = []

        def progress(stage, done):
            stages.append(stage)
            if stage.startswith("Searching") and done == 1:
                raise KeyboardInterrupt

        objective = flips_near(np.full(8, flip_deg))
        with pytest.raises(KeyboardInterrupt):
            autoprotocol.optimize(SCENARIO, tmp_path, objective=objective, progress=progress)
        return "Resuming from the checkpoint" in stages

    assert [attempt(flip_deg) for flip_deg in (30.0, 70.0, 30.0)] == [False, False, True]
    run = autoprotocol.optimize(SCENARIO, tmp_path, objective=flips_near(np.full(8, 70.0)))
    assert_allclose(run.schedule.flip_deg, 70, atol=1)
    reopened = autoprotocol.load_run(tmp_path)
    assert reopened.metrics["designed_by"] == {"search": "BasinHopping", "objective": "<lambda>"}


def test_an_objective_that_is_never_finite_is_reported():
    with pytest.raises(TrainingError, match="or its gradient is not finite"):
        BasinHopping().run(SPACE, lambda x: jnp.log(-x.flip_deg).sum(), effort=0.01)


@pytest.mark.parametrize(
    ("search", "objective", "model", "message"),
    [
        (BasinHopping(), lambda x: x.b1_ut, None, r"shape \(8,\), but must return one"),
        (BasinHopping(), lambda x, y, z: 0.0, None, r"f\(schedule, tissues\)"),
        (BasinHopping(), CramerRao, None, r"such as CramerRao\(\)"),
        (BasinHopping(), None, None, "no prior"),
        (BasinHopping(), lambda x, y: y.simulate(x, {"k": 1}), SCENARIO.model, "no parameter"),
        (BasinHopping(), CramerRao(weights={"k": 2}), SCENARIO.model, "no target"),
        (BasinHopping(), CramerRao(PH_PRIOR, targets=["ph"]), None, "a prior but no noise"),
        (BasinHopping(), CramerRao(PH_PRIOR, 0.01), None, "no targets"),
        (BasinHopping(), CramerRao(PH_PRIOR, 0.01, "ph"), None, r"a list: \['ph'\]"),
        (BasinHopping(), CramerRao(PH_PRIOR, 0, ["ph"]), None, "the noise is 0"),
        (BasinHopping(), CramerRao(PH_PRIOR, 0.01, ["a.f"]), None, "a.f .* is fixed at 0.001"),
        (BasinHopping(), CramerRao(PH_PRIOR, 0.01, ["ph"], known=["ph"]), None, "twice"),
        (BasinHopping(), CramerRao(PH_PRIOR, 0.01, ["a.k_hz"], known=["ph"]), None, "follows from"),
        (BasinHopping(), CramerRao(["ph"]), SCENARIO.model, "Give a Prior"),
        (
            BasinHopping(),
            Objective.from_function(lambda x, y: y.simulate(x, {"a.k_hz": 1}), PH_PRIOR, 0.01),
            None,
            "computed from ph",
        ),
        (autoprotocol.AutoCEST(), flips_near(1), SCENARIO.model, "takes no objective"),
        (autoprotocol.JointTraining(), flips_near(1), None, "needs a model"),
    ],
)
def test_a_bad_objective_is_refused_before_the_search(search, objective, model, message):
    with pytest.raises(InputError, match=message):
        search.run(SPACE, objective, model=model)


def test_a_users_search_must_round_its_schedule(tmp_path):
    class Unrounded(autoprotocol.Search):
        def design(self, task, key):
            return autoprotocol.Design(task.space.schedule(np.full(task.space.shape, 0.4)))

    with pytest.raises(InputError, match=r"Unrounded returned times.*rounded"):
        autoprotocol.optimize(SCENARIO, tmp_path / "run", method=Unrounded())
    assert not list(tmp_path.iterdir())
