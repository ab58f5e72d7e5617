"""What can be shown of other devices on a CPU."""

import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import autoprotocol
from autoprotocol.runtime import compiler
from tests import examples

ON_TWO = """
import jax, json
from autoprotocol.runtime.devices import in_parallel
found = list(in_parallel(jax.jit(lambda x: x * x), range(4)))
print(json.dumps([[int(x), x.device.id] for x in found]))
"""


def test_jobs_take_turns_on_the_devices():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    printed = subprocess.check_output([sys.executable, "-c", ON_TWO], env=environment)
    assert json.loads(printed) == [[0, 0], [1, 1], [4, 0], [9, 1]]


@pytest.mark.parametrize("pulse", ["cw", "gaussian"])
def test_a_gradient_lowers_for_cuda_without_the_cpus_hints(pulse):
    scenario = examples.scenario(examples.THREE_POOLS + f"saturation: {{pulse: {pulse}}}")
    values = {"mt.f": np.linspace(0.1, 0.2, 200)}
    slope = jax.grad(lambda schedule: autoprotocol.simulate(scenario, schedule, values).sum())
    traced = jax.jit(slope).trace(examples.schedule([1, 2], 1.9))
    assert "xla_cpu" not in traced.lower(lowering_platforms=("cuda",)).as_text()


def test_a_gpu_multiplies_matrices_in_full_precision_and_so_do_their_gradients(monkeypatch):
    compiler.hints_in_use()  # probed while the device is the true one
    monkeypatch.setattr(compiler, "is_cpu", lambda: False)
    slope = jax.grad(compiler.jit(lambda x: ((x @ x) ** 2).sum()))
    lowered = jax.jit(slope).trace(np.eye(3)).lower(lowering_platforms=("cuda",)).as_text()
    assert lowered.count("[HIGHEST, HIGHEST]") == lowered.count("dot_general") == 3
