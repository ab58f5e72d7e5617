import numpy as np
import pytest

from autoprotocol.estimators.background import foreground


@pytest.mark.parametrize(("filled", "noise"), [(0.002, 0.01), (0.05, 0.08), (0.3, 0.01), (1, 0.08)])
def test_finds_an_object_of_any_size_and_uneven_brightness(filled, noise):
    rng = np.random.default_rng(0)
    inside = np.arange(5000) < 5000 * filled
    clean = (inside * rng.uniform(0.6, 1.4, 5000))[:, None]
    images = np.hypot(
        clean + noise * rng.normal(size=(5000, 30)), noise * rng.normal(size=(5000, 30))
    )
    assert np.array_equal(foreground(700 * np.sqrt((images**2).mean(axis=1)), noise), inside)
