import numpy as np
import pytest
from numpy.testing import assert_allclose

from autoprotocol import InputError
from autoprotocol.formats.volumes import read_volume
from tests.bruker import write_scan


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("slices", "path"), [(1, "."), (3, "pdata/1"), (3, "pdata/1/2dseq")])
def test_frames_get_their_own_slopes_and_keep_their_orientation(tmp_path, slices, path, transposed):
    images = np.random.default_rng(0).uniform(1, 2, (6, 4, slices, 5)) * 10.0 ** np.arange(5)
    write_scan(tmp_path, images, {"PVM_FrqWork": [400.3, 0], "Fp_TRs": [4000] * 5}, transposed)
    volume = read_volume(tmp_path / path)
    assert_allclose(volume.data, images, rtol=1e-4)
    corner = volume.header.get_best_affine() @ [4, 2, slices - 1, 1]
    assert_allclose(corner, [3 - 4 * 0.25, 5 - 2 * 0.5, 1.5 * (slices - 1), 1])
    assert volume.played.frequency_mhz == 400.3
    assert volume.played.columns["tr_ms"].tolist() == [4000] * 5


def test_a_cut_off_file_gets_a_message(tmp_path):
    write_scan(tmp_path, np.ones((6, 4, 1, 5)), {"PVM_FrqWork": [400.3]})
    (tmp_path / "pdata/1/2dseq").write_bytes(b"\0" * 100)
    with pytest.raises(InputError, match="2dseq: not a readable Bruker"):
        read_volume(tmp_path)
