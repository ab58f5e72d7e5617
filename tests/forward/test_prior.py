import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from autoprotocol import Distribution, InputError, Prior

WATER = {"water.t1_s": 2.0, "water.t2_s": 0.1}
POOL = {"a.shift_ppm": 4.2, "a.f": 1e-3, "a.k_hz": 50, "a.t1_s": 1, "a.t2_s": 0.03}
PH = {"ph": (6, 7.5), "a.f": (1e-4, 1e-3), "a.k_hz": "300 * 10 ** (ph - 7)", "fk": "a.f * a.k_hz"}
MIXED = Prior(
    WATER | POOL | PH | {"a.f": Distribution.log_uniform(1e-4, 1e-3)},
    samples={"water.t1_s": [1, 1.5, 3], "water.t2_s": [0.04, 0.1, 0.09]},
    classes={"x": {"a.t1_s": (1, 2)}, "y": {"a.t1_s": Distribution.normal(2, 0.1)}},
)


def drawn(prior, count=20_000):
    return {
        name: np.asarray(x, float) for name, x in prior.sample(jax.random.key(0), count).items()
    }


def test_a_formulas_draws_range_and_spread_are_the_closed_forms():
    prior = Prior(WATER | POOL | PH)
    rate = stats.loguniform(30, 300 * 10**0.5)
    fraction = stats.uniform(1e-4, 9e-4)
    values = drawn(prior)
    assert prior.varying == ("a.f", "ph")
    assert stats.kstest(values["a.k_hz"], rate.cdf).pvalue > 0.01
    assert_allclose(values["fk"], values["a.f"] * values["a.k_hz"], rtol=1e-6)
    product = prior.marginals["fk"]
    # A stored network is tied to these ends, so they must not move.
    assert (product.low, product.high, product.middle) == pytest.approx(
        (0.003, 0.948683, 5.5e-4 * 300 * 10**-0.25), rel=1e-12
    )
    variance = rate.moment(2) * fraction.moment(2) - (rate.mean() * fraction.mean()) ** 2
    assert_allclose(product.spread, variance**0.5, rtol=0.02)


def test_samples_keep_their_marginals_and_a_curved_relation_but_not_their_rows():
    rng = np.random.default_rng(0)
    t1_s = rng.uniform(1, 3, 400)
    t2_s = 0.05 + 0.1 * (t1_s - 2) ** 2 + rng.normal(0, 0.002, 400)
    values = drawn(Prior({}, samples={"water.t1_s": t1_s, "water.t2_s": t2_s}))
    for name, column in (("water.t1_s", t1_s), ("water.t2_s", t2_s)):
        assert stats.ks_2samp(values[name], column).statistic < 0.03
    # The two are uncorrelated, so a Gaussian would leave the whole spread of T2.
    off_curve = values["water.t2_s"] - 0.05 - 0.1 * (values["water.t1_s"] - 2) ** 2
    assert off_curve.std() < 0.25 * t2_s.std()
    assert len(np.unique(values["water.t1_s"])) > 15_000


def test_the_moments_of_samples_are_the_tables():
    covariance = np.array([[0.04, -0.0016], [-0.0016, 1e-4]])
    rows = np.random.default_rng(0).multivariate_normal([2, 0.1], covariance, 1000)
    prior = Prior({"field.b1_scale": (0.9, 1.1)}, samples=dict(zip(WATER, rows.T)))
    points = (rows - rows.min(axis=0)) / np.ptp(rows, axis=0)
    moments = prior.moments([*WATER, "field.b1_scale"])
    assert_allclose(moments.mean, [*points.mean(axis=0), 0.5], atol=0.005)
    assert_allclose(moments.covariance[:2, :2], np.cov(points.T), rtol=0.04)
    assert_allclose(moments.covariance[2], [0, 0, 1 / 12])


