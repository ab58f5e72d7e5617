"""How long the clinical templates take to optimize, beside their continuous-wave counterparts."""

import json
import tempfile
from pathlib import Path

from common import save, timed_run

import autoprotocol


def timed(template):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        time_s = timed_run(autoprotocol.init(template, folder / "scenario.yaml"), folder)
        metrics = json.loads((folder / "run" / "metrics.json").read_text())
    return {"cpu_seconds": time_s, "nrmse": metrics["nrmse"], "warnings": metrics["warnings"]}


def main():
    results = {}
    for template in ("larginine", "brain-amide"):
        wave = timed(template)
        pulsed = timed(f"{template}-3t")
        pulsed["ratio"] = pulsed["cpu_seconds"] / wave["cpu_seconds"]
        results |= {template: wave, f"{template}-3t": pulsed}
    save("clinical", results)


if __name__ == "__main__":
    main()
