"""Where experiments find their inputs and put their results."""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

import jax
import numpy as np

import autoprotocol

HERE = Path(__file__).parent
RUNS = HERE.parent / "runs" / "experiments"
RAD_S_PER_UT = 2 * np.pi * 42.5764
RIVALS = {
    "larginine-9.4t": "cohen-2018",
    "pcr-9.4t": "autocest-pcr",
    "mouse-mt-9.4t": "autocest-mouse-mt",
    "mt-3t": "loas-10",
    "mt-3t-any-count": "loas-10",
    "brain-amide-3t": "scone",
}


def benchmark(name):
    return autoprotocol.load_scenario(HERE / "scenarios" / f"{name}.yaml")


def scenario_of(text, *pairs):
    """After replacing each old string by the new one that follows it."""
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text, old
        text = text.replace(old, new)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "scenario.yaml").write_text(text, encoding="utf-8")
        return autoprotocol.load_scenario(Path(folder, "scenario.yaml"))


def template(name):
    with tempfile.TemporaryDirectory() as folder:
        return autoprotocol.init(name, Path(folder, "scenario.yaml")).read_text(encoding="utf-8")


def kept_run(name, scenario, schedule=None, **keys):
    """Learned or trained once, under runs/experiments. Delete it there to do that again."""
    folder = RUNS / name
    if (folder / "metrics.json").exists():
        return autoprotocol.load_run(folder)
    if schedule is None:
        return autoprotocol.optimize(scenario, folder, **keys)
    return autoprotocol.train(scenario, schedule, folder, **keys)


def noisy(clean, noise, rng):
    real, imaginary = noise * rng.standard_normal((2, *clean.shape), np.float32)
    return np.hypot(clean + real, imaginary)


def judged(maps, truth, model):
    """Each estimate's RMSE in percent of its range, and what one and two deviations cover."""
    errors = {}
    for name in (name for name in model.estimate if name in maps):
        inside = np.isfinite(maps[name])
        error = (maps[name] - truth[name])[inside]
        sd = maps[f"{name}_sd"][inside]
        errors[name] = {
            "error_percent": 100 * np.sqrt(np.mean(error**2)) / model.priors[name].width,
            "covered_percent": [100 * np.mean(np.abs(error) <= n * sd) for n in (1, 2)],
        }
    mean = np.exp(np.mean([np.log(x["error_percent"]) for x in errors.values()]))
    return {"mean_error_percent": mean, "parameters": errors}


def timed_methods(run, images, **keys):
    """Each method's maps and seconds. The network runs first, to compile what they share."""
    autoprotocol.reconstruct(run, images, **keys)
    for method in autoprotocol.ESTIMATORS:
        if method == "langevin":  # it takes minutes, and has its own experiment
            continue
        start = time.perf_counter()
        result = autoprotocol.reconstruct(run, images, method=method, **keys)
        yield method, result, time.perf_counter() - start


def random_schedule(scenario, images, rng):
    """Uniform within the scenario's bounds."""
    bounds = (getattr(scenario.schedule, field) for field in autoprotocol.Schedule._fields)
    low, high = np.transpose([bound[:2] for bound in bounds])[..., None]
    return autoprotocol.Schedule(*rng.uniform(low, high, (5, images)).astype(np.float32))


def rival(name):
    return autoprotocol.read_schedule(shared() / "benchmarks" / "rivals" / f"{RIVALS[name]}.txt")


def shared():
    if folder := os.environ.get("AUTOPROTOCOL_SHARED"):
        return Path(folder)
    sys.exit("Skipped: set AUTOPROTOCOL_SHARED to the folder of outside reference files.")


def timed_run(scenario, folder, *options):
    """CPU seconds of `autoprotocol optimize`. In a new folder, nothing is compiled beforehand."""
    command = ["optimize", scenario, "-o", folder / "run", "--force", *map(str, options)]
    start = os.times()
    done = subprocess.run(
        [sys.executable, "-m", "autoprotocol", *command],
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")},
        check=True,
        capture_output=True,
    )
    (folder / "stderr.txt").write_bytes(done.stderr)
    return sum(os.times()[2:4]) - sum(start[2:4])


def compile_times_s(log):
    """Each compilation that a process reported under JAX_LOG_COMPILES=1."""
    return [float(x) for x in re.findall(r"Finished XLA compilation of .* in ([\d.e-]+) sec", log)]


def seconds(function, *arguments):
    """The best time of the calls that fit in a fifth of a second."""
    best = np.inf
    deadline = time.perf_counter() + 0.2
    while (start := time.perf_counter()) < deadline:
        jax.block_until_ready(function(*arguments))
        best = min(best, time.perf_counter() - start)
    return best


def save(name, results, quiet=False):
    cpuinfo = Path("/proc/cpuinfo")
    match = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    machine = {
        "processor": match[1] if match else platform.processor(),
        "cores": len(os.sched_getaffinity(0)) if cpuinfo.exists() else os.cpu_count(),
        "python": platform.python_version(),
        "jax": metadata.version("jax"),
    }
    if jax.default_backend() == "gpu":
        machine["gpu"] = jax.devices()[0].device_kind
    text = json.dumps({"machine": machine, **results}, indent=2, default=float)
    text = re.sub(r"\d+\.\d{5,}(e-?\d+)?", lambda number: f"{float(number[0]):.4g}", text)
    (HERE.parent / "results" / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    if not quiet:
        print(text)
