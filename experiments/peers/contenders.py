"""Each simulator as a function from a job, tissues and a precision to what is to be timed.

That is a call for Mz (voxel, image), and one for the gradient of its mean square, or None.
"""

import functools
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from peers import plain
from peers.job import B0_T, DELAY_S, GAP_S, HZ_PER_UT, PULSE_S, PULSES

import autoprotocol


def on_gpu():
    return jax.default_backend() == "gpu"


def ours(solver, job, values, dtype):
    def simulate(moving, values):
        schedule = job.schedule._replace(**moving)
        signals = autoprotocol.simulate(job.scenario, schedule, values, solver)
        return signals / (jnp.radians(schedule.flip_deg) * values["field.b1_scale"][:, None])

    return _in_jax(simulate, job.moving, values, dtype)


def jax_expm(job, values, dtype):
    simulate = plain.simulator(job, jnp, jax.scipy.linalg.expm)
    return _in_jax(simulate, job.moving, plain.terms_of(job, values), dtype)


def torch_matrix_exp(job, values, dtype):
    import torch

    terms = {k: _tensor(x, dtype) for k, x in plain.terms_of(job, values).items()}
    simulate = plain.simulator(job, torch, torch.linalg.matrix_exp)
    return _in_torch(lambda moving: simulate(moving, terms), job.moving, dtype)


def mrtwo(job, values, dtype):
    import torch
    from mr2.operators.models import BMC

    tensor = functools.partial(_tensor, dtype=dtype)
    f, k_hz, t1_s, t2_s, shift_ppm = map(tensor, job.columns(values))
    rates = f.new_zeros(*f.shape, f.shape[1])
    rates[:, 0] = k_hz
    rates[:, :, 0] = k_hz * f
    if job.has_semisolid:  # mrtwo lets that pool take water's transverse magnetization too
        t2_s[:, 0] = 1 / (1 / t2_s[:, 0] - rates[:, -1, 0])
    tissue = BMC.Parameters(
        *(f, t1_s, t2_s, rates, shift_ppm * B0_T * HZ_PER_UT),
        tensor(values["field.b0_shift_ppm"] * B0_T * HZ_PER_UT * 2 * np.pi),
        tensor(values["field.b1_scale"]),
        BMC.LorentzianMT(f.shape[1] - 1, t2_s[:, -1]) if job.has_semisolid else None,
    )

    def blocks(b1_ut, offset_ppm, trec_s, tsat_s=None):
        hz = b1_ut * HZ_PER_UT
        offset_hz = offset_ppm * B0_T * HZ_PER_UT
        step_s = tensor(PULSE_S / len(job.shape)) if job.is_train else tsat_s
        if len(job.shape) > 1:
            pulse = BMC.PiecewiseRFBlock(hz * tensor(job.shape), 0.0, offset_hz, step_s)
        else:
            pulse = BMC.ConstantRFBlock(step_s, hz, 0.0, offset_hz)
        yield from [pulse, *[BMC.DelayBlock(tensor(GAP_S)), pulse] * (PULSES - 1) * job.is_train]
        yield from (BMC.SpoilBlock(tensor(DELAY_S)), BMC.LongitudinalReadoutBlock())
        yield BMC.DelayBlock(trec_s - DELAY_S)

    def simulate(moving):
        sequence = BMC.BMCSequence([x for image in zip(*moving.values()) for x in blocks(*image)])
        return torch.stack(sequence(tissue, BMC.initial_state(tissue))[1]).T

    return _in_torch(simulate, job.moving, dtype)


