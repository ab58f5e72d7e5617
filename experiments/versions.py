"""The solvers' speed in several installations, which take turns on one core.

Usage: python experiments/versions.py LABEL=PYTHON LABEL=PYTHON ...

Each PYTHON is the command of an interpreter that has some version of autoprotocol and of JAX.
Ratios are to the first. The job is that of speed.py, inside a plain `jax.jit`.
"""

import itertools
import json
import os
import shlex
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
from common import save
from peers.job import SATURATIONS, job_of

import autoprotocol

TIMED_S = 0.6


def fingerprints_per_second(function, *arguments):
    """The best of the calls that fit in `TIMED_S` of CPU time, after one that compiles."""
    voxels = len(arguments[1]["amide.f"])
    jax.block_until_ready(function(*arguments))
    best_s = float("inf")
    deadline_s = time.process_time() + TIMED_S
    while (start_s := time.process_time()) < deadline_s:
        jax.block_until_ready(function(*arguments))
        best_s = min(best_s, time.process_time() - start_s)
    return voxels / best_s


def measure(solver, pools, saturation):
    job = job_of(pools, saturation)
    tissues = job.tissues(1024 if solver == "numerical" else 4096)
    arguments = jax.tree.map(lambda x: jnp.asarray(x, "float32"), (job.moving, tissues))

    def simulate(moving, values):
        return autoprotocol.simulate(job.scenario, job.schedule._replace(**moving), values, solver)

    gradient = jax.grad(lambda *x: (simulate(*x) ** 2).mean())
    return [fingerprints_per_second(jax.jit(x), *arguments) for x in (simulate, gradient)]


def serve():
    for line in sys.stdin:
        print(json.dumps(measure(*json.loads(line))), flush=True)


def main(installations):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = {
        label: subprocess.Popen([*shlex.split(python), __file__], **pipes)
        for label, _, python in (x.partition("=") for x in installations)
    }
    results = {}
    for case in itertools.product(("numerical", "analytical"), (2, 3, 7), SATURATIONS):
        row = results["{}, {} pools, {}".format(*case)] = {}
        for label, worker in workers.items():
            print(json.dumps(case), file=worker.stdin, flush=True)
            rates = json.loads(worker.stdout.readline())
            first = next(iter(row.values()))["forward, gradient"] if row else rates
            row[label] = {
                "forward, gradient": [round(rate) for rate in rates],
                "ratios": [round(rate / base, 3) for rate, base in zip(rates, first)],
            }
        print(*case, [x["ratios"] for x in row.values()], flush=True)
    for worker in workers.values():
        worker.communicate()
    save("versions", results, quiet=True)


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[1:] else serve()
