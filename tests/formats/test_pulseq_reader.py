import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pypulseq.compress_shape import compress_shape

from autoprotocol import InputError, Protocol, Recovery, Saturation, Segment, read_schedule
from autoprotocol.formats.pulseq.reader import read_pulseq
from autoprotocol.formats.pulseq.shapes import decode
from autoprotocol.formats.schedules import write_schedule
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.readout import Readout
from tests import examples

VERSIONS = ["pulseq", "pulseq-1.4.1", "pulseq-1.3.1"]


@given(st.integers(1, 12), st.integers(0, 1000), st.sampled_from(VERSIONS))
def test_any_schedule_survives_every_version(tmp_path, images, seed, kind):
    limits = examples.limits(images)
    schedule = examples.schedule(*np.round(examples.random_schedule(limits, seed), 3))
    schedule.b1_ut[seed % 3 :: 3] = schedule.offset_ppm[seed % 3 :: 3] = 0
    write_schedule(tmp_path / "a.seq", schedule, Acquisition(9.4), kind)
    assert_allclose(
        read_schedule(tmp_path / "a.seq", acquisition=Acquisition(9.4)),
        schedule,
        rtol=1e-5,
        atol=1e-7,
    )


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(1, 40)), min_size=1, max_size=8))
def test_shapes_that_pypulseq_packs_are_unpacked(stretches):
    samples = np.cumsum(np.repeat(*np.transpose(stretches))) / 128
    packed = compress_shape(samples)
    assert_allclose(decode(list(packed.data), len(samples), False).samples(), samples, atol=1e-6)


@pytest.fixture
def edited(tmp_path):
    def read(*pairs, **options):
        path = tmp_path / "a.seq"
        write_schedule(path, examples.schedule([1, 2]), Acquisition(3), "pulseq-1.3.1")
        path.write_text(examples.edited(path.read_text(), *pairs), newline="")
        return read_schedule(path, **options)

    return read


def test_the_blocks_win_over_the_definitions_and_line_ends_do_not_matter(edited):
    found = edited("Tsat 2 2", "Tsat 5", "B1pa 1 2", "B1pa 7 7", "\n", "\r\n")
    assert_allclose(found, examples.schedule([1, 2]), rtol=1e-5)


def test_offsets_are_those_that_the_scanner_would_play(edited):
    assert_allclose(edited(b0_t=123.25 / 42.5764).offset_ppm, 3 * 127.7292 / 123.25, rtol=1e-5)


def test_a_file_without_offsets_suits_any_field(tmp_path):
    schedule = examples.schedule([1, 0], offset_ppm=0)
    write_schedule(tmp_path / "a.seq", schedule, Acquisition(3), "pulseq")
    assert_allclose(read_schedule(tmp_path / "a.seq", b0_t=7), schedule, rtol=1e-5)


def test_every_published_file_is_read(shared):
    paths = sorted((shared / "data").glob("**/*.seq"))
    assert len(paths) > 20
    assert all(read_pulseq(path).recording for path in paths)


@pytest.mark.parametrize(
    ("pairs", "options", "message"),
    [
        (("minor 3", "minor 2"), {}, "its version is 1.2"),
        (("[VERSION]", "hello"), {}, r"its version is \?"),
        (("shape_id 2", "shape_id 9"), {}, "is missing"),
        (("num_samples 2000030", "num_samples 7"), {}, "declares 7"),
        (("42.5764", "strong"), {}, "not a readable Pulseq file"),
        (("42.5764", "nan"), {}, r"a row of \[RF\]"),
        (("\n\n[RF]", " 0\n\n[RF]"), {}, r"of \[BLOCKS\] has 9 columns, and version 1.3 has 8"),
        (("\n\n[TRAP]", " 0\n\n[TRAP]"), {}, r"of \[RF\] has 8 columns"),
        (("\n\n[ADC]", " 0\n\n[ADC]"), {}, r"of \[TRAP\] has 7 columns"),
        (("\n\n[DELAYS]", " 0\n\n[DELAYS]"), {}, r"of \[ADC\] has 7 columns"),
        (("\n\n[SHAPES]", " 0\n\n[SHAPES]"), {}, r"of \[DELAYS\] has 3 columns"),
        (("[SHAPES]", "[GRADIENTS]\n9 1 1 0 0\n[SHAPES]"), {}, r"of \[GRADIENTS\] has 5 columns"),
        (("30\n1\n", "30\n1 0\n"), {}, r"\[SHAPES\] that starts with 1 has 2 columns"),
        (("minor 3", "minor 4"), {}, "has 7 columns, and version 1.4 has 8"),
        (("[TRAP]", "[TRAP]\n1 5 10 10 10 0"), {}, "two different rows numbered 1"),
        ((), {"b0_t": 7}, "made for 3 T, but is to be played at 7 T"),
        (("FREQ", "X", "B0", "b0"), {"b0_t": 1.5}, "made for 3 T, but is to be played at 1.5 T"),
        (
            ("FREQ", "X", "B0", "Y"),
            {"b0_t": 7},
            "offsets_ppm and its pulses in Hz are made for 3 T",
        ),
        (("FREQ", "X", "B0 3", "B0 -1"), {}, "does not declare B0"),
        (("[BLOCKS]", "[NOTHING]"), {}, "no ADC"),
        (("FREQ", "X", "B0", "Y"), {}, "does not declare B0"),
        (
            (),
            {
                "acquisition": Acquisition(
                    3, Protocol([Segment([Saturation(), Readout(delay_s=0.02), Recovery()])])
                )
            },
            "excites 0.008 s after saturation",
        ),
    ],
)
def test_a_damaged_or_unsuitable_file_gets_a_message(edited, pairs, options, message):
    with pytest.raises(InputError, match=message):
        edited(*pairs, **options)
