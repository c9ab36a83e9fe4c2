"""The built-in engine against closed forms, reference tables and PyRadiomics itself."""

import numpy as np
import pytest
import pywt
import SimpleITK as sitk
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import ndimage

from tests.ct import ball, tissue, volume
from tests.support import rows_of
from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.volume_masks import outline_of, read_outline
from thoraxnet.data.radiomics.builtin import BuiltIn
from thoraxnet.data.radiomics.extractor import PAPER, ULTRASOUND
from thoraxnet.data.radiomics.laplacian import laplacian
from thoraxnet.data.radiomics.reference import PyRadiomics
from thoraxnet.data.radiomics.resample import patch_around
from thoraxnet.data.radiomics.texture import measure
from thoraxnet.data.radiomics.wavelets import wavelet_bands
from thoraxnet.data.volumes.volume import read_volume

PARAMS = yaml.safe_load(PAPER.read_text())


def with_setting(**setting):
    return PARAMS | {"setting": PARAMS["setting"] | setting}


def features(params, image, outline, engine=BuiltIn):
    made = engine(params)
    return dict(zip(made.names, made(image, outline), strict=True))


def of_files(params, image, mask):
    image = read_volume(image)
    return features(params, image, read_outline(mask, image))


def assert_close(ours, theirs, floor=1e-12):
    known = {name: float(value) for name, value in theirs.items() if float(value) == float(value)}
    wrong = {
        name: (ours[name], value)
        for name, value in known.items()
        if not abs(ours[name] - value) <= 1e-6 * abs(value) + floor
    }
    assert known and not wrong


def test_a_block_of_two_levels_by_hand():
    voxels = np.zeros((2, 2, 2), np.int16)
    voxels[1] = 25
    found = features({}, volume(voxels, (1, 1, 1)), outline_of(np.ones((2, 2, 2))))
    expected = {"firstorder_Entropy": 1, "firstorder_Variance": 12.5**2, "glcm_Contrast": 9 / 13}
    expected |= {"glszm_LargeAreaEmphasis": 16, "gldm_LargeDependenceEmphasis": 16}
    expected |= {
        "glrlm_RunPercentage": (9 * 8 + 2 * 4 + 2 * 6) / 8 / 13,
        "ngtdm_Coarseness": 7 / 16,
    }
    # A cube of side 2, less its twelve edges and eight corners.
    expected |= {"shape_MeshVolume": 8 - 12 / 8 - 8 * (1 / 8 - 1 / 48)}
    assert_close(found, {f"original_{name}": value for name, value in expected.items()})


@given(st.integers(2, 90), st.integers(0, 1000), st.floats(0, 2))
def test_the_maximal_correlation_is_the_second_eigenvalue(levels, seed, smoothness):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=(1, *rng.integers(3, 30, 2))), smoothness)
    grey = np.rint((field - field.min()) / np.ptp(field) * (levels - 1)).astype(np.int16)
    expected, (plane,) = [], grey
    for first, second in (
        (plane[1:], plane[:-1]),
        (plane[:, 1:], plane[:, :-1]),
        (plane[1:, 1:], plane[:-1, :-1]),
        (plane[1:, :-1], plane[:-1, 1:]),
    ):
        counts = np.zeros((levels, levels))
        np.add.at(counts, (first, second), 1)
        counts += counts.T
        roots = np.sqrt(counts.sum(axis=0).clip(1))
        expected.append(np.sort(np.abs(np.linalg.eigvalsh(counts / roots / roots[:, None])))[-2])
    params = {"setting": {"binWidth": 1}, "featureClass": {"glcm": ["MCC"]}}
    found = features(params, volume(grey), outline_of(np.ones(grey.shape)))
    assert found["original_glcm_MCC"] == pytest.approx(np.mean(expected), abs=1e-9)


def test_bins_that_are_lost_in_rounding_are_refused():
    with pytest.raises(InputError, match="lost in rounding"):
        features({}, volume(np.full((2, 2, 2), 1e12, np.float32)), outline_of(np.ones((2, 2, 2))))


def test_no_kernel_has_fast_math():
    """Under it, a run that compiles the kernels differs from one that loads them."""
    assert not measure.targetoptions.get("fastmath")


