import numpy as np

from autoprotocol.kspace.encoding import Frame, KSpace
from autoprotocol.kspace.recalibration import recalibrated


def test_corrected_sensitivities_explain_a_smooth_error_but_not_a_change_in_time():
    rng = np.random.default_rng(0)
    rows, columns = np.indices((16, 16)) - 8
    mask = np.hypot(rows, columns) < 6
    coils = np.exp([0.1j * rows - 0.05 * columns, 0.05 * rows + 0.1j * columns])
    images = (1 + np.arange(8)[:, None]) * rng.uniform(0.5, 1, mask.sum()).astype(np.float32)
    frames = []
    for image in images:
        points = rng.uniform(-np.pi, np.pi, (2, 200))
        waves = np.exp(-1j * np.column_stack([rows[mask], columns[mask]]) @ points)
        frames.append(Frame(((coils[:, mask] * image) @ waves).astype(np.complex64), points))

    def remaining(sensitivities, images):
        before = KSpace(frames, sensitivities, mask)
        after = recalibrated(before, images)
        return after.misfit(images, range(8))[0].sum() / before.misfit(images, range(8))[0].sum()

    assert remaining(coils * (1 + 0.02 * rows), images) < 0.01
    assert remaining(coils, images * np.float32([[1.1], [0.9]] * 4)) > 0.85
