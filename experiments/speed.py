"""Our solvers against every peer that is installed, on the same job in the same run.

Usage: python experiments/speed.py [gpu]

Without `gpu` it runs on one core, and so needs Linux. On two, jaxlib can deadlock in the batched
LAPACK calls of `expm`. The peers are in the `peers` and `torch-peers` extras.
"""

import functools
import importlib.util
import itertools
import os
import sys

import jax
import numpy as np
from common import save, seconds
from peers import contenders
from peers.job import SATURATIONS, job_of

ROUNDS = 3
LONG_S = 1.0
# Each has its module, and the batches to try for a continuous wave, blocks and Gaussians.
PEERS = {
    "jax_expm": ("jax", [(16, 128), (16, 128), (8,)]),
    "torch_matrix_exp": ("torch", [(32, 256), (32, 256), (8,)]),
    "mrtwo": ("mr2", [(512,), (128,), (4,)]),
    "bmctool": ("bmctool", [(1,)] * 3),
}
GPU_PEERS = {
    "jax_expm": ("jax", [(4096,), (4096,), (256,)]),
    "torch_matrix_exp": ("torch", [(4096,), (4096,), (256,)]),
    "mrtwo": ("mr2", [(32768,), (4096,), (128,)]),
}
GPU_VOXELS = 2**15


def entrants(saturation):
    """Each one's name, precision, batch and maker."""
    for solver in ("numerical", "analytical", *["auto"] * (saturation == "cw")):
        voxels = GPU_VOXELS if contenders.on_gpu() else 1024 if solver == "numerical" else 4096
        yield solver, "float32", voxels, functools.partial(contenders.ours, solver)
    for name, (module, batches) in (GPU_PEERS if contenders.on_gpu() else PEERS).items():
        precisions = ["float64", *["float32"] * (name != "bmctool")]
        for dtype, voxels in itertools.product(precisions, batches[SATURATIONS.index(saturation)]):
            if importlib.util.find_spec(module):
                yield name, dtype, voxels, getattr(contenders, name)


def compared(job):
    exact = np.asarray(contenders.ours("numerical", job, job.tissues(16), "float64")[0]())
    rows = {}
    calls = []
    for name, dtype, voxels, make in entrants(job.scenario.saturation.name):
        forward, gradient = make(job, job.tissues(voxels), dtype)
        error = np.sqrt(np.mean((np.array(forward()[:16].tolist()) - exact[:voxels]) ** 2))
        row = rows.setdefault(f"{name}, {dtype}", {"rms_error": error})
        calls += [
            (row, "forward", voxels, forward),
            *[(row, "gradient", voxels, gradient)] * bool(gradient),
        ]
        if gradient and name in ("numerical", "analytical", "auto", "jax_expm"):
            gradient()  # compiles
    # They take turns, so that a busy moment does not fall on one of them.
    for turn, (row, kind, voxels, call) in itertools.product(range(ROUNDS), calls):
        if turn == 0 or voxels / row[kind] < LONG_S:
            row[kind] = max(row.get(kind, 0), voxels / seconds(call))
    peers = [row for name, row in rows.items() if name.partition(",")[0] in PEERS]
    return rows | {
        f"numerical over the fastest peer, {kind}": rows["numerical, float32"][kind]
        / max(row.get(kind, 0) for row in peers)
        for kind in ("forward", "gradient")
    }


def main():
    if sys.argv[1:] == ["gpu"]:
        jax.config.update("jax_platforms", "cuda,cpu")
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # PyTorch needs memory too
    else:
        jax.config.update("jax_platforms", "cpu")
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    results = {}
    for pools, saturation in itertools.product((2, 3, 7), SATURATIONS):
        results[f"{pools} pools, {saturation}"] = compared(job_of(pools, saturation))
        save("speed-gpu" if contenders.on_gpu() else "speed", results, quiet=True)
        print(
            pools,
            saturation,
            *list(results[f"{pools} pools, {saturation}"].items())[-2:],
            flush=True,
        )


if __name__ == "__main__":
    main()
