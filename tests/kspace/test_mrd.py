"""ISMRMRD and .npz raw data, against an explicit Fourier sum and measured Siemens scans."""

import io
import zipfile

import h5py
import ismrmrd
import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import binary_erosion, center_of_mass
from scipy.sparse.linalg import LinearOperator, cg

import autoprotocol
from autoprotocol import InputError
from autoprotocol.kspace.mrd import read_ismrmrd
from autoprotocol.kspace.raw import read_npz
from tests.mrd import (
    ACS,
    BOTH,
    CALIBRATION,
    CENTRE,
    LESION_MM,
    LINES,
    POSITION,
    READ_DIR,
    SAMPLES,
    SPIRAL,
    changed,
    encoding,
    from_twix,
    lines,
    truth,
    voxels_mm,
    write,
)

ALL = range(LINES)
THIRD = range(CENTRE % 3, LINES, 3)


@pytest.fixture
def read(tmp_path):
    def written_and_read(readouts, slice_index=None, **header):
        path = write(tmp_path / "scan.h5", readouts, **header)
        return read_ismrmrd(path, slice_index).checked("scan.h5")

    return written_and_read


def series(numbers=ALL, **keys):
    return lines(numbers, **keys) + lines(numbers, repetition=1, **keys)


def short_series():
    return series(range(CENTRE - 2, CENTRE + 2))


def image_error(raw):
    """The relative RMS error of the last frame's least-squares image, at its best scale."""
    model = raw.encoding(np.full(raw.frame.max() + 1, 10.0))
    last = np.array([raw.frame.max()])
    size = model.mask.sum()
    target = -model.misfit(np.zeros((1, size), np.float32), last)[1][0]
    normal = LinearOperator(
        (size, size), lambda x: model.misfit(x[None], last, False)[1][0], None, None, "f"
    )
    image = np.zeros(model.mask.shape)
    image[model.mask] = cg(normal, target, rtol=1e-4, maxiter=40)[0]
    expected = truth()
    image *= np.vdot(image, expected) / np.vdot(image, image)
    return np.linalg.norm(image - expected) / np.linalg.norm(expected)


def assert_same(raw, expected):
    for name in ("kspace", "trajectory", "frame"):
        assert_array_equal(getattr(raw, name), getattr(expected, name))


def reference(numbers=ACS, **keys):
    """A calibration scan with another contrast and another phase."""
    return lines(numbers, CALIBRATION, is_reference=True, **keys)


def embedded(gap_flags, image_flags):
    """Only the first frame has the gaps filled in, and the second has another contrast."""
    outer = [n for n in THIRD if n not in ACS]
    inner = [n for n in THIRD if n in ACS]
    return [
        *lines([n for n in ACS if n not in THIRD], *gap_flags, flip_deg=2),
        *lines(inner, *image_flags, flip_deg=2),
        *lines(outer, flip_deg=2),
        *lines(inner, *image_flags, repetition=1),
        *lines(outer, repetition=1),
    ]


