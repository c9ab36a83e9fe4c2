"""Masks as outlining tools save them, each against the voxels that it was made from."""

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import RTStructureSetStorage, generate_uid

from tests.ct import ball, saved, tissue, volume, write_series
from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.volume_masks import mask_reference, read_outline, volume_segments
from thoraxnet.data.volumes.volume import read_volume, to_world

SHAPE = (9, 21, 23)  # so that a frame of bits fills no whole number of bytes
NODULE = ball(SHAPE, (2, 5, 6))
NODULE[4, 10, 17:20] = 1
OTHER = np.zeros(SHAPE, np.uint8)
OTHER[(0, 8), 1:4, 1:5] = 1
IMAGE = volume(tissue(0, SHAPE))
HEIGHTS = -100 + 2.5 * np.arange(9)
PATIENT = "PatientName PatientBirthDate PatientSex StudyID StudyDate StudyTime AccessionNumber"


def voxels(path, image=IMAGE, segment=""):
    outline = read_outline(path, image, segment)
    return outline.within(np.zeros(3, int), np.array(image.GetSize()))


def scan(folder, frame="1.2.9", series="1.2.3"):
    """A DICOM series' volume, and its slices in the order of their heights."""
    write_series(folder, tissue(0, SHAPE), HEIGHTS, series)
    slices = []
    for path in sorted(folder.iterdir(), reverse=True):
        piece = pydicom.dcmread(path)
        piece.update(dict.fromkeys(PATIENT.split(), ""))
        piece.FrameOfReferenceUID, piece.StudyInstanceUID = frame, "1.2.8"
        piece.save_as(path)
        slices.append(piece)
    return read_volume(folder), slices


def write_seg(path, slices, pixels, kind, **options):
    code = Code("27925004", "SCT", "Nodule")
    described = [
        highdicom.seg.SegmentDescription(number, name, code, code, "MANUAL")
        for number, name in enumerate(("nodule", "other"), start=1)
    ]
    identifiers = (generate_uid(), 2, generate_uid(), 1, "none", "none", "1", "1")
    seg = highdicom.seg.Segmentation(slices, pixels, kind, described, *identifiers, **options)
    seg.save_as(path)
    return path


def write_rtstruct(path, frame="1.2.9", **structures):
    """Each structure is a list of contours, in the image's indices (x, y, z)."""
    dataset = Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = RTStructureSetStorage, generate_uid()
    dataset.Modality, dataset.StructureSetROISequence = "RTSTRUCT", []
    dataset.ReferencedFrameOfReferenceSequence, dataset.ROIContourSequence = [Dataset()], []
    dataset.ReferencedFrameOfReferenceSequence[0].FrameOfReferenceUID = frame
    for number, (name, contours) in enumerate(structures.items(), start=1):
        named, drawn = Dataset(), Dataset()
        named.ROINumber, named.ROIName, drawn.ReferencedROINumber = number, name, number
        drawn.ContourSequence = [Dataset() for _ in contours]
        for item, contour in zip(drawn.ContourSequence, contours, strict=True):
            item.ContourGeometricType = "CLOSED_PLANAR"
            item.ContourData = to_world(IMAGE, np.array(contour)).round(3).ravel().tolist()
        dataset.StructureSetROISequence.append(named)
        dataset.ROIContourSequence.append(drawn)
    dataset.save_as(path, implicit_vr=True)
    return path


def square(low, high, z):
    return [(low, low, z), (high, low, z), (high, high, z), (low, high, z)]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("BINARY", {}),
        ("BINARY", {"omit_empty_frames": False}),
        ("FRACTIONAL", {"transfer_syntax_uid": pydicom.uid.RLELossless}),
        ("LABELMAP", {}),
    ],
)
def test_dicom_seg(tmp_path, kind, options):
    image, slices = scan(tmp_path / "scan")
    pixels = np.stack([NODULE, OTHER], axis=-1)
    pixels = 0.6 * pixels + 0.2 if kind == "FRACTIONAL" else pixels
    (tmp_path / "seg").mkdir()
    path = write_seg(tmp_path / "seg" / "1.dcm", slices, pixels, kind, **options)
    for on in (image, IMAGE):
        assert np.array_equal(voxels(path, on, "nodule"), NODULE)
        assert np.array_equal(voxels(path, on, "2"), OTHER)
    assert np.array_equal(voxels(path, image, "all"), NODULE | OTHER)
    assert mask_reference(path, "1").series == {"1.2.3"}
    assert np.array_equal(voxels(path.parent, image, "1"), NODULE)
    with pytest.raises(InputError, match=r"1 \(nodule\), 2 \(other\)"):
        read_outline(path, image)
    with pytest.raises(InputError, match="another scan"):
        read_outline(path, scan(tmp_path / "later", "1.2.10", "1.2.4")[0], "1")


