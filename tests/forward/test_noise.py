import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from autoprotocol import RicianNoise

SD = 0.02
NOISE = RicianNoise(SD)
SNR = np.linspace(0, 25, 101)


@pytest.mark.parametrize("kind", [np.asarray, jnp.asarray], ids=["numpy", "jax"])
def test_the_mean_its_inverse_and_the_variance_are_scipys(kind):
    rice = stats.rice(SNR, scale=SD)
    assert_allclose(NOISE.mean(kind(SD * SNR)), rice.mean(), atol=1e-4 * SD)
    assert_allclose(NOISE.variance(kind(SD * SNR)), rice.var(), rtol=3e-4)
    assert_allclose(NOISE.signal_of_mean(kind(rice.mean()[1:])), SD * SNR[1:], atol=1e-3 * SD)
    assert not NOISE.signal_of_mean(kind([0, 1.25 * SD])).any()


def test_draws_follow_scipys_distribution():
    draws = NOISE.sample(jax.random.key(0), jnp.tile(jnp.array([0, 1.5 * SD]), (5000, 1)))
    for snr, column in zip([0, 1.5], np.transpose(draws)):
        assert stats.kstest(column, stats.rice(snr, scale=SD).cdf).pvalue > 0.01


@pytest.mark.parametrize("snr", [0, 0.1, 0.7, 2, 6, 30])
def test_the_fisher_weight_is_the_scores_standard_deviation(snr):
    m = np.linspace(max(snr - 10, 0), snr + 10, 4001)
    score = m * special.i1e(m * snr) / special.i0e(m * snr) - snr
    information = np.trapezoid(stats.rice.pdf(m, snr) * score**2, m) / SD**2
    assert_allclose(NOISE.fisher_weight(np.array(snr * SD)) ** 2, information, rtol=3e-4)