SAMPLINGS = {
    "full": lambda: (series(), {}),
    "separate": lambda: (reference() + series(THIRD), {}),
    "separate, with its own contrast counter and fewer samples": lambda: (
        reference(contrast=3, samples=range(-12, 12)) + series(THIRD),
        {},
    ),
    "separate, with two echoes of opposite phase": lambda: (
        reference() + reference(contrast=1, gain=-1) + series(THIRD),
        {},
    ),
    "separate, in a wider encoding space": lambda: (
        reference(range(24), centre=12, widening=1.5, encoding_space_ref=1) + series(THIRD),
        {"encodings": encoding() + encoding(centre=12, widening=1.5)},
    ),
    "separate, numbered from 0 by Siemens": lambda: (
        reference(range(16), centre=8, is_siemens=True) + series(THIRD, is_siemens=True),
        {"vendor": "SIEMENS"},
    ),
    "embedded": lambda: (embedded([CALIBRATION], [BOTH]), {}),
    "embedded, with both flags": lambda: (embedded([CALIBRATION], [CALIBRATION, BOTH]), {}),
    "a full centre in every frame": lambda: (series(sorted({*THIRD, *ACS})), {}),
    "partial Fourier and an asymmetric echo": lambda: (
        series(range(CENTRE - 8, LINES), samples=range(-14, SAMPLES // 2)),
        {},
    ),
}


@pytest.mark.parametrize("name", SAMPLINGS)
def test_each_way_of_calibrating_gives_the_phantom_without_aliasing(read, name):
    readouts, header = SAMPLINGS[name]()
    assert image_error(read(readouts, **header)) < 0.05


def test_interleaved_frames_together_calibrate_the_coils(read):
    """Smoothing the coils over two voxels of so small a matrix leaves some error at the edges."""
    thirds = [x for n in range(3) for x in lines(range(n, LINES, 3), BOTH, repetition=n)]
    assert image_error(read(thirds)) < 0.1


def test_regular_undersampling_without_calibration_is_refused(read):
    with pytest.raises(InputError, match=r"frames together leave a gap .* Add calibration lines"):
        image_error(read(series(THIRD)))
    with pytest.raises(InputError, match="calibration readouts leave a gap"):
        image_error(read(reference(ACS[::2]) + series(THIRD)))


def test_a_lesion_in_a_siemens_scan_is_mapped_at_its_patient_coordinates(tmp_path):
    readouts = reference(is_siemens=True)
    for contrast, flip_deg in enumerate([3, 15]):
        readouts += series(THIRD, contrast=contrast, flip_deg=flip_deg, is_siemens=True)
    path = write(tmp_path / "scan.h5", readouts, "SIEMENS", flipAngle_deg=[3, 15], TR=[5])
    autoprotocol.map_dce(path, tmp_path / "maps", frame_s=3, dose=0, chains=1, effort=0.02)
    t1_map = nibabel.load(tmp_path / "maps" / "t1_s.nii.gz")
    t1_s = t1_map.get_fdata().reshape(SAMPLES, LINES)
    is_inside = binary_erosion(truth() > 0.2 * truth().max(), iterations=2)
    lesion = center_of_mass(is_inside & (t1_s > 1.2))
    ras_mm = nibabel.affines.apply_affine(t1_map.affine, [*lesion, 0])
    assert_allclose(ras_mm * [-1, -1, 1], LESION_MM, atol=2)
    assert_allclose(t1_s[tuple(np.round(lesion).astype(int))], 1.6, rtol=0.05)
    assert_allclose(np.median(t1_s[is_inside]), 0.8, rtol=0.02)


def test_voxels_of_an_oblique_slice_lie_where_the_phantom_was_sampled(read):
    affine = read(short_series()).header.get_best_affine()
    voxels = np.moveaxis(np.indices((SAMPLES, LINES, 1)), 0, -1)[:, :, 0]
    assert_allclose(
        nibabel.affines.apply_affine(affine, voxels) * [-1, -1, 1], voxels_mm(), 0, 1e-3
    )


def test_every_flag_is_used_passed_over_or_refused(read):
    plain = read(short_series())
    passed_over = {23, 24, 26, 27, 28, 29, 30, 31}
    for flag in sorted(set(range(1, 65)) - {ismrmrd.ACQ_IS_NOISE_MEASUREMENT}):
        readouts = short_series() + lines([CENTRE - 1, CENTRE + 1], flag, repetition=1)
        if flag == ismrmrd.ACQ_IS_REVERSE or 32 <= flag <= 56:
            with pytest.raises(InputError, match="2 of its readouts are"):
                read(readouts)
            continue
        raw = read(readouts)
        assert (raw.calibration is not None) == (flag == CALIBRATION)
        if flag in passed_over or flag == CALIBRATION:
            assert_same(raw, plain)
        else:
            assert len(raw.kspace) == len(plain.kspace) + 2


def test_readouts_that_are_passed_over_may_have_any_shape_and_place(read):
    flags = (ismrmrd.ACQ_IS_PHASECORR_DATA, ismrmrd.ACQ_IS_REVERSE, CALIBRATION)
    others = lines([0], *flags, samples=range(5), coils=1, slice=4, set=1, position=(9, 9, 9))
    assert_same(read(others + short_series()), read(short_series()))


def test_averages_segments_and_user_counters_stay_in_their_frame(read):
    readouts = short_series()
    for index, readout in enumerate(readouts):
        readout.idx.average = index % 2
        readout.idx.segment = readout.idx.user[5] = index + 1
    assert_same(read(readouts), read(short_series()))


def test_discarded_samples_are_cut_from_each_readout(read):
    padded = []
    for index, plain in enumerate(short_series()):
        readout = ismrmrd.Acquisition(plain.getHead())
        readout.resize(SAMPLES + 7, plain.active_channels)
        readout.data[:] = np.pad(plain.data, [(0, 0), (index, 7 - index)], constant_values=np.nan)
        padded += changed(
            [readout], discard_pre=index, discard_post=7 - index, center_sample=SAMPLES // 2 + index
        )
    assert_same(read(padded), read(short_series()))


def test_a_slice_has_its_own_position_and_calibration(read):
    other = {"slice": 1, "position": tuple(POSITION + 10), "gain": 2}
    readouts = reference() + reference(**other) + short_series() + series(ACS, **other)
    first, second = read(readouts, 0), read(readouts, 1)
    assert_allclose(second.calibration.kspace, 2 * first.calibration.kspace)
    shift = second.header.get_best_affine() - first.header.get_best_affine()
    assert_allclose(shift[:3, 3], [-10, -10, 10], atol=1e-3)


@pytest.mark.parametrize("vendor", ["SIEMENS", "GE"])
def test_noise_scans_whiten_imaging_and_calibration_readouts(read, vendor):
    rng = np.random.default_rng(0)
    mixing = np.array([[1, 0], [2j, 1]])

    def noise(readouts):
        for readout in readouts:
            readout.data[:] = mixing @ (rng.normal(size=(*readout.data.shape, 2)) @ [1, 1j])
        return readouts

    flag = ismrmrd.ACQ_IS_NOISE_MEASUREMENT
    scans = noise(lines(ALL, flag, coils=2, slice=7)) + lines([0], flag, coils=1)
    raw = read(scans + noise(reference(ALL, coils=2) + series(coils=2)), vendor=vendor)
    for kspace in (raw.kspace, raw.calibration.kspace):
        covariance = np.cov(np.hstack(list(kspace)))
        assert_allclose(covariance / covariance[0, 0], np.eye(2), atol=0.15)


@given(st.permutations(range(4)), st.integers(0, 5000))
def test_frames_follow_siemens_time_stamps_across_midnight(read, stored_order, ticks_to_midnight):
    day = 24 * 3600 * 400
    played = [(1, 0, 0), (0, 0, 800), (0, 2, 2400), (1, 1, 3600)]
    readouts = [
        readout
        for contrast, repetition, ticks in (played[index] for index in stored_order)
        for readout in lines(
            [CENTRE - 1, CENTRE + 1],
            contrast=contrast,
            repetition=repetition,
            acquisition_time_stamp=(ticks - ticks_to_midnight) % day,
        )
    ]
    raw = read(readouts, vendor="Siemens Healthineers", flipAngle_deg=[10, 2])
    assert_array_equal(raw.frame[::2], stored_order)
    assert_allclose(raw.recorded.time_s, [0, 2, 6, 9], atol=1e-6)
    assert_array_equal(raw.recorded.flip_deg, [2, 10, 10, 2])


def test_without_times_frames_follow_the_repetition_counter(read):
    raw = read([x for n in (2, 0, 1) for x in lines([CENTRE - 1, CENTRE + 1], repetition=n)])
    assert_array_equal(raw.frame[::2], [2, 0, 1])
    assert raw.recorded.time_s is None


def test_several_flip_angles_for_one_contrast_are_left_to_the_user(read):
    assert read(short_series(), flipAngle_deg=[2, 10]).recorded.flip_deg is None


def with_last(**fields):
    readouts = short_series()
    return readouts[:-1] + changed(readouts[-1:], **fields)


def alternating(counter, **fields):
    return [
        readout
        for index, plain in enumerate(short_series())
        for readout in changed([plain], **fields | {counter: index % 2})
    ]


def with_trajectory(*columns):
    points = np.column_stack([np.linspace(-0.5, 0.5, SAMPLES) * x for x in columns])
    readouts = short_series()
    for readout in readouts:
        readout.resize(SAMPLES, readout.active_channels, len(columns))
        readout.traj[:] = points
    return readouts


def with_coils(count):
    readouts = short_series()
    for readout in readouts:
        readout.resize(SAMPLES, count)
    return readouts


def two_contrasts():
    return short_series() + changed(short_series(), contrast=1)


MULTIBAND = """<parallelImaging><accelerationFactor><kspace_encoding_step_1>1
</kspace_encoding_step_1><kspace_encoding_step_2>1</kspace_encoding_step_2></accelerationFactor>
<multiband><spacing><dZ>30</dZ></spacing><deltaKz>0</deltaKz><multiband_factor>2</multiband_factor>
<calibration>separable2D</calibration><calibration_encoding>0</calibration_encoding></multiband>
</parallelImaging>"""
REFUSED = {
    "phase counter has 2 values": lambda: (with_last(phase=1), {}),
    "set counter has 2 values": lambda: (with_last(set=1), {}),
    "encoded in 3D": lambda: (with_last(kspace_encode_step_2=1), {}),
    "excites 2 slices": lambda: (short_series(), {"encodings": encoding(extra=MULTIBAND)}),
    r"slices are \[0, 1\]": lambda: (with_last(slice=1), {}),
    "differ in position by 5": lambda: (with_last(position=tuple(POSITION + 5)), {}),
    "differ in read_dir": lambda: (with_last(read_dir=tuple(-READ_DIR)), {}),
    "differ in patient_table_position": lambda: (with_last(patient_table_position=(0, 0, 9)), {}),
    "perpendicular unit": lambda: (changed(short_series(), phase_dir=tuple(READ_DIR)), {}),
    "differ in encoding_space_ref": lambda: (with_last(encoding_space_ref=1), {}),
    "have encoding_space_ref 1": lambda: (changed(short_series(), encoding_space_ref=1), {}),
    "differ in sample_time_us": lambda: (with_last(sample_time_us=9), {}),
    "differ in the number of samples": lambda: (with_last(discard_post=2), {}),
    "differ in active_channels": lambda: (short_series() + lines([0], coils=2), {}),
    "Correct center_sample": lambda: (changed(short_series(), center_sample=0), {}),
    "k = -20 to -5": lambda: (reference(range(16), centre=8) + short_series(), {}),
    "have other coils": lambda: (reference(coils=2) + short_series(), {}),
    "at least the images' field of view": lambda: (
        reference(encoding_space_ref=1) + short_series(),
        {"encodings": encoding() + encoding(widening=0.5)},
    ),
    "declares 2,000 coils": lambda: (with_coils(2000), {}),
    "no imaging readouts": lambda: (reference(), {}),
    "do not give the covariance": lambda: (
        lines([0], ismrmrd.ACQ_IS_NOISE_MEASUREMENT, gain=0) + short_series(),
        {},
    ),
    "as echoes do": lambda: (alternating("contrast"), {}),
    "between the averages": lambda: (short_series() + changed(short_series(), average=1), {}),
    "contrasts have a TE of": lambda: (two_contrasts(), {"TE": [1, 2]}),
    "contrasts have a TR of": lambda: (two_contrasts(), {"TR": [4, 5]}),
    "2 contrasts but 1 flip": lambda: (two_contrasts(), {"flipAngle_deg": [10]}),
    "repetition 2 is missing": lambda: (with_last(repetition=3), {}),
    "spiral readouts have no trajectory": lambda: (short_series(), {"encodings": SPIRAL}),
    "one dimension": lambda: (with_trajectory(1), {}),
    "along kz": lambda: (with_trajectory(1, 1, 1), {}),
    "in cycles per voxel": lambda: (with_trajectory(1, 1), {"encodings": encoding(zoom=2)}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_would_have_to_be_guessed_is_refused(read, message):
    readouts, header = REFUSED[message]()
    with pytest.raises(InputError, match=message):
        read(readouts, **header)


def test_a_small_ismrmrd_file_that_declares_a_huge_size_is_refused(tmp_path):
    path = write(tmp_path / "scan.h5", short_series())
    with h5py.File(path, "r+") as file:
        rows = file["dataset/data"][:]
        rows["head"]["number_of_samples"] = rows["head"]["active_channels"] = 60_000
        file["dataset/data"][:] = rows
    with pytest.raises(InputError, match="28,800,000,000"):
        read_ismrmrd(path, None)
    with h5py.File(path, "r+") as file:
        file["dataset/data"].resize((10**8,))
    with pytest.raises(InputError, match=r"declares 100000000 values \(3\d.* GiB\)"):
        read_ismrmrd(path, None)


def test_a_small_npz_file_that_declares_a_huge_size_is_refused(tmp_path):
    header = io.BytesIO()
    declared = {"descr": "<c8", "fortran_order": False, "shape": (10**6, 4, 1000)}
    np.lib.format.write_array_header_1_0(header, declared)
    with zipfile.ZipFile(tmp_path / "scan.npz", "w") as archive:
        archive.writestr("kspace.npy", header.getvalue())
    with pytest.raises(InputError, match=r"1000000 × 4 × 1000 values \(.* GiB\)"):
        read_npz(tmp_path / "scan.npz")


def fourier_images(raw):
    """(readout, line) by an explicit inverse sum, for a fully sampled scan with one coil."""
    along, across = (
        np.exp(2j * np.pi * np.outer(k, np.arange(size) - size // 2) / size)
        for k, size in zip((raw.trajectory[0, :, 0], raw.trajectory[:, 0, 1]), raw.matrix)
    )
    return np.abs(along.T @ raw.kspace[:, 0].T @ across)


def test_the_water_level_of_a_measured_siemens_scan_is_anterior(shared, tmp_path):
    """The phantom lies on its flat base, and two of its spheres stick out of the water.

    Its Pulseq file starts at -kmax. Pulseq's examples for the scanner's own reconstruction have
    +kmax in line 0, so the lines are numbered that way.
    """
    path = from_twix(shared / "data/raw/01_GRE.dat", tmp_path / "scan.h5", lambda n: 256 - n)
    raw = read_ismrmrd(path, None)
    image = nibabel.Nifti1Image(fourier_images(raw)[..., None], raw.header.get_best_affine())
    image = nibabel.as_closest_canonical(image).get_fdata()[..., 0]  # the columns run anterior
    widths_mm = np.sum(image > 0.25 * np.percentile(image, 99), axis=0)
    posterior, *_, anterior = np.flatnonzero(widths_mm > 8)
    assert widths_mm[posterior + 3] > 90
    assert widths_mm[anterior - 3] < 30


def test_fat_in_a_measured_siemens_scan_precesses_below_water(shared, tmp_path):
    """With exp(-2πi (k·r + f t)) and a rising ky, fat's -3.4 ppm shift it to a lower y.

    This holds however the gradients are wired. Fat saturation tells fat from water, and the two
    share a flat face.
    """
    profiles = []
    for name in ("with_fat_sat", "no_fat_sat_pe_inverted"):  # both files play a rising ky
        scan = shared / f"data/raw/04_01_epi_{name}.dat"
        raw = read_ismrmrd(from_twix(scan, tmp_path / "scan.h5", lambda n: n, is_epi=True), None)
        profiles.append(fourier_images(raw)[25:35].mean(axis=0))  # no ghost in the middle
    water, fat = profiles[0], profiles[1] - profiles[0]
    shift = round(-3.4 * 123.25 * 60 * 0.72e-3)  # in voxels: Hz times the echo train's length
    water_face = np.argmin(np.diff(water))
    fat_face = np.argmax(np.diff(fat))
    assert abs(fat_face - water_face - shift) <= 1
