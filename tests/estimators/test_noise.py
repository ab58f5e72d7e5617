import numpy as np
import pytest

import autoprotocol
from tests import scans

COPIES = 8


def coverage(maps, rows=slice(None)):
    """Of one and two deviations, for each parameter."""
    truth = {name: np.tile(x, (COPIES, 1)) for name, x in scans.tissue()[0].items()}
    names = scans.run().scenario.estimate
    away = np.array([(abs(maps[n] - truth[n]) / maps[f"{n}_sd"])[rows].ravel() for n in names])
    return np.array([np.mean(away < 1, axis=1), np.mean(away < 2, axis=1)])


@pytest.mark.parametrize("noise", [0.5, 1, 2])
def test_intervals_cover_68_and_95_percent_at_half_and_twice_the_noise(noise):
    images, given = scans.measured(noise=noise, copies=COPIES)
    found = autoprotocol.reconstruct(scans.run(), images, **given)
    assert found.summary["noise"] == pytest.approx(0.003 * noise, rel=0.05)
    assert np.all(abs(coverage(found.arrays) - [[0.683], [0.954]]) < 0.03)
    assert found.summary["unexplained"] < 0.025 * found.summary["voxels"]


@pytest.mark.parametrize("is_noise_shaded", [False, True])
def test_intervals_hold_in_bright_and_dim_parts_of_a_shaded_image(is_noise_shaded):
    shade = np.repeat([1.6, 0.6], 12 * COPIES)[:, None] * np.ones(20)
    images, given = scans.measured(m0=800 * (1 if is_noise_shaded else shade), copies=COPIES)
    images *= shade[..., None] if is_noise_shaded else 1
    maps = autoprotocol.reconstruct(scans.run(), images, **given).arrays
    for half in (shade > 1, shade < 1):
        assert np.all(abs(coverage(maps, half)[0] - 0.683) < 0.05)


def test_a_wrong_model_does_not_pass_for_noise():
    images, given = scans.measured()
    images[..., 3] *= 0.94
    found = autoprotocol.reconstruct(scans.run(), images, **given)
    assert found.summary["noise"] < 1.5 * 0.003
    assert "does not explain" in found.warnings[0]


def test_a_stated_noise_is_used_and_bayes_infers_the_true_one():
    images, given = scans.measured(noise=2)
    found = autoprotocol.reconstruct(scans.run(), images, method="bayes", noise=0.003, **given)
    assert found.summary["noise"] == 0.003
    assert 1.3 * 0.003 < np.median(found.arrays["noise"]) < 2 * 0.003
    assert np.corrcoef(found.arrays["free_energy"].flat, found.arrays["residual"].flat)[0, 1] < -0.8
