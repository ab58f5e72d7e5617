import time

import jax
import jax.numpy as jnp
import pytest
from numpy.testing import assert_allclose

from autoprotocol.runtime.devices import in_parallel
from autoprotocol.training import Trainer

KEY = jax.random.key(0)


def test_finds_a_minimum_with_a_rate_for_each_part_and_compiles_once():
    traces = []

    def loss(parameters, key, target):
        traces.append(key)
        value = sum((x - target) ** 2 for x in parameters)
        return value, value

    trainer, start = Trainer(loss), (jnp.zeros(()), jnp.zeros(()))
    found, curve = trainer.run(start, KEY, steps=300, rates=(0.1, 0.0), data=2.0)
    assert_allclose(found, (2, 0), atol=1e-3)
    assert curve.steps[-1] == 300
    assert_allclose(curve.metrics[-1], 4, atol=1e-3)

    count = len(traces)
    found, _ = trainer.run(start, KEY, steps=500, rates=(0.1, 0.1), data=-1.0)
    assert_allclose(found, (-1, -1), atol=1e-3)
    assert len(traces) == count


def test_a_failure_in_one_job_stops_the_training_in_another():
    trainer, entries = Trainer(lambda x, key, data: (x**2, x)), []

    def job(index):
        if index == 0:
            raise KeyboardInterrupt
        trainer.run(
            jnp.ones(()),
            KEY,
            steps=40,
            rates=0.1,
            on_entry=lambda x: (entries.append(x), time.sleep(0.2)),
        )

    with pytest.raises(KeyboardInterrupt):
        list(in_parallel(job, range(2)))
    assert len(entries) < 40
