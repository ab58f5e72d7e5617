import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol import InputError
from tests import examples, reference, scans
from tests.examples import STORED_RUN

# As many images as the run has, so that one compiled simulator serves both.
OTHER = examples.schedule(
    [0, 1.5, 1.5, *np.linspace(1, 3, 9)], 2, [0, 3.5, -3.5, *range(5, 14)], 70, 6
)
IDEAL = """\
scanner: {b0_t: 9.4}
tissue:
  water: {t1_s: 1, t2_s: 0.14}
  pools:
    amide: {shift_ppm: 3.5, concentration_mm: [0, 900], protons: 1, k_hz: 1, t1_s: 1, t2_s: 0.01}
estimate: [amide.concentration_mm]
noise: 0.01
"""


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    """Of the first two rows, from images with little noise."""
    folder, (images, given) = tmp_path_factory.mktemp("maps"), scans.measured(noise=0.05)
    given["mask"][2:] = 0
    autoprotocol.reconstruct(scans.run(), images, folder, method="least-squares", **given)
    return folder


def played(scenario=None, schedule=OTHER, **changes):
    truth = {name: x[:2].ravel() for name, x in scans.tissue()[0].items()}
    truth |= {name: np.full(40, x) for name, x in changes.items()}
    return reference.fingerprints(scenario or scans.run().scenario, schedule, truth).reshape(
        2, 20, -1
    )


def test_images_and_contrasts_are_those_of_the_true_tissue(maps, tmp_path):
    found = autoprotocol.synthesize(scans.run(), maps, tmp_path, schedule=OTHER)
    assert all(np.isnan(x[2:]).all() for x in found.values())
    assert_allclose(found["images"][:2] / 800, played(), atol=2e-3)
    assert nibabel.load(tmp_path / "images.nii.gz").shape == (24, 20, 1, 12)

    gone, off = {"amide.concentration_mm": 1e-9}, OTHER._replace(b1_ut=np.zeros(12))
    z, semisolid = played() / played(schedule=off), played(**gone) / played(schedule=off)
    assert_allclose(found["reference_minus"][:2], semisolid[..., 2], atol=2e-3)
    assert_allclose(found["apt"][:2], (semisolid - z)[..., 1], atol=2e-3)
    assert_allclose(found["mtr_asym"][:2], z[..., 2] - z[..., 1], atol=2e-3)
    assert found["apt"][:2].min() > 0.02

    ideal, image = examples.scenario(IDEAL), examples.schedule(1.5, 2, 3.5, 90)
    pool = {k: x[:2].ravel() for k, x in scans.tissue()[0].items() if k.startswith("amide")}
    drop = reference.fingerprint(ideal, image, gone) - reference.fingerprints(ideal, image, pool)
    assert_allclose(found["amide.mtr_star"][:2].ravel(), drop[:, 0], atol=3e-3)


def test_acquired_images_show_an_noe_that_the_model_lacks_at_any_gain(maps):
    more = "    noe: {shift_ppm: -3.5, f: 0.004, k_hz: 20, t1_s: 1, t2_s: 0.005}\n    mt:"
    wider = examples.scenario((scans.RUN / "scenario.yaml").read_text(), "    mt:", more)
    acquired = np.pad(played(wider), [(0, 22), (0, 0), (0, 0)])
    found = autoprotocol.synthesize(scans.run(), maps, schedule=OTHER, images=37 * acquired)
    full = played(schedule=OTHER._replace(b1_ut=np.zeros(12)))
    expected = (played(**{"amide.concentration_mm": 1e-9}) - acquired[:2]) / full
    assert_allclose(found["noe"][:2], expected[..., 2], atol=2e-3)
    assert found["difference"][:2, :, 2].max() < -0.01


def test_another_runs_maps_are_refused(maps, tmp_path):
    with pytest.raises(InputError, match="Give the run that made them"):
        autoprotocol.synthesize(STORED_RUN, maps)
    with pytest.raises(InputError, match="folder that reconstruct wrote"):
        autoprotocol.synthesize(STORED_RUN, tmp_path)
