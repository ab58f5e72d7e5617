"""Intervals of fits whose posteriors are curved ridges."""

import numpy as np

import autoprotocol
from tests import examples, reference


def test_intervals_hold_when_one_offset_leaves_b0_undetermined():
    """The linearized posterior alone covers 83% within 2 sd, and leaves 11% beyond 3."""
    scenario = examples.scenario()
    schedule = examples.schedule([5, 1, 3, 0.5, 6, 2, 4, 1.5] * 2, 3, 3, 60, 1)
    truth = examples.tissues(scenario, 600)
    clean = reference.fingerprints(scenario, schedule, truth)
    real, imaginary = np.random.default_rng(0).normal(0, scenario.noise, (2, *clean.shape))
    fit = autoprotocol.estimate(scenario, schedule, np.hypot(clean + real, imaginary), "bayes")
    z = np.array([np.abs(fit.value[x] - truth[x]) / fit.sd[x] for x in scenario.estimate])
    assert np.mean(z < 1) < 0.75
    assert np.mean(z < 2, axis=1).min() > 0.9
    assert np.mean(z.max(axis=0) > 3) < 0.05