@given(st.integers(0, 1000), st.sampled_from(["coif1", "haar", "db4", "bior2.2"]), st.booleans())
def test_the_wavelets_are_pywavelets_in_any_box(seed, wavelet, single):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=rng.integers(1, 18, 3)).astype(np.float32 if single else float)
    box = tuple(slice(*np.sort(rng.choice(side + 1, 2, replace=False))) for side in values.shape)
    even = np.pad(values, [(0, side % 2) for side in values.shape], "wrap")
    smooth, *bands = pywt.swtn(even, wavelet, 1, axes=(2, 1, 0))[0].values()
    found = wavelet_bands(values, box, BuiltIn({"setting": {"wavelet": wavelet}}).general)
    for ours, theirs in zip(found, [*bands, smooth], strict=True):
        np.testing.assert_allclose(ours, theirs[box], atol=1e-5 if single else 1e-13)


@given(st.integers(0, 1000), st.floats(0.3, 6))
def test_the_laplacian_is_itks_in_any_box(seed, sigma):
    rng = np.random.default_rng(seed)
    values, spacing = tissue(seed, tuple(rng.integers(4, 30, 3))), rng.uniform(0.5, 3, 3)
    box = tuple(slice(*np.sort(rng.choice(side + 1, 2, replace=False))) for side in values.shape)
    theirs = sitk.LaplacianRecursiveGaussian(volume(values, tuple(spacing[::-1])), sigma, True)
    expected = sitk.GetArrayFromImage(theirs)[box]
    np.testing.assert_allclose(laplacian(values, spacing, sigma, box), expected, atol=1e-3)


@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_a_mask_midway_between_voxels_goes_where_itk_puts_it(seed):
    imageoperations = pytest.importorskip("radiomics.imageoperations")
    rng = np.random.default_rng(seed)
    spacing = tuple(rng.choice([0.5, 0.625, 0.7, 0.78125, 1.25, 2.5, 1.5], 3))
    axes = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3)
    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0] if seed % 5 == 0 else axes
    place = {"origin": tuple(rng.normal(0, 200, 3)), "direction": tuple(axes.ravel())}
    inside = np.pad(rng.random((6, 14, 15)) < 0.5, rng.integers(0, 9, (3, 2))).astype(np.uint8)
    image, mask = (volume(array, spacing, **place) for array in (tissue(0, inside.shape), inside))
    general = BuiltIn(with_setting(interpolator="sitkLinear")).general
    theirs = imageoperations.resampleImage(image, mask, **general | {"label": 1})
    patch = patch_around(image, outline_of(inside), general)
    assert np.array_equal(patch.values, sitk.GetArrayFromImage(theirs[0]))
    assert np.array_equal(patch.inside, sitk.GetArrayFromImage(theirs[1]))


def test_other_outlines_are_measured_on_the_same_grid():
    engine = BuiltIn(with_setting(resampledPixelSpacing=None))
    image, smaller, dot = volume(tissue(0)), ndimage.binary_erosion(ball()), ball() * 0
    dot[3, 9, 9] = 1
    outlines = [outline_of(mask) for mask in (ball(), smaller, dot)]
    found = engine.with_others(image, outlines[0], outlines[1:])
    assert np.array_equal(found[0], engine(image, outlines[0]))
    assert found[1] == pytest.approx(engine(image, outlines[1]))
    assert np.isnan(found[2]).all()


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.sampled_from([1, 3, 4, 7]), st.floats(0.05, 0.7), st.booleans())
def test_random_masks_against_pyradiomics(seed, depth, share, reversed_axes):
    pytest.importorskip("radiomics")
    rng, shape = np.random.default_rng(seed), (depth, 14, 13)
    field = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0, 2))
    inside = field > np.quantile(field, 1 - share)
    assume(inside.sum() > 40)
    spacing = (*rng.uniform(0.55, 1.1, 2), float(rng.choice([0.625, 1, 1.25, 2.5, 3])))
    direction = (-1, 0, 0, 0, -1, 0, 0, 0, 1) if reversed_axes else None
    image = volume(tissue(seed, shape), spacing, direction=direction)
    ours = features(PARAMS, image, outline_of(inside))
    assert np.isfinite([*ours.values()]).all()
    assert_close(ours, features(PARAMS, image, outline_of(inside), PyRadiomics), floor=1e-7)