def test_classes_have_their_shares_and_the_covariance_of_the_law_of_total_variance():
    prior = Prior(
        {"water.t2_s": 0.1},
        classes={
            "white": {"share": 3, "water.t1_s": (1, 1.2), "water.t2_s": (0.05, 0.06)},
            "grey": {"share": 1, "water.t1_s": (1.8, 2)},
        },
    )
    values = drawn(prior)
    is_white = values["water.t1_s"] < 1.5
    assert_allclose(is_white.mean(), 0.75, atol=0.01)
    assert np.array_equal(is_white, values["water.t2_s"] < 0.07)
    between = 0.75 * 0.25 * np.outer([0.8, 0.9], [0.8, 0.9])
    within = np.diag([0.2**2, 0.75 * 0.2**2]) / 12
    assert_allclose(prior.moments(list(WATER)).covariance, between + within, rtol=0.01)


def test_t2_stays_below_t1_without_changing_the_shares():
    prior = Prior(
        {"ratio": (0.1, 0.5), "water.t2_s": "ratio * water.t1_s"},
        classes={"x": {"water.t1_s": 1, "ratio": (0.5, 2.5)}, "y": {"water.t1_s": 3}},
    )
    values = drawn(prior)
    assert np.all(values["water.t2_s"] <= values["water.t1_s"])
    is_x = values["water.t1_s"] < 2
    assert_allclose(is_x.mean(), 0.5, atol=0.015)
    assert stats.kstest(values["ratio"][is_x], stats.uniform(0.5, 0.5).cdf).pvalue > 0.01


@given(st.lists(st.floats(0, 1), min_size=5, max_size=5))
def test_the_unit_box_maps_onto_the_ranges_and_back(point):
    values = MIXED.from_unit(np.array(point))
    assert_allclose(MIXED.to_unit(values), point, atol=1e-12)
    assert_allclose(np.log10(values["a.f"]), point[MIXED.varying.index("a.f")] - 4)
    for name, value in MIXED.evaluate(values).items():
        marginal = MIXED.marginals[name]
        assert marginal.low * (1 - 1e-5) <= value <= marginal.high * (1 + 1e-5)


def test_a_given_value_replaces_a_formula_unless_it_contradicts_its_inputs():
    assert MIXED.evaluate({"a.k_hz": 10.0, "a.f": 2e-4})["fk"] == pytest.approx(2e-3)
    MIXED.check_consistent({"a.k_hz": 300.0, "ph": 7.0})
    with pytest.raises(InputError, match=r"Leave out a\.k_hz to compute it, or ph to replace it"):
        MIXED.check_consistent({"a.k_hz": 10.0, "ph": 7.0})


def test_removing_a_pool_keeps_what_the_other_pools_read():
    other = {name.replace("a.", "b."): x for name, x in POOL.items()} | {"b.k_hz": "3 * a.k_hz"}
    prior = Prior(WATER | POOL | PH | other).without(["a"])
    assert [pool.name for pool in prior.pools] == ["b"]
    assert prior.varying == ("ph",)
    assert prior.evaluate({"ph": 7.0})["b.k_hz"] == pytest.approx(900)


@pytest.mark.parametrize(
    ("values", "keywords", "message"),
    [
        ({"a.k_hz": (5, 1)}, {}, r"a\.k_hz: \[5, 1\] is no range"),
        ({"a.k": 5}, {}, r"'a\.k' is no parameter\. Use one of a\.shift_ppm, a\.f"),
        ({"a.k_hz": None}, {}, r"give a number, \(low, high\)"),
        ({f"x{i}": 1 for i in range(101)}, {}, "limit of 100"),
        ({f"x{i}": "1+" * 200 + "1" for i in range(13)}, {}, "together, but the limit is 5,000"),
        ({"water.t2_s": "2 * water.t1_s"}, {}, "T2 cannot be above T1"),
        ({}, {"samples": {"a.f": [0.1, np.nan, 0.2]}}, "finite numbers"),
        ({}, {"samples": {"a.f": [0.1] * 3, "a.k_hz": [1] * 4}}, "same number of rows"),
        ({}, {"classes": {str(i): {} for i in range(21)}}, "limit of 20"),
    ],
)
def test_a_bad_prior_is_refused(values, keywords, message):
    with pytest.raises(InputError, match=message):
        Prior(WATER | POOL | values, **keywords)
