"""Tiny CT files in the real formats."""

import nibabel
import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid
from scipy import ndimage

from thoraxnet.data.importers.lidc.annotations import RATINGS

AFFINE = np.array([[-0.7, 0, 0, 31], [0, -0.8, 0, -12.5], [0, 0, 2.5, -100], [0, 0, 0, 1]])
"""The geometry that `volume` gives, as NIfTI states it (RAS)."""


def volume(voxels, spacing=(0.7, 0.8, 2.5), origin=(-31.0, 12.5, -100.0), direction=None):
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    if direction is not None:
        image.SetDirection(direction)
    return image


def saved(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(path))
    return path


def write_nifti(path, voxels, sform=AFFINE, qform=None):
    stored = nibabel.Nifti1Image(voxels.T, sform)
    if qform is not None:
        stored.header.set_qform(qform, "scanner")
    stored.to_filename(path)
    return path


def tissue(seed, shape=(7, 20, 22)):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 0.7)
    return (-300 + 200 * noise / noise.std()).astype(np.int16)


def ball(shape=(7, 20, 22), radii=(2, 5, 6)):
    places = (np.indices(shape).T - np.array(shape) // 2) / radii
    return (np.square(places).sum(axis=-1) <= 1).T.astype(np.uint8)


def write_series(
    folder,
    voxels,
    heights,
    series="1.2.3",
    patient="P-1",
    slope=1,
    axes=None,
    first=1,
    **attributes,
):
    """Write a CT series from instance number `first`. Its names run backwards, as TCIA's do."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, (plane, z) in enumerate(zip(voxels, heights, strict=True), first - 1):
        piece = Dataset()
        piece.file_meta = FileMetaDataset()
        piece.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        piece.SOPClassUID, piece.SOPInstanceUID = CTImageStorage, generate_uid()
        piece.set_pixel_data(((plane + 2048) / slope).astype(np.uint16), "MONOCHROME2", 16)
        piece.Modality, piece.SeriesInstanceUID, piece.PatientID = "CT", series, patient
        piece.RescaleSlope, piece.RescaleIntercept = slope, -2048
        piece.InstanceNumber, piece.SliceThickness = number + 1, 2.5
        piece.ImagePositionPatient, piece.PixelSpacing = [-31, 12.5, float(z)], [0.8, 0.7]
        piece.ImageOrientationPatient = axes or [1, 0, 0, 0, 1, 0]
        piece.update(attributes)
        piece.save_as(folder / f"{series}-{999 - number}.dcm", enforce_file_format=True)
    return folder


def square(left, top, side):
    """The points around a square of `side` × `side` pixels, whose first is at left + 1, top + 1."""
    run, end = range(side + 1), side + 1
    offsets = [(n, 0) for n in run] + [(end, n) for n in run]
    offsets += [(end - n, end) for n in run] + [(0, end - n) for n in run]
    return [(left + x, top + y) for x, y in offsets]


def write_reading(path, series, readers):
    """Each reader is a list of marks: (malignancy, [(z, includes, points), ...])."""

    def roi(z, includes, points):
        edges = (f"<edgeMap><xCoord>{x}</xCoord><yCoord>{y}</yCoord></edgeMap>" for x, y in points)
        kind = f"<inclusion>{str(includes).upper()}</inclusion>"
        return f"<roi><imageZposition>{z}</imageZposition>{kind}{''.join(edges)}</roi>"

    def mark(grade, contours):
        rated = "".join(f"<{tag}>{grade}</{tag}>" for tag in RATINGS.values())
        body = f"<characteristics>{rated}</characteristics>{''.join(roi(*c) for c in contours)}"
        return f"<unblindedReadNodule>{body}</unblindedReadNodule>"

    sessions = (f"<readingSession>{''.join(mark(*m) for m in r)}</readingSession>" for r in readers)
    header = f"<ResponseHeader><SeriesInstanceUid>{series}</SeriesInstanceUid></ResponseHeader>"
    path.parent.mkdir(parents=True, exist_ok=True)
    body = header + "".join(sessions)
    path.write_text(f'<LidcReadMessage xmlns="http://www.nih.gov">{body}</LidcReadMessage>')
