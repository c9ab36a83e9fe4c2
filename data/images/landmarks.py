"""Describe a frame so that a trimmed, turned, mirrored or resized copy can be recognised.

Keypoints say how two frames might be aligned, and the speckle says whether they then show the
same echoes. Checkpoints hold both, so a change here needs a new checkpoint format.
"""

import base64
import struct
from dataclasses import dataclass, replace

import cv2
import numpy as np

from thoraxnet.data.images.pixels import Pixels, bounding_box, to_grey

SIDE, KEYPOINTS = 128, 32
"""The scan is shrunk to the area of a square with this side, and gives this many keypoints."""
SQUARE_SIDE, SQUARE_KEYPOINTS = 80, 16
"""More keypoints come from the scan stretched to a square. They match a stretched copy."""
CELLS = 2
"""The cells of a grid this wide take turns to give keypoints, so that text cannot give them all."""
REACH = 3.0
"""The radius of the patch that a keypoint's code describes, in units of the keypoint's size."""
FAINTEST = 0.3
"""In grey levels. Fainter speckle counts as flat."""
STRONGEST = 6
"""As a multiple of a scan's median detail. Stronger detail is an edge, and no speckle."""
MARK_CONTRAST = 90
"""In grey levels. A thin stroke that is this much brighter than its surroundings is burnt in."""
SAMPLE_STEP = 4
"""In working pixels. The speckle is nearly independent at points this far apart."""

KEYPOINT = np.dtype([("code", "<u8"), ("x", "<f2"), ("y", "<f2")])
HEADER = struct.Struct("<4H")

# A code is the signs of 64 cosine waves in the patch. The waves that are left out have nearly
# the same sign in every patch, since each is centred on a blob and turned along its gradient.
_PREDICTABLE = ((0, 0), (0, 1), (1, 0), (0, 2), (2, 0), (2, 2), (0, 3), (0, 4), (4, 0))
_WAVES = sorted(
    (wave for wave in np.ndindex(12, 12) if wave not in _PREDICTABLE),
    key=lambda wave: (wave[0] ** 2 + wave[1] ** 2, wave),
)[:64]
_ACROSS = (np.arange(24) + 0.5) / 24
_COSINES = np.cos(np.pi * np.outer(np.arange(12), _ACROSS)) * np.sqrt(np.sin(np.pi * _ACROSS))
_PATCH = ((2 * _ACROSS - 1) + 1j * (2 * _ACROSS - 1)[:, None]).ravel()
MIRROR = np.packbits([v % 2 for v, _ in _WAVES]).view("<u8")[0]
"""The bits of a code that flip when the frame is mirrored."""


@dataclass(frozen=True, slots=True)
class Landmarks:
    """A frame's keypoints, and for each point of its speckle whether it is bright, dark or flat."""

    keypoints: np.ndarray
    shape: tuple[int, int]
    step: int
    """The distance between the points of the speckle, in working pixels."""
    packed_speckle: bytes

    def speckle(self) -> np.ndarray:
        """Return 1 where a point is brighter than its surroundings, -1 where darker, and else 0."""
        count = 2 * self.shape[0] * self.shape[1]
        bits = np.unpackbits(np.frombuffer(self.packed_speckle, np.uint8), count=count)
        bright, dark = bits.view(np.int8).reshape(2, *self.shape)
        return bright - dark

    def samples(self) -> np.ndarray:
        """Return the speckle at every `SAMPLE_STEP`th pixel of every `SAMPLE_STEP`th row."""
        stride = SAMPLE_STEP // self.step
        return self.speckle()[::stride, ::stride]

    def sampled(self) -> Landmarks:
        """Return what a checkpoint keeps: about 1 kB, with only samples of the speckle."""
        samples = self.samples()
        return replace(self, shape=samples.shape, step=SAMPLE_STEP, packed_speckle=_packed(samples))

    def to_text(self) -> str:
        header = HEADER.pack(len(self.keypoints), *self.shape, self.step)
        return base64.b64encode(header + self.keypoints.tobytes() + self.packed_speckle).decode()

    @classmethod
    def from_text(cls, text: str) -> Landmarks:
        stored = base64.b64decode(text)
        count, height, width, step = HEADER.unpack_from(stored)
        end = HEADER.size + count * KEYPOINT.itemsize
        return cls(
            np.frombuffer(stored[HEADER.size : end], KEYPOINT), (height, width), step, stored[end:]
        )


