"""A whole volume beside its files' own reading and writing, and matching beside a NumPy product."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import ClassVar

import nibabel
import numpy as np
from common import benchmark, kept_run, noisy, rival, save

import autoprotocol

SHAPE = (256, 256, 100)
MATCHES = ((2**17, 2**14), (2**20, 2**14), (2**20, 2**10))  # entries, voxels
# A child's peak memory starts at its parent's, so a small parent stands in between.
WATCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command(*arguments):
    """Its seconds, and its peak memory in GB."""
    line = [sys.executable, "-m", "autoprotocol", *map(str, arguments), "--force"]
    start = time.perf_counter()
    process = subprocess.run([sys.executable, "-c", WATCH, *line], capture_output=True, check=True)
    return {
        "seconds": time.perf_counter() - start,
        "peak_gb": int(process.stdout.split()[-1]) / 1e6,
    }


def write_scans(run, folder):
    """Every voxel is tissue, with its own noise. One slice is saved apart."""
    rng = np.random.default_rng(0)
    truth = autoprotocol.draw_tissues(run.scenario, 256 * 256)
    clean = 3000 * np.asarray(autoprotocol.simulate(run.scenario, run.schedule, truth))
    images = np.empty((*SHAPE, run.schedule.images), np.int16, order="F")
    for index in range(SHAPE[2]):
        images[:, :, index] = (
            noisy(clean, 3000 * run.scenario.noise, rng).round().reshape(256, 256, -1)
        )
    for name, part in (
        ("scan.nii", images),
        ("scan.nii.gz", images),
        ("slice.nii", images[:64, :64, :1]),
    ):
        nibabel.Nifti1Image(part, np.eye(4)).to_filename(folder / name)


def volume(run, scan, folder):
    """The files alone are the scan and the compressed maps, through nibabel."""
    timing = command("reconstruct", run.folder, scan, "-o", folder / "maps")
    maps = [nibabel.load(x).get_fdata(dtype=np.float32) for x in (folder / "maps").glob("*.nii.gz")]
    start = time.perf_counter()
    nibabel.load(scan, mmap=False).get_fdata(dtype=np.float32)
    for values in maps:
        nibabel.Nifti1Image(values, np.eye(4)).to_filename(folder / "copy.nii.gz")
    files_s = time.perf_counter() - start
    return timing | {"files_seconds": files_s, "times_files": timing["seconds"] / files_s}


class TimedMatching(autoprotocol.DictionaryMatching):
    """Matches ready-made entries, and keeps them and the seconds that it took in `record`."""

    record: ClassVar[dict] = {}

    def prepare(self, job):
        dictionary = self.dictionary(job)
        blocks = list(dictionary.blocks())
        count = len(job.scan.chosen)
        voxels, _ = job.scan.take(np.arange(count))
        start = time.perf_counter()
        matches = dictionary.match(lambda: [voxels], count, blocks=blocks)
        self.record.update(seconds=time.perf_counter() - start, blocks=blocks, matches=matches)
        return lambda part: {name: x[part.indices] for name, x in matches.items()}


def matching(scenario, schedule, entries, count):
    """Both get the entries ready-made. Ours includes building its tree."""
    tissues = autoprotocol.draw_tissues(scenario, count, seed=1)
    clean = np.asarray(autoprotocol.simulate(scenario, schedule, tissues, "analytical"))
    measured = noisy(clean, scenario.noise, np.random.default_rng(0))
    method = TimedMatching(entries, "dot-product")
    known = {name: tissues[name] for name in scenario.known}
    autoprotocol.estimate(scenario, schedule, measured, method, known=known, solver="analytical")
    name = scenario.estimate[0]
    ours = method.record["matches"][name]
    values = np.concatenate([block.values[name] for block in method.record["blocks"]])
    signals = np.concatenate([block.signals for block in method.record["blocks"]])

    results = {"entries": entries, "voxels": count, "seconds": method.record["seconds"]}
    for kind in (np.float32, np.float64):
        start = time.perf_counter()
        unit = signals.astype(kind)
        unit = (unit / np.linalg.norm(unit, axis=1, keepdims=True)).T
        parts = np.split(measured.astype(kind), count // 64)
        best = np.concatenate([(part @ unit).argmax(axis=1) for part in parts])
        seconds = time.perf_counter() - start
        results[f"numpy_{kind.__name__}"] = {
            "times_ours": seconds / results["seconds"],
            "same_percent": 100 * np.mean(values[best] == ours),
        }
    return results


def main():
    name = "larginine-9.4t"
    run = kept_run("cohen", benchmark(name), rival(name))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_scans(run, folder)
        small = ("reconstruct", run.folder, folder / "slice.nii", "-o", folder / "small")
        command(*small, "--solver", "auto")  # fills the cache of compiled code
        results = {x: volume(run, folder / x, folder) for x in ("scan.nii.gz", "scan.nii")}
        results["ten_million_entries"] = command(
            *small, "--method", "dictionary", "--entries", 10**7
        )
    for name in ("larginine-9.4t", "brain-amide-3t"):
        results[name] = [matching(benchmark(name), rival(name), *sizes) for sizes in MATCHES]
    save("mapping-speed", results)


if __name__ == "__main__":
    main()
