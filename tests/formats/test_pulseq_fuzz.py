"""Any Pulseq file gives a result or an InputError, in bounded time and memory."""

import contextlib
import random
import time
import tracemalloc

import numpy as np
import pytest

import autoprotocol as ap
from autoprotocol import InputError
from autoprotocol.schedule import power
from autoprotocol.schedule.record import unphysical
from tests import examples, protocols

pytestmark = pytest.mark.filterwarnings("ignore:.*(v141|1.4.1|signature):UserWarning")

WORDS = [
    *("", "0", "1", "2", "3", "-1", "-2", "0.5", "1e-9", "1e-300", "1e9", "1e12", "-1e12", "1e300"),
    *("4000000", "99999999999", "9" * 400, "nan", "inf", "x", "#", "\n", "\0", "[RF]", "shape_id"),
]
DEFINITIONS = [
    *("B0", "FREQ", "Tsat", "offsets_ppm", "readout_flip_deg", "readout_s", "readout_pulses"),
    *("dummy_images", "RadiofrequencyRasterTime", "BlockDurationRaster", "GradientRasterTime"),
]
SCANNER = ap.Scanner(3.0)
MOST_CPU_S = 5
MOST_BYTES = 1.5e9


def sample_texts(folder):
    """Files of each version, from pypulseq and from the exporter."""
    epi = examples.scenario(f"{examples.TWO_POOLS}readout: {{kind: epi, matrix: 8}}").acquisition
    train = ap.Saturation(0.02, 0.01, ap.Shape.of([1, 2j, 3, 2, 1]), spoiled=True)
    mixed = protocols.acquisition([ap.T2Preparation()], [train])
    schedule = protocols.schedule_for(mixed)
    paths = [
        protocols.write_preparation_file(folder / "0.seq"),
        protocols.write_preparation_file(folder / "1.seq", v141=True),
        ap.export(schedule, "pulseq-hybrid-1.3.1", folder / "2.seq", mixed),
        ap.export(schedule, "pulseq-hybrid", folder / "3.seq", mixed),
        ap.export(schedule, "pulseq-1.4.1", folder / "4.seq", ap.Acquisition(3.0)),
        ap.export(schedule, "pulseq-hybrid", folder / "5.seq", ap.Acquisition(3.0, dummy_images=1)),
        ap.export(schedule.rows(slice(2)), "pulseq", folder / "6.seq", epi._replace(b0_t=3.0)),
    ]
    return [path.read_text() for path in paths]


def mutated(text, rng):
    """Change, scale, drop, repeat or move words and lines, or set a definition."""
    lines = text.splitlines()
    for _ in range(rng.choice([1, 1, 2, 4])):
        # Rows of several words are the events, which long shapes would outnumber.
        weights = [0 if line.startswith("#") else 0.2 + len(line.split()) // 2 for line in lines]
        index, other = rng.choices(range(len(lines)), weights, k=2)
        words = lines[index].split() or [""]
        position = rng.randrange(len(words))
        match rng.randrange(10):
            case 0:
                del lines[index : index + rng.choice([1, 5, 1000])]
            case 1:
                lines[index:index] = lines[other : other + 3] * rng.choice([1, 2, 50])
            case 2:
                values = " ".join(rng.choices(WORDS, k=rng.choice([1, 1, 2, 4])))
                lines += ["[DEFINITIONS]", f"{rng.choice(DEFINITIONS)} {values}"]
            case 3 | 4:
                with contextlib.suppress(ValueError):
                    factor = rng.choice([-1, 1e-6, 0.5, 2, 1e3, 1e6])
                    words[position] = f"{float(words[position]) * factor:.12g}"
                lines[index] = " ".join(words)
            case _:
                words[position] = rng.choice(WORDS)
                lines[index] = " ".join(words)
        lines.append("")
    return "\n".join(lines)


def segment_or_none(path):
    """Read a file in both ways, and check what they return."""
    with contextlib.suppress(InputError):
        assert not (problem := unphysical(ap.read_schedule(path, b0_t=3))), problem
    try:
        segment = ap.read_segment(path, SCANNER)
    except InputError as error:
        if str(path) not in str(error):
            raise
        return None
    schedule = segment.playback.schedule
    assert not (problem := unphysical(schedule)), problem
    assert np.isfinite(power.measures(schedule, protocols.acquisition(segment))).all()
    return segment


def signals_of(segment):
    scenario = examples.scenario(examples.TWO_POOLS, "9.4", "3")
    protocol = ap.Protocol([ap.Segment(segment.blocks, segment.images, isochromats=1)])
    return ap.simulate(scenario, segment.playback.schedule, protocol=protocol)


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    return sample_texts(tmp_path_factory.mktemp("samples"))


def test_a_mutated_file_is_read_or_refused_in_bounded_time(tmp_path, texts):
    rng = random.Random(0)
    path = tmp_path / "a.seq"
    segments = []
    for index in range(420):
        path.write_text(mutated(texts[index % len(texts)], rng))
        start_s = time.process_time()
        segments.append(segment_or_none(path))
        assert time.process_time() - start_s < MOST_CPU_S
    read = [segment for segment in segments if segment]
    assert 50 < len(read) < 370
    for segment in read[:2]:
        assert (np.abs(signals_of(segment)) <= 1.001).all()


def with_long_shapes(count, section):
    """A few kB, which hold this many ramps of four million samples."""
    keys = range(1, count + 1)
    rows = {
        "RF": ("{0} 0 {0} 0 0 0 0 0", "{0} 10 {0} {0} 0 0 0"),
        "GRADIENTS": ("{0} 0 0 {0} {0} {0} 0 0", "{0} 10 {0} 0"),
    }[section]
    return "\n".join(
        [
            "[VERSION]\nmajor 1\nminor 3\n[ADC]\n1 1 1000000 0 0 0\n[BLOCKS]",
            *map(rows[0].format, keys),
            f"0 0 0 0 0 0 1 0\n[{section}]",
            *map(rows[1].format, keys),
            "[SHAPES]",
            *(f"shape_id {key}\nnum_samples 4000000\n{key}e-9\n{key}e-9\n3999998" for key in keys),
        ]
    )


@pytest.mark.parametrize("section", ["RF", "GRADIENTS"])
def test_a_small_file_cannot_ask_for_unbounded_memory(tmp_path, section):
    (tmp_path / "a.seq").write_text(with_long_shapes(200, section))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="samples"):
            ap.read_segment(tmp_path / "a.seq", SCANNER)
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()