@pytest.mark.parametrize(
    ("setting", "kind"),
    [
        ({"additionalInfo": True, "voxelArrayShift": 1000, "gldm_a": 1}, np.float32),
        ({"binCount": 16, "resampledPixelSpacing": None, "level": 2}, np.int16),
        (
            {"normalize": True, "normalizeScale": 100, "removeOutliers": 2, "binWidth": 7.5},
            np.int16,
        ),
        ({"resegmentRange": [-500, 0], "interpolator": "sitkLinear", "padDistance": 1}, np.int16),
        ({"resampledPixelSpacing": [0.7, 0.8, 0.5], "start_level": 1}, np.int16),
        ({"resampledPixelSpacing": [0, 0, 0], "padDistance": 2}, np.float64),
        ({"resegmentRange": [-1, 2], "resegmentMode": "sigma", "resegmentShape": True}, np.float32),
        ({"resegmentRange": [-3], "resegmentMode": "relative"}, np.int16),
        ({"force2D": True}, np.int16),
        ({"force2D": True, "force2Ddimension": 2, "level": 2, "padDistance": 9}, np.int16),
    ],
)
def test_other_settings_against_pyradiomics(setting, kind):
    pytest.importorskip("radiomics")
    params = with_setting(**setting) | {"imageType": PARAMS["imageType"] | {"Wavelet": {}}}
    lesion = volume(tissue(3).astype(kind)), outline_of(ball())
    ours, theirs = (features(params, *lesion, engine) for engine in (BuiltIn, PyRadiomics))
    assert [*ours] == [*theirs]
    assert_close(ours, theirs)


@pytest.mark.parametrize("in_millimetres", [True, False])
def test_the_other_filters_against_pyradiomics(in_millimetres):
    pytest.importorskip("radiomics")
    kinds = {kind: {} for kind in ("Square", "SquareRoot", "Logarithm", "Exponential")}
    params = {"imageType": kinds | {"Gradient": {"gradientUseSpacing": in_millimetres}}}
    lesion = volume(tissue(3)), outline_of(ball())
    ours, theirs = (features(params, *lesion, engine) for engine in (BuiltIn, PyRadiomics))
    assert ours.keys() == theirs.keys()
    assert_close(ours, theirs, floor=1e-9)


def test_grey_levels_that_alternate_are_fully_correlated():
    voxels, inside = np.zeros((1, 7, 2)), np.zeros((1, 7, 2), bool)
    voxels[0, ::2], inside[0, ::2] = [(0, 25), (25, 50), (25, 50), (50, 75)], True
    found = features({"featureClass": {"glcm": ["MCC"]}}, volume(voxels), outline_of(inside))
    assert found["original_glcm_MCC"] == pytest.approx(1)


def test_resegmenting_leaves_the_shape_whole():
    lesion = volume(np.indices(ball().shape)[2] * 25.0), outline_of(ball())
    shape, middle = {"featureClass": {"shape": None}}, 25 * ball().shape[2] // 2
    halved = shape | {"setting": {"resegmentRange": [middle]}}
    assert features(halved, *lesion) == features(shape, *lesion)


def test_the_shape_of_a_rectangle_by_hand():
    params = {"setting": {"force2D": True}, "featureClass": {"shape2D": None}}
    found = features(
        params, volume(tissue(0, (1, 3, 5)), (2, 1, 9)), outline_of(np.ones((1, 3, 5)))
    )
    # Three rows of 1 mm by five columns of 2 mm, less an eighth of a pixel at each corner.
    expected = {"PixelSurface": 30, "MeshSurface": 29, "Perimeter": 2 * (8 + 2) + 2 * 5**0.5}
    expected |= {"MaximumDiameter": np.hypot(10, 2), "Elongation": (8 / 96) ** 0.5}
    assert_close(found, {f"original_shape2D_{name}": value for name, value in expected.items()})
    with pytest.raises(InputError, match="covers 2 slices"):
        features(params, volume(tissue(0)), outline_of(np.ones((2, 3, 5))))


