import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol.runtime import compiler
from tests import examples

ROOT = Path(__file__).parents[2]
IMPORT_EVERYTHING = """
import os, pkgutil, sys, importlib, threading, gc, jax

def state():
    return dict(os.environ), dict(jax.config.values), threading.active_count(), gc.get_threshold()

import flax, optax, pypulseq, ismrmrd, finufft  # what others do on import is not ours to promise
before = state()
import autoprotocol
from autoprotocol import *
for module in pkgutil.walk_packages(autoprotocol.__path__, "autoprotocol."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
assert state() == before
jax.config.update("jax_num_cpu_devices", 3)  # refused once the backend has started
assert len(jax.devices("cpu")) == 3
"""


def results():
    """Signals and gradients of both solvers, with the hints that gave them."""
    scenario = examples.scenario(examples.THREE_POOLS)
    schedule = examples.schedule([0.5, 2, 4], 1.5, [3.5, -2, 8])
    values, numbers = examples.tissues(scenario, 40), []
    for solver in ("numerical", "analytical"):

        def total(schedule, solver=solver):
            return (autoprotocol.simulate(scenario, schedule, values, solver) ** 2).mean()

        numbers += autoprotocol.simulate(scenario, schedule, values, solver).ravel().tolist()
        numbers += jnp.concatenate(compiler.jit(jax.grad(total))(schedule)).tolist()
    return compiler.hints_in_use(), numbers


def test_results_are_the_same_with_every_hint_off():
    code = f"import json; from {__name__} import results; print(json.dumps(results()))"
    environment = os.environ | {compiler.OFF_SWITCH: "0"}
    command = [sys.executable, "-c", code]
    hints, plain = json.loads(subprocess.check_output(command, env=environment, cwd=ROOT))
    assert not any(hints.values())
    assert_allclose(results()[1], plain, rtol=1e-4, atol=5e-6)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the hints are for a CPU")
def test_this_jax_still_obeys_the_hints_that_the_solvers_speed_rests_on():
    assert [name for name, is_used in compiler.hints_in_use().items() if not is_used] == []
    assert autoprotocol.compiler_options() == {"xla_cpu_prefer_vector_width": 512}


@pytest.mark.parametrize(
    ("hint", "options"),
    [
        ("wide_vectors", {"xla_cpu_option_that_was_removed": True}),
        ("one_thread", {"xla_disable_hlo_passes": "pass-that-was-renamed"}),
    ],
)
def test_an_option_that_xla_refuses_or_ignores_is_left_out(monkeypatch, hint, options):
    if hint == "one_thread" and os.cpu_count() == 1:
        pytest.skip("one core has nothing to split")
    monkeypatch.setitem(compiler._OPTIONS, hint, options)
    monkeypatch.setattr(compiler, "_is_usable", compiler._is_usable.__wrapped__)
    assert not compiler.hints_in_use()[hint]
    assert compiler.jit(jnp.square)(3.0) == 9


def test_our_jit_nests_inside_a_users_even_with_constant_arguments():
    double = compiler.jit(lambda x: 2 * x)
    assert jax.jit(lambda y: y + double(1.0))(1.0) == 3
    assert jax.grad(double)(1.0) == jax.vmap(double)(jnp.ones(1))[0] == 2


def test_importing_changes_nothing_in_the_process():
    subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING], check=True, cwd=ROOT)


def test_no_private_part_of_jax_is_used():
    sources = (path.read_text(encoding="utf-8") for path in ROOT.glob("autoprotocol/**/*.py"))
    assert not any("jax._src" in text or "jaxlib" in text for text in sources)
