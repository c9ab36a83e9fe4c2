import json

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ct import ball, saved, tissue, volume
from tests.support import rows_of, table_file, thoraxnet
from thoraxnet.data.masks.volume_masks import outline_of
from thoraxnet.data.radiomics.extractor import Extractor, features_of, read_extractor
from thoraxnet.data.radiomics.provenance import read_table_settings

SHAPE = (13, 36, 40)
SCAN, MASK = volume(tissue(0, SHAPE)), volume(np.roll(ball(SHAPE), 1, axis=2) | ball(SHAPE))
CROP = np.s_[5:-3, 3:-5, 1:]


def measured(extractor, scan, mask):
    return features_of(extractor, scan, outline_of(sitk.GetArrayFromImage(mask)))


def test_only_the_invariant_features_outlast_saving_a_scan_otherwise(tmp_path):
    copies = {
        "same.nrrd": (SCAN, MASK),
        "floats.nii.gz": (sitk.Cast(SCAN, sitk.sitkFloat32), MASK),
        "cropped.mha": (SCAN[CROP], MASK[CROP]),
        "flipped.nii": [sitk.DICOMOrient(image, "LAS") for image in (SCAN, MASK)],
        "sagittal.nrrd": [sitk.DICOMOrient(image, "PIR") for image in (SCAN, MASK)],
    }
    images = [saved(tmp_path / name, scan) for name, (scan, _) in copies.items()]
    masks = [saved(tmp_path / "masks" / name, mask) for name, (_, mask) in copies.items()]
    table = table_file(tmp_path / "c.csv", patient=copies, case=copies, image=images, mask=masks)
    for options, distinct in (([], len(copies)), (["--invariant"], 1)):
        thoraxnet("features", table, *options, "--out", tmp_path / "f.csv")
        assert len({tuple(row.values())[1:] for row in rows_of(tmp_path / "f.csv")}) == distinct
        assert read_table_settings(tmp_path / "f.csv").invariant == bool(options)


@settings(max_examples=8)
@given(st.tuples(*[st.integers(0, 6)] * 4), st.integers(0, 2))
def test_any_crop_that_keeps_the_margin_gives_the_same_features(in_plane, slices):
    extractor = read_extractor(None, "builtin", invariant=True)
    left, right, top, bottom = in_plane
    crop = np.s_[left : 40 - right // 2, top : 36 - bottom // 2 - 2, slices:]
    assert measured(extractor, SCAN[crop], MASK[crop]) == measured(extractor, SCAN, MASK)


def test_a_crop_to_the_mask_keeps_the_shape():
    extractor = read_extractor(None, "builtin", invariant=True)
    box = outline_of(sitk.GetArrayFromImage(MASK)).box[::-1]
    whole, tight = measured(extractor, SCAN, MASK), measured(extractor, SCAN[box], MASK[box])
    assert all(tight[name] == whole[name] for name in whole if "_shape_" in name)
    name = "original_firstorder_Mean"
    assert tight[name] == pytest.approx(whole[name], abs=2)


@pytest.mark.parametrize("setting", [{}, {"normalize": True, "normalizeScale": 100}])
def test_without_resampling_the_unfiltered_features_are_pyradiomics_own(setting):
    params = json.dumps({"setting": setting})
    found = measured(Extractor(params, invariant=True), SCAN, MASK)
    assert found == pytest.approx(measured(Extractor(params), SCAN, MASK))
