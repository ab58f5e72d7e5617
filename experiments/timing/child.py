"""Runs one case in a new process, and prints its metrics last."""

import atexit
import json
import re
import runpy
import sys
import time
from pathlib import Path

import autoprotocol

metrics = {}


def timed(label, function, *arguments, **keys):
    start = time.perf_counter()
    result = function(*arguments, **keys)
    if "jax" in sys.modules:
        sys.modules["jax"].block_until_ready(result)
    metrics[label] = time.perf_counter() - start
    return result


@atexit.register
def report():
    peak_kb = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print("\n" + json.dumps(metrics | {"peak_mb": int(peak_kb) // 1000}))


if sys.argv[1] == "-c":
    exec(sys.argv[2], scope := {"autoprotocol": autoprotocol})
    timed("call_s", scope["call"])
    timed("next_call_s", scope["call"])
else:
    name = sys.argv.pop(1)
    setattr(
        autoprotocol, name, lambda *x, **k: timed("call_s", autoprotocol.__getattr__(name), *x, **k)
    )
    runpy.run_module("autoprotocol", run_name="__main__")
