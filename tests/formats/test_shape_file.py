import numpy as np
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol import InputError
from autoprotocol.scenario.file import dump_scenario
from tests import examples


def loaded(tmp_path, text, keys=""):
    (tmp_path / "pulse.txt").write_bytes(text.encode())
    path = tmp_path / "scenario.yaml"
    path.write_text(f"{examples.TWO_POOLS}saturation: {{pulse: pulse.txt{keys}}}\n")
    return autoprotocol.load_scenario(path)


@pytest.mark.parametrize(
    "text",
    [
        "0.25\n1\n-0.5\n0.25",
        "\ufeff# mine\r\nAmplitude\r\n25\r\n\r\n100\r\n-50\r\n25\r\n",
        "Gaussian pulse (Siemens)\n25 %\n100 %\n-50 %\n25 %",
        "amplitude\n250.0\n1'000\n-500\n250",
        "Amplitude [a.u.]\tPhase\n\t°\n1\t0\n4\t0\n2\t180\n1\t0\n",
        "```\n０．２５\n1\n-0.5\n0.25\n```",
        "amplitude,phase_deg\n1,0\n4,0\n2,180\n1,0\n",
        "Phase (rad);Amplitude\n0;0,25\n0;1\n3,14159265;0,5\n0;0,25\n",
    ],
)
def test_a_shape_is_read_at_any_scale_and_stays_in_the_scenario(tmp_path, text):
    scenario = loaded(tmp_path, text)
    expected = np.array([1, 4, -2, 1]) / np.sqrt(5.5)
    assert_allclose(scenario.protocol.segments[0].saturation.shape.values, expected, atol=1e-6)
    (tmp_path / "pulse.txt").unlink()
    assert examples.scenario(dump_scenario(scenario)).acquisition == scenario.acquisition


def test_a_finely_sampled_gaussian_is_the_built_in_one_and_the_error_falls_with_the_step(tmp_path):
    t = (np.arange(4000) + 0.5) / 4000 - 0.5
    text = "\n".join(map(str, np.cos(np.pi * t) ** 2 * np.exp(-0.04 * np.pi * t**2)))
    keys, schedule = ", pulse_s: 0.004, isochromats: 1", examples.schedule(3, 0.02, 0.3, 90)
    own = autoprotocol.simulate(loaded(tmp_path, text, keys), schedule)[0, 0]
    built_in = (
        examples.scenario(
            f"{examples.TWO_POOLS}saturation: {{pulse: gaussian, samples: {n}{keys}}}"
        )
        for n in (10, 20, 40)
    )
    errors = np.array([autoprotocol.simulate(x, schedule)[0, 0] - own for x in built_in])
    assert_allclose(errors[:-1] / errors[1:], 4, rtol=0.15)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.1 0\n0.5 90\n", "no heading says"),
        ("0,1\n0,5\n", "decimals with a point"),
        ("time,amplitude\n0,0.1\n1,0.5\n", "no heading says"),
        ("0.1\nn/a\n0.3\n", r"pulse.txt:2"),
        ("4\n0.1\n1\n1\n0.1\n", "looks like a count"),
        ("amplitude (dB)\n-6\n0\n", "'dB' is not a unit"),
        ("amplitude,phase\n1,0\n1,3\n", "the phase has no unit"),
        ("phase\n1\n3\n", "none names amplitude"),
        ("0.1x\n0.5\n", r"pulse.txt:1"),
        ("about 0.1\n0.5\n", r"pulse.txt:1"),
        ("amplitude\nit is 0.1\n0.5\n", r"pulse.txt:2"),
        ('amplitude\n""\n0.5\n', r"pulse.txt:2"),
        ("0\n0\n", "all 0"),
        ("", "no rows of numbers"),
    ],
)
def test_an_ambiguous_shape_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        loaded(tmp_path, text)
