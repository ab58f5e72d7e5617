"""Every command and public function on a small and a large input, and growth at ten times the size.

Each case runs in a new process: cold, with no compiled code, and then warm. Give the starts of
cases' names to measure only those again. It needs Linux.
"""

import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
import time

from common import HERE, RUNS, compile_times_s, kept_run, save
from timing import cases, inputs

import autoprotocol

FOLDER = RUNS / "timing"


def measured(arguments, cache):
    settings = {
        "JAX_COMPILATION_CACHE_DIR": cache,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_LOG_COMPILES": "1",
    }
    command = [sys.executable, HERE / "timing" / "child.py", *arguments]
    start = time.perf_counter()
    cpu_s = sum(os.times()[2:4])
    done = subprocess.run(
        command, cwd=FOLDER, env=os.environ | settings, capture_output=True, text=True
    )
    wall_s = time.perf_counter() - start
    assert done.returncode == 0, done.stderr[-2000:]
    compiled = compile_times_s(done.stderr)
    return json.loads(done.stdout.splitlines()[-1]) | {
        "wall_s": wall_s,
        "busy_cores": (sum(os.times()[2:4]) - cpu_s) / wall_s,
        "compile_s": sum(compiled),
        "compilations": len(compiled) - done.stderr.count("compilation cache hit"),
    }


def command(line):
    name = line.split()[0]
    return [cases.FUNCTION_OF.get(name, name), *line.split()]


def every_case():
    for size, voxels in cases.VOXELS.items():
        for name, line in cases.COMMANDS.items():
            yield f"{size}: {name}", command(line.format(size))
        for name, code in cases.FUNCTIONS.items():
            setup = cases.SETUP.format(size, voxels) * ("scenario," in code)
            yield f"{size}: {name}()", ["-c", setup + code.format(size)]
    pairs = {name: [["-c", x] for x in pair] for name, pair in cases.GROWTH.items()}
    pairs |= {name: map(command, pair) for name, pair in cases.GROWTH_OF_COMMANDS.items()}
    for name, pair in pairs.items():
        yield from zip((f"growth: {name}, {size}" for size in ("usual", "tenfold")), pair)


def check_that_all_are_listed():
    usage = subprocess.check_output([sys.executable, "-m", "autoprotocol", "--help"], text=True)
    commands = set(re.findall(r"^  (\S+)", usage.partition("Commands:")[2], re.MULTILINE))
    functions = {x for x in autoprotocol.__all__ if inspect.isfunction(getattr(autoprotocol, x))}
    listed = {cases.FUNCTION_OF.get(name, name) for name in cases.COMMANDS} | {*cases.FUNCTIONS}
    assert commands == {*cases.COMMANDS}, commands ^ {*cases.COMMANDS}
    assert functions == listed, functions ^ listed


def main():
    check_that_all_are_listed()
    FOLDER.mkdir(parents=True, exist_ok=True)
    inputs.make(FOLDER)
    usual = autoprotocol.load_scenario(FOLDER / "usual.yaml")
    kept_run(
        "timing/usual-run", usual, autoprotocol.read_schedule(FOLDER / "usual.csv"), effort=0.1
    )
    file = HERE.parent / "results" / "interfaces.json"
    same = {}
    results = json.loads(file.read_text())["cases"] if file.exists() and sys.argv[1:] else {}
    for name, arguments in every_case():
        if name.startswith(tuple(sys.argv[1:] or [""])):
            if (key := tuple(arguments)) not in same:
                with tempfile.TemporaryDirectory() as cache:
                    same[key] = {run: measured(arguments, cache) for run in ("cold", "warm")}
            results[name] = same[key]
            print(name, *(f"{x['wall_s']:.1f} s" for x in same[key].values()), flush=True)
            save("interfaces", {"cases": results}, quiet=True)


if __name__ == "__main__":
    main()
