"""Dual-screen frames, as an image and as DICOM."""

import cv2
import numpy as np
import pydicom
from pydicom.pixels import set_pixel_data

PANE = (90, 110)
TOP = 20


def elastogram(grey):
    stiffness = np.tile(np.linspace(0, 255, grey.shape[1], dtype=np.uint8), (len(grey), 1))
    overlay = cv2.applyColorMap(stiffness, cv2.COLORMAP_JET)
    return cv2.addWeighted(cv2.merge([grey] * 3), 0.6, overlay, 0.4, 0)


def screen(grey, colour, gutter=8, left=10, right=40, level=0):
    """Two scans side by side, under a line of text."""
    between = np.full((len(grey), gutter, 3), level, np.uint8)
    scans = np.hstack([cv2.merge([grey] * 3), between, colour])
    frame = np.pad(scans, ((TOP, 10), (left, right), (0, 0)))
    cv2.putText(frame, "EBUS 10 MHz", (2, 12), cv2.FONT_HERSHEY_PLAIN, 0.8, (230,) * 3)
    return frame


def region(left, top, width, height, holds=1, spatial=1, step_cm=0.02):
    item = pydicom.Dataset()
    item.RegionSpatialFormat, item.RegionDataType = spatial, holds
    item.RegionLocationMinX0, item.RegionLocationMaxX1 = left, left + width - 1
    item.RegionLocationMinY0, item.RegionLocationMaxY1 = top, top + height - 1
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = 3
    item.PhysicalDeltaX = item.PhysicalDeltaY = step_cm
    return item


def dicom_file(path, frame, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.Modality = pydicom.uid.UltrasoundImageStorage, "US"
    set_pixel_data(dataset, frame, "RGB" if frame.ndim == 3 else "MONOCHROME2", 8)
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)
    return path


def dicom_screen(path, grey, colour):
    """The default `screen`, with its two scans, a colour box and a spectral trace as regions."""
    height, width = grey.shape
    regions = [
        region(0, TOP + height, 2 * width, 10, holds=3, spatial=3),
        region(18 + width, TOP, width, height),
        region(30 + width, TOP + 5, 70, 60, holds=2),
        region(10, TOP, width, height),
    ]
    return dicom_file(path, screen(grey, colour), SequenceOfUltrasoundRegions=regions)
