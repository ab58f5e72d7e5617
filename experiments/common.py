"""Where experiments find their inputs and put their results."""

import json
import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

import autoprotocol

HERE = Path(__file__).parent


def benchmark(name):
    return autoprotocol.load_scenario(HERE / "scenarios" / f"{name}.yaml")


def shared():
    if folder := os.environ.get("AUTOPROTOCOL_SHARED"):
        return Path(folder)
    sys.exit("Skipped: set AUTOPROTOCOL_SHARED to the folder of outside reference files.")


def save(name, results):
    cpuinfo = Path("/proc/cpuinfo")
    found = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    machine = {
        "processor": found[1] if found else platform.processor(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "jax": metadata.version("jax"),
    }
    text = json.dumps({"machine": machine, **results}, indent=2, default=float)
    text = re.sub(r"\d+\.\d{5,}(e-?\d+)?", lambda number: f"{float(number[0]):.4g}", text)
    (HERE.parent / "results" / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    print(text)