def bmctool(job, values, dtype):
    """It has one voxel, float64 and no gradient."""
    from bmctool.parameters.Parameters import Parameters
    from bmctool.simulation.BMCSim import BMCSim

    keys = ("f", "k", "t1", "t2", "dw")
    water, *pools = (dict(zip(keys, x.tolist())) for x in np.array(job.columns(values))[:, 0].T)
    file = {"water_pool": {key: water[key] for key in ("f", "t1", "t2")}}
    if job.has_semisolid:
        file["mt_pool"] = pools.pop() | {"lineshape": "Lorentzian"}
    file |= {
        "cest_pool": {f"pool{i}": pool for i, pool in enumerate(pools)},
        "b0_inhom": float(values["field.b0_shift_ppm"][0]),
        "rel_b1": float(values["field.b1_scale"][0]),
    }
    file |= {"b0": B0_T, "gamma": 2 * np.pi * HZ_PER_UT, "scale": 1, "verbose": False}
    file |= {"reset_init_mag": False, "max_pulse_samples": len(job.shape) * 2}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pools.yaml").write_text(repr(file))
        parameters = Parameters.from_yaml(Path(folder, "pools.yaml"))
    simulation = BMCSim(parameters, _sequence(job), verbose=False)

    def simulate():
        simulation.run()
        return np.reshape(simulation.get_zspec(return_abs=False)[1], (1, -1))

    return simulate, None


def _sequence(job):
    """BMCTool skips each pulse's dead time, so there is none."""
    import pypulseq

    sequence = pypulseq.Sequence()
    sequence.set_definition("offsets_ppm", job.schedule.offset_ppm)
    spoiler = [pypulseq.make_trapezoid(axis, area=2000, duration=DELAY_S) for axis in "xyz"]
    for b1_ut, tsat_s, offset_ppm, _, trec_s in zip(*job.schedule):
        hz = b1_ut * HZ_PER_UT
        offset_hz = offset_ppm * B0_T * HZ_PER_UT
        pulse_s = PULSE_S if job.is_train else tsat_s
        for index in range(PULSES if job.is_train else 1):
            keys = {
                "freq_offset": offset_hz,
                "phase_offset": 2 * np.pi * offset_hz * pulse_s * index,
            }
            if index:
                sequence.add_block(pypulseq.make_delay(GAP_S))
            if len(job.shape) > 1:
                keys |= {"dwell": pulse_s / len(job.shape), "no_signal_scaling": True}
                sequence.add_block(pypulseq.make_arbitrary_rf(hz * job.shape, 1, **keys))
            else:
                flip_rad = 2 * np.pi * hz * pulse_s
                sequence.add_block(pypulseq.make_block_pulse(flip_rad, duration=pulse_s, **keys))
        sequence.add_block(*spoiler)
        sequence.add_block(pypulseq.make_adc(1, duration=1e-3))
        sequence.add_block(pypulseq.make_delay(round(trec_s - DELAY_S, 6)))
    return sequence


def _in_jax(simulate, moving, given, dtype):
    precision = functools.partial(jax.enable_x64, dtype == "float64")
    with precision():
        arguments = jax.tree.map(lambda x: jnp.asarray(x, dtype), (moving, given))

    def call(function):
        # A GPU would otherwise multiply the peer's float32 matrices with ten bits.
        with precision(), jax.default_matmul_precision("highest"):
            return jax.block_until_ready(function(*arguments))

    gradient = jax.grad(lambda *x: (simulate(*x) ** 2).mean())
    compiled = functools.partial(jax.jit, compiler_options=autoprotocol.compiler_options())
    return [functools.partial(call, compiled(function)) for function in (simulate, gradient)]


def _tensor(x, dtype):
    import torch

    return torch.tensor(np.asarray(x, dtype), device="cuda" if on_gpu() else "cpu")


def _in_torch(simulate, moving, dtype):
    import torch

    torch.set_num_threads(1)
    fields = {k: _tensor(x, dtype).requires_grad_() for k, x in moving.items()}

    @torch.no_grad()
    def forward():
        result = simulate(fields)
        result[0, 0].item()  # waits for the GPU
        return result

    def gradient():
        slopes = torch.autograd.grad((simulate(fields) ** 2).mean(), list(fields.values()))
        return {name: slope.cpu() for name, slope in zip(fields, slopes)}

    return forward, gradient
