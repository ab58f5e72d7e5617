import dataclasses

import jax
import numpy as np
import pytest

import autoprotocol
from autoprotocol import InputError
from autoprotocol.estimators import dictionary
from autoprotocol.estimators.likelihood import Likelihood, one_scale
from autoprotocol.estimators.opposite_offsets import paired_scales
from autoprotocol.estimators.voxels import Voxels, joined
from autoprotocol.forward.batches import simulator
from tests import examples, scans


@pytest.mark.parametrize("match", ["dot-product", "euclidean"])
def test_matching_in_blocks_finds_what_a_brute_force_search_does(match, monkeypatch):
    run, signals = scans.run(), scans.measured(m0=1, noise=1 / 800)[0].reshape(-1, 12)
    model = dataclasses.replace(run.scenario.model, known=())
    scales = one_scale(12) if match == "dot-product" else None
    likelihood = Likelihood(model, simulator(run.scenario.model, run.schedule), scales)
    monkeypatch.setattr(dictionary, "_BLOCK_NUMBERS", 12 * 2000)
    own = dictionary.Dictionary(likelihood, jax.random.key(0), 5000)
    assert [len(block.signals) for block in own.blocks()] == [1666, 1667, 1667]

    values, entries = joined(own.blocks())
    entries = entries.astype(float)
    if scales is None:
        best = np.linalg.norm(signals[:, None] - entries, axis=-1).argmin(axis=1)
    else:
        best = (signals @ (entries.T / np.linalg.norm(entries, axis=1))).argmax(axis=1)
    voxels = Voxels(signals, {}, np.ones(480), np.arange(480))
    found = own.match(lambda: [voxels.of(slice(100)), voxels.of(slice(100, None))], 480)
    assert np.array_equal(found["amide.k_hz"], values["amide.k_hz"][best])


def test_zhous_match_is_blind_to_what_attenuates_both_signs_of_an_offset():
    run, truth = scans.run(), scans.tissue()[0]
    images, given = scans.measured()
    keys = {"method": "dictionary", "match": "zhou", "entries": 2**14, "noise": 0.003} | given
    maps = autoprotocol.reconstruct(run, images, **keys).arrays
    assert "mt.f" not in maps
    assert np.corrcoef(maps["amide.k_hz"].flat, truth["amide.k_hz"].flat)[0, 1] > 0.7
    weaker = images * np.array([1, 0.9, 0.9, 0.8, 0.8, 0.6, 0.6, 0.7, 0.7, 0.5, 0.9, 1])
    again = autoprotocol.reconstruct(run, weaker, **keys).arrays
    assert np.mean(again["amide.k_hz"] == maps["amide.k_hz"]) > 0.99


def test_zhous_match_needs_opposite_offsets():
    with pytest.raises(InputError, match="pairs of images"):
        paired_scales(examples.schedule([1, 2], offset_ppm=[3, -3]))