def test_rtstruct(tmp_path):
    image, _ = scan(tmp_path / "scan")
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    circle = np.column_stack([11.2 + 6.1 * np.cos(angles), 9.7 + 6.1 * np.sin(angles), 0 * angles])
    ring = [square(3, 12, 4), square(5.5, 8.5, 4), square(2.5, 12.5, 5)]
    path = write_rtstruct(tmp_path / "rs.dcm", disc=[circle], ring=ring, unused=[])
    assert [segment.name for segment in volume_segments(path)] == ["disc", "ring"]

    z, y, x = np.indices(SHAPE)
    assert np.array_equal(
        voxels(path, image, "disc"), (np.hypot(x - 11.2, y - 9.7) < 6.1) & (z == 0)
    )
    expected = np.zeros(SHAPE, bool)
    expected[4:6, 3:13, 3:13] = True
    expected[4, 6:9, 6:9] = False
    assert np.array_equal(voxels(path, IMAGE, "ring"), expected)
    flipped = sitk.DICOMOrient(IMAGE, "RAI")
    assert np.array_equal(voxels(path, flipped, "ring"), expected[::-1, ::-1, ::-1])


def test_contours_from_thicker_slices_leave_no_gaps(tmp_path):
    contours = [square(2.5, 6.5, z) for z in (1.5, 3.5, 5.5)]
    path = write_rtstruct(tmp_path / "rs.dcm", nodule=contours)
    found = voxels(path, scan(tmp_path / "scan")[0])
    assert found.sum(axis=(1, 2)).tolist() == [0, *[16] * 6, 0, 0]
    for other in (IMAGE, scan(tmp_path / "later", "1.2.10")[0]):
        with pytest.raises(InputError, match="another scan"):
            read_outline(path, other)


def test_slicer_layers(tmp_path):
    lung = np.ones(SHAPE, np.uint8)
    layers = sitk.Compose(volume(NODULE + 2 * OTHER), volume(lung))
    segments = (("Nódulo", 0, 1), ("other", 0, 2), ("lung", 1, 1), ("empty", 1, 2))
    for number, segment in enumerate(segments):
        for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=True):
            layers.SetMetaData(f"Segment{number}_{key}", str(value))
    path = saved(tmp_path / "a.seg.nrrd", layers)
    for segment, expected in (("nódulo", NODULE), ("2", OTHER), ("lung", lung), ("3", lung)):
        assert np.array_equal(voxels(path, IMAGE, segment), expected)
    with pytest.raises(InputError, match=r"3 segments: 1 \(Nódulo\), 2 \(other\), 3 \(lung\)\."):
        read_outline(path, IMAGE)


def resampled(mask, spacing):
    size = np.ceil(np.multiply(mask.GetSize(), mask.GetSpacing()) / spacing).astype(int).tolist()
    nearest = sitk.sitkNearestNeighbor
    return sitk.Resample(mask, size, sitk.Transform(), nearest, mask.GetOrigin(), [spacing] * 3)


def test_a_mask_may_be_padded_or_resampled(tmp_path):
    mask, part = volume(NODULE), volume(NODULE)[3:21, 2:18, 1:8]
    padded = sitk.ConstantPad(mask, (3, 0, 2), (1, 4, 0))
    finer = sitk.Expand(part, (2, 2, 2), sitk.sitkNearestNeighbor)
    turned = sitk.DICOMOrient(resampled(mask, 0.3), "ASR")
    for stored in (padded, finer, resampled(mask, 0.3), resampled(part, 0.3), turned):
        assert np.array_equal(voxels(saved(tmp_path / "m.nii.gz", stored)), NODULE)


def test_a_mask_of_another_scan_is_refused(tmp_path):
    part = NODULE[1:8, 2:18, 3:21]
    for other in (
        volume(NODULE, (1, 1, 1), (0, 0, 0)),
        volume(NODULE[:8], origin=(-31, 12.5, -105)),
        volume(part, origin=(-28.7, 14.4, -97)),
        volume(part, (0.6, 0.6, 2), (-28.7, 14.4, -97)),
    ):
        with pytest.raises(InputError, match="another scan"):
            read_outline(saved(tmp_path / "m.nrrd", other), IMAGE)
    with pytest.raises(InputError, match="of what it outlines lies outside its image"):
        read_outline(saved(tmp_path / "m.nrrd", volume(NODULE)), IMAGE[:, :, :5])
