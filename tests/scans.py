"""A scan for the stored three-pool run, from the independent simulator."""

import functools

import numpy as np

import autoprotocol
from tests import examples, reference

RUN = examples.STORED_RUN.with_name("format-2")
SHAPE = (24, 20)


@functools.cache
def run():
    return autoprotocol.load_run(RUN)


@functools.cache
def tissue():
    """Each parameter's true map, and the signals over M0."""
    truth = examples.tissues(run().scenario, np.prod(SHAPE), seed=1)
    clean = reference.fingerprints(run().scenario, run().schedule, truth)
    return {name: x.reshape(SHAPE) for name, x in truth.items()}, clean.reshape(*SHAPE, -1)


def measured(clean=None, m0=800.0, noise=1.0, copies=1):
    """Images, and their keywords. `noise` is over the scenario's at an M0 of 800."""
    rng, t1_s = np.random.default_rng(0), np.tile(tissue()[0]["water.t1_s"], (copies, 1))
    clean = np.tile(tissue()[1] if clean is None else clean, (copies, 1, 1)) * np.atleast_3d(m0)
    real, imaginary = rng.normal(0, 800 * noise * run().scenario.noise, (2, *clean.shape))
    known = {"water.t1_s": t1_s * rng.normal(1, 0.05, t1_s.shape)}
    return np.hypot(clean + real, imaginary), {"known": known, "mask": np.ones(t1_s.shape)}
