"""Any formula, table or pool file gives a result or a clear refusal, in bounded time and memory.

For a longer pass, set AUTOPROTOCOL_FUZZ to a multiple of the usual count.
"""

import os
import random
import re
import time
import tracemalloc

import numpy as np
import pytest

import autoprotocol
from autoprotocol import InputError, Prior
from autoprotocol.scenario.file import load_tissue
from tests import examples

SCALE = int(os.environ.get("AUTOPROTOCOL_FUZZ", "1"))
MAX_CPU_S = 10
MAX_BYTES = 100e6
WORDS = [
    *("", "0", "1", "-1", "0.5", "1e-300", "1e38", "1e300", "1e999", "nan", ".inf", "9" * 400),
    *(
        "x",
        "ph",
        "a.f",
        "water.t1_s",
        "exp",
        "log(",
        "sqrt",
        "ms",
        "%",
        "true",
        "~",
        "1/0",
        "²",
        "٣",
    ),
    *(
        "**",
        "<<",
        "&a",
        "*a",
        "!!set ",
        "!!omap ",
        "!!binary ",
        "!!int ",
        "- ",
        ": ",
        "2001-02-30",
        "\ufeff",
        "\u2028",
    ),
    *"+-*/()[]{}\"'#,;.:?|\\ \t\r\n\0",
]
VALUES = {"ph": (6, 7.6), "x": (-1, 1), "water.t1_s": (1, 2), "water.t2_s": 0.1}
POOL = {"a.shift_ppm": 3, "a.f": (0, 0.01), "a.k_hz": 50, "a.t1_s": 1, "a.t2_s": 0.04}


def numbers_of(prior):
    return [[x.low, x.middle, x.high, x.spread] for x in prior.marginals.values()]


def read_formula(path):
    return numbers_of(Prior(VALUES | POOL | {"y": path.read_text("utf-8", "replace")}))


def read_samples(path):
    keys = examples.ph_scenario(estimate=["ph"])
    keys["tissue"] |= {"samples": path, "water": {"t1_s": 2, "t2_s": 0.1}}
    prior = autoprotocol.load_scenario(keys).prior
    return np.append(numbers_of(prior), np.linalg.inv(prior.moments().covariance))


def read_schedule(path):
    return autoprotocol.read_schedule(path, b0_t=9.4)


def read_tissue(path):
    return numbers_of(load_tissue(path)[0].prior)


POOL_FILE = """\
water_pool: {f: 1.0, r1: 0.5, t2: 80e-3}
mt_pool: {f: 11.1 / 111, t1: 1, t2: 10e-6, k: 23, dw: -2, lineshape: SuperLorentzian}
cest_pool:
  amide: {f: 0.002, t1: 1.3, r2: 10, k: 30, dw: 3.5}
b0: 3
gamma: 267.5153
rel_b1: 1
max_pulse_samples: 200
"""
SCENARIO = """\
scanner: {b0_t: 7}
variables: {ph: [6, 7.6], x: {log: [1, 2]}, y: a.f * a.k_hz}
tissue:
  pools:
    a: {shift_ppm: 4, concentration_mm: 9 * x, protons: 2, k_hz: 10 ** (ph - 5), t1_s: 1}
  samples: {water.t1_s: [1, 2, 1.5], water.t2_s: 0.1 0.2 0.12}
  classes:
    white: {share: 2, a.t2_s: [0.01, 0.02]}
    grey: {share: 1, a: {t2_s: {normal: {mean: 0.1, sd: 0.01}}}}
estimate: [y]
known: {ph: {absolute_error: 0.1}}
noise: 0.01
"""
PARSERS = {
    "formula.txt": (
        read_formula,
        "300 * 10 ** (ph - 6.8) / sqrt(2 + x) - exp(-a.f) * log(ph)",
        300,
    ),
    "samples.csv": (
        read_samples,
        "id,water.t1_s,water T2 (ms),ph\n1,1.1,60,7\n2,1.8,100,6.5\n3,1.3,70,7.2\n4,2,90,7\n",
        100,
    ),
    "schedule.csv": (read_schedule, (examples.STORED_RUN / "schedule.csv").read_text(), 150),
    "schedule.txt": (read_schedule, (examples.STORED_RUN / "schedule.txt").read_text(), 150),
    "pools.yaml": (read_tissue, POOL_FILE, 100),
    "scenario.yaml": (read_tissue, SCENARIO, 60),
}
"""The reader of each kind of file, a valid one, and how many mutations of it to try."""


def mutated(text, rng):
    """Change a few words, and sometimes a byte or the end."""
    words = re.findall(r"[\w.]+|\W", text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        i = rng.randrange(len(words))
        new = rng.choice([rng.choice(WORDS), rng.choice(WORDS), rng.choice(words)])
        words[i] = rng.choice([new, new, words[i] + new, words[i] * rng.choice([2, 30])])
    data = bytearray("".join(words).encode())
    if rng.random() < 0.1:
        data[rng.randrange(len(data))] = rng.randrange(256)
    return data[: rng.randrange(len(data))] if rng.random() < 0.05 else data


def is_read(read, path, data):
    """Whether these bytes give a result. Otherwise they must be refused in a few sentences."""
    path.write_bytes(data)
    start_s = time.thread_time()
    try:
        result = read(path)
    except InputError as error:
        result = str(error)
    except Exception as error:
        error.add_note(f"The input was {bytes(data[:2000])!r}")
        raise
    assert time.thread_time() - start_s < MAX_CPU_S, data[:200]
    if isinstance(result, str):
        assert len(result) < 2000, data[:200]
        assert result.endswith((".", "?")), result
        return False
    assert np.isfinite(result).all(), data[:2000]
    return True


@pytest.mark.parametrize("name", PARSERS)
def test_a_mutated_input_gives_finite_numbers_or_a_refusal(tmp_path, name):
    read, text, count = PARSERS[name]
    path = tmp_path / name
    rng = random.Random(0)
    assert is_read(read, path, text.encode())
    outcomes = {is_read(read, path, mutated(text, rng)) for _ in range(count * SCALE)}
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", PARSERS)
def test_a_repeated_word_takes_bounded_time_and_memory(tmp_path, name):
    read, text, _ = PARSERS[name]
    rng = random.Random(0)
    for word in rng.sample(WORDS, min(6 * SCALE, len(WORDS))):
        at = rng.randrange(len(text))
        data = text[:at] + word * (9000 // (len(word) or 1)) + text[at:]
        tracemalloc.start()
        try:
            is_read(read, tmp_path / name, data.encode())
            assert tracemalloc.get_traced_memory()[1] < MAX_BYTES, word
        finally:
            tracemalloc.stop()