@settings(max_examples=8)
@given(st.integers(0, 10_000), st.sampled_from([0, 1, 2]), st.sampled_from([1, 6]))
def test_one_slice_against_pyradiomics(seed, across, depth):
    """The dark half is flat, so its wavelet bands are rounding error."""
    pytest.importorskip("radiomics")
    rng, shape = np.random.default_rng(seed), (depth, 21, 24)
    grey = (rng.integers(0, 256, shape) * (np.arange(24) > 9) | 7).astype(np.uint8)
    inside = np.zeros(shape, bool)
    inside[depth // 2] = ndimage.gaussian_filter(rng.normal(size=shape[1:]), rng.uniform(0, 2)) > 0
    params = yaml.safe_load(ULTRASOUND.read_text())
    params["setting"] |= {"force2Ddimension": across, "binWidth": 16}
    params["featureClass"]["shape2D"] = None
    grey, inside = (np.moveaxis(array, 0, across) for array in (grey, inside))
    lesion = volume(grey, (0.5, 0.8, 2)), outline_of(inside)
    ours, theirs = (features(params, *lesion, engine) for engine in (BuiltIn, PyRadiomics))
    assert_close(ours, theirs, floor=1e-7)


def test_a_nodule_in_a_large_scan_against_pyradiomics():
    pytest.importorskip("radiomics")
    inside = np.pad(ball(), [(40, 30), (50, 45), (60, 40)])
    lesion = volume(tissue(0, inside.shape)), outline_of(inside)
    assert_close(features(PARAMS, *lesion), features(PARAMS, *lesion, PyRadiomics))


def test_two_slices_are_resampled_as_scipy_does():
    voxels, inside = tissue(0, (2, 12, 12)).astype(float), np.ones((2, 12, 12))
    patch = patch_around(volume(voxels, (0.5, 0.5, 3)), outline_of(inside), BuiltIn(PARAMS).general)
    places = (np.indices(patch.values.shape).T + 0.5) / (3, 0.5, 0.5) - 0.5
    assert patch.values == pytest.approx(ndimage.map_coordinates(voxels, places.T, mode="mirror"))


def test_the_laplacian_of_one_slice_is_that_of_a_thick_stack_of_it():
    plane, inside = tissue(0, (1, 20, 22)), ball()[3:4]
    thin = features(PARAMS, volume(plane), outline_of(inside))
    stack = volume(plane.repeat(11, axis=0)), outline_of(np.pad(inside, [(5, 5), (0, 0), (0, 0)]))
    thick = features(PARAMS, *stack)
    for name in ("log-sigma-3-0-mm-3D_firstorder_Mean", "log-sigma-5-0-mm-3D_firstorder_Variance"):
        assert thin[name] == pytest.approx(thick[name], rel=1e-4)


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"setting": {"weightingNorm": "euclidean"}}, "weightingNorm"),
        ({"featureClass": {"shape2D": None}}, "force2D"),
        ({"setting": {"binWidth": -1}}, "above 0"),
        ({"imageType": {"LBP2D": {}}}, "LBP2D"),
        ({"featureClass": {"glcm": ["Entropy"]}}, "Entropy"),
        ({"voxelSetting": {"kernelRadius": 2}}, "voxelSetting"),
    ],
)
def test_other_parameters_are_refused(params, named):
    with pytest.raises(InputError, match=named):
        BuiltIn(params)


def test_the_reference_values(real_data):
    folder = real_data / "radiomics"
    params, table = (
        yaml.safe_load((folder / "params.yaml").read_text()),
        rows_of(folder / "features.csv"),
    )
    for column in ("lung1", "lung2", "lung1_pad30", "lung2_pad30"):
        params["setting"]["padDistance"] = 30 if "pad" in column else 5
        ours = of_files(
            params, *(folder / f"{column[:5]}_{part}.nrrd" for part in ("image", "label"))
        )
        assert [*ours] == [row["feature"] for row in table]
        assert_close(ours, {row["feature"]: row[column] for row in table}, floor=0)
    for row in rows_of(folder / "lidc_features.csv"):
        case = row.pop("case")
        files = (real_data / f"lidc/nodules3d/{part}/{case}.nii.gz" for part in ("images", "masks"))
        assert_close(of_files(PARAMS, *files), row, floor=0)
