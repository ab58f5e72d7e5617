import numpy as np
from numpy.testing import assert_array_equal

import autoprotocol as ap
from autoprotocol.design.moves import mutate


def test_moves_keep_each_image_in_its_segment():
    counts = {"first": 4, "held": 2, "last": 6}
    protocol = ap.Protocol([ap.Segment(images=n, name=name) for name, n in counts.items()])
    space = ap.DesignSpace.of(
        protocol,
        ap.Scanner(3),
        max_time_s=100,
        segments={"held": {"b1_ut": 1}},
        b1_ut=(0, 4),
        tsat_s=1,
        offset_ppm=3,
        flip_deg=90,
        trec_s=1,
    )
    point = np.tile(2.0 + np.arange(12), (5, 1))
    rng = np.random.default_rng(0)
    children = np.array([mutate(None, space, point, rng)[0] for _ in range(200)])
    assert_array_equal(np.unique(children[:, 4:6], axis=0), [[6, 7]])
    for segment in (slice(0, 4), slice(6, 12)):
        copied = children[:, segment][children[:, segment] > 1]  # a replaced image is below 1
        assert set(copied) == set(point[0, segment])
        assert (children[:, segment] != point[0, segment]).any(axis=0).all()
