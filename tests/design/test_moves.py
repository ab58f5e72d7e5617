import numpy as np
from numpy.testing import assert_array_equal

from autoprotocol.design.moves import mutate


def test_moves_keep_each_image_in_its_segment():
    """The design space is a stand-in, with a held segment between two learned ones."""

    class Space:
        segments = (slice(0, 4), slice(6, 12))
        shape = (5, 12)

    point = np.tile(2.0 + np.arange(12), (5, 1))
    rng = np.random.default_rng(0)
    children = np.array([mutate(None, Space(), point, rng)[0] for _ in range(200)])
    assert_array_equal(np.unique(children[:, 4:6], axis=0), [[6, 7]])
    for segment in Space.segments:
        copied = children[:, segment][children[:, segment] > 1]  # a replaced image is below 1
        assert set(copied) == set(point[0, segment])
        assert (children[:, segment] != point[0, segment]).any(axis=0).all()
