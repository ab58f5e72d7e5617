import numpy as np
import pytest
from numpy.testing import assert_allclose

from autoprotocol import InputError
from autoprotocol.formats.calibration import read_calibration


@pytest.mark.parametrize(
    "text",
    [
        "pH,k_hz\n6,60\n7,150\n",
        "\ufeffMy phantom\r\nk (1/s);pH\r\n150;7,0\r\n\r\n60;6,0\r\n",
        "6\t60\n7\t150",
    ],
)
def test_base_catalysis_is_followed_between_and_beyond_the_rows(tmp_path, text):
    (tmp_path / "ph.csv").write_text(text, encoding="utf-8", newline="")
    ph = np.array([5.5, 6.4, 7.3])
    found = read_calibration(tmp_path / "ph.csv")(np.array([*50 + 10 ** (ph - 5), 40, np.nan]))
    assert_allclose(found, [*ph, np.nan, np.nan], rtol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "6,60",
        "60,6\n150,7",
        "6,150\n7,60",
        "6,60\n7,x",
        "pH,k\nn/a,9\n6,60\n7,150",
        "6,60,1\n7,150,1",
    ],
)
def test_another_table_is_refused(tmp_path, text):
    (tmp_path / "ph.csv").write_text(text)
    with pytest.raises(InputError, match=r"ph\.csv.* pH"):
        read_calibration(tmp_path / "ph.csv")
