"""The built-in engine against closed forms, reference tables and PyRadiomics itself."""

import numpy as np
import pytest
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import ndimage

from tests.ct import ball, tissue, volume
from tests.support import rows_of
from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.volume_masks import outline_of, read_outline
from thoraxnet.data.radiomics.builtin import BuiltIn
from thoraxnet.data.radiomics.eigen import _tridiagonal, largest_magnitude
from thoraxnet.data.radiomics.extraction import PAPER
from thoraxnet.data.radiomics.reference import PyRadiomics
from thoraxnet.data.radiomics.resample import patch_around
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


@given(st.integers(1, 40), st.integers(0, 1000))
def test_the_eigenvalue(size, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(size, size)) * (rng.random((size, size)) < rng.random())
    matrix = (matrix + matrix.T) / (4 * size + 4)
    expected = np.abs(np.linalg.eigvalsh(matrix)).max()
    assert largest_magnitude(matrix) == pytest.approx(expected, abs=1e-11)


def test_compiled_code_rounds_as_python_does():
    """Otherwise a run that compiles the kernels differs from one that loads them."""
    matrix = np.cov(np.random.default_rng(0).normal(size=(40, 60)))
    compiled, plain = _tridiagonal(matrix.copy()), _tridiagonal.py_func(matrix.copy())
    assert np.array_equal(compiled, plain)
    assert not _tridiagonal.targetoptions.get("fastmath")  # which cached code would not show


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
    ],
)
def test_other_settings_against_pyradiomics(setting, kind):
    pytest.importorskip("radiomics")
    params = with_setting(**setting) | {"imageType": PARAMS["imageType"] | {"Wavelet": {}}}
    lesion = volume(tissue(3).astype(kind)), outline_of(ball())
    ours, theirs = (features(params, *lesion, engine) for engine in (BuiltIn, PyRadiomics))
    assert [*ours] == [*theirs]
    assert_close(ours, theirs)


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
        ({"setting": {"force2D": True}}, "force2D"),
        ({"setting": {"binWidth": -1}}, "above 0"),
        ({"imageType": {"Gradient": {}}}, "Gradient"),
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
