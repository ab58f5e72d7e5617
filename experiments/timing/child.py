"""Runs one case in a new process, and prints its figures last."""

import atexit
import json
import re
import sys
import time
from pathlib import Path

import autoprotocol

figures = {}


def timed(label, function, *arguments, **keys):
    start = time.perf_counter()
    result = function(*arguments, **keys)
    if "jax" in sys.modules:
        sys.modules["jax"].block_until_ready(result)
    figures[label] = time.perf_counter() - start
    return result


@atexit.register
def report():
    peak_kb = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print("\n" + json.dumps(figures | {"peak_mb": int(peak_kb) // 1000}))


if sys.argv[1] == "-c":
    exec(sys.argv[2], scope := {"autoprotocol": autoprotocol})
    timed("call_s", scope["call"])
    timed("next_call_s", scope["call"])
else:
    from autoprotocol.cli import main

    name = sys.argv.pop(1)
    setattr(
        autoprotocol, name, lambda *x, **k: timed("call_s", autoprotocol.__getattr__(name), *x, **k)
    )
    main()