def find_landmarks(frame: Pixels, outline: np.ndarray) -> Landmarks:
    """Describe what lies inside `outline`, the frame's `scan_outline`.

    The screen around the scan is left out, since all of a scanner's images share it.
    """
    grey = to_grey(frame)
    left, top, right, bottom = bounding_box(outline > 0)
    down, across = np.divide(grey.shape, outline.shape)
    scan = grey[
        round(top * down) : round(bottom * down), round(left * across) : round(right * across)
    ]
    outline = outline[top:bottom, left:right]

    shrink = min(1.0, SIDE / np.sqrt(scan.size))
    width, height = (max(1, round(side * shrink)) for side in scan.shape[::-1])
    scan, marks = _without_marks(scan, (width, height))
    small, inside = _resized(scan, outline, (width, height))
    keypoints = _keypoints(small, inside, KEYPOINTS)
    if max(width, height) > SQUARE_SIDE:
        more = _keypoints(*_resized(small, outline, (SQUARE_SIDE,) * 2), SQUARE_KEYPOINTS)
        more["x"] = (more["x"] + 0.5) * (width / SQUARE_SIDE) - 0.5
        more["y"] = (more["y"] + 0.5) * (height / SQUARE_SIDE) - 0.5
        keypoints = np.concatenate([keypoints, more])
    return Landmarks(keypoints, (height, width), 1, _packed(_speckle(small, inside & ~marks)))


def _without_marks(scan: Pixels, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Paint over thin, bright strokes, and return the scan and a mask of them at this size.

    Text, callipers and boxes would take the strongest keypoints, and different patients share them.
    """
    doubled = cv2.resize(scan, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_AREA)
    square = np.ones((3, 3), np.uint8)
    opened = cv2.morphologyEx(doubled, cv2.MORPH_OPEN, square)
    marks = cv2.dilate((doubled - opened > MARK_CONTRAST).view(np.uint8), square)
    clear = (1 - marks).astype(np.float32)
    around = (cv2.blur(doubled * clear, (9, 9)) + 0.01 * opened) / (cv2.blur(clear, (9, 9)) + 0.01)
    near = cv2.resize(cv2.dilate(marks, square) * 255, size, interpolation=cv2.INTER_AREA) > 0
    return np.where(marks, around, doubled).astype(np.uint8), near


def _speckle(scan: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return the fine detail, with 0 near any that is too strong to be speckle.

    Two round lesions can be aligned so that their edges agree, as can two thick letters.
    """
    detail = _band(scan, 1.6) * inside
    if not inside.any():
        return detail
    strength = np.abs(detail)
    strong = strength > STRONGEST * max(np.median(strength[inside > 0]), FAINTEST)
    near = cv2.dilate(strong.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
    return np.where(near, 0, detail)


def _resized(
    scan: Pixels, outline: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scan at this size, and a mask of it that keeps clear of its edge."""
    inside = cv2.resize(outline, size, interpolation=cv2.INTER_AREA) > 250
    clear = cv2.erode(inside.view(np.uint8), np.ones((5, 5), np.uint8), borderValue=0)
    return cv2.resize(scan, size, interpolation=cv2.INTER_AREA), clear


def _band(scan: np.ndarray, coarsest: float) -> np.ndarray:
    """Return the detail between the finest that survives resampling and this Gaussian sigma."""
    level = scan.astype(np.float32)
    return cv2.GaussianBlur(level, (0, 0), 0.8) - cv2.GaussianBlur(level, (0, 0), coarsest)


def _packed(detail: np.ndarray) -> bytes:
    return np.packbits([detail > FAINTEST, detail < -FAINTEST]).tobytes()


def _keypoints(scan: np.ndarray, inside: np.ndarray, most: int) -> np.ndarray:
    """Find large, strong SIFT keypoints, and give each a code that scale and rotation keep."""
    found = cv2.SIFT.create(contrastThreshold=0.01, edgeThreshold=20).detect(scan, inside)
    measures = [(*point.pt, point.size, point.angle, point.response) for point in found]
    x, y, size, angle, response = np.array(measures, np.float32).reshape(-1, 5).T
    x, y = x - 0.25, y - 0.25  # OpenCV's doubling of the image shifts its keypoints by this much
    room = cv2.distanceTransform(inside, cv2.DIST_L2, 3)[y.astype(int), x.astype(int)] + 2
    fitting = np.flatnonzero(room > 0.7 * REACH * size)
    order = fitting[np.argsort(-(response * size)[fitting], kind="stable")]
    cell = (y[order] * CELLS // scan.shape[0]) * CELLS + x[order] * CELLS // scan.shape[1]
    rank_in_cell = np.tril(cell[:, None] == cell).sum(axis=1)
    kept = order[np.argsort(rank_in_cell, kind="stable")[:most]]

    keypoints = np.zeros(len(kept), KEYPOINT)
    if len(kept):
        axes = REACH * size[kept] * np.exp(1j * np.radians(angle[kept]))
        places = (x + 1j * y)[kept, None] + axes[:, None] * _PATCH
        columns, rows = places.real.astype(np.float32), places.imag.astype(np.float32)
        patches = cv2.remap(_band(scan, 5), columns, rows, cv2.INTER_LINEAR)
        # One large product would wake the BLAS threads, whose waiting triples the CPU time.
        waves = _COSINES @ patches.reshape(-1, len(_ACROSS), len(_ACROSS)) @ _COSINES.T
        signs = waves[:, *np.transpose(_WAVES)] > 0
        keypoints["code"] = np.packbits(signs.ravel()).view("<u8")
        keypoints["x"], keypoints["y"] = x[kept], y[kept]
    return keypoints
