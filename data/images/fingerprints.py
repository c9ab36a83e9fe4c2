"""Digests and coarse textures of frames, by which a checkpoint knows its training images."""

import hashlib
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from thoraxnet.data.images.pixels import Pixels, digest_of, to_grey

SIDE = 48
ALIKE = 0.8
"""The cosine between textures from which two images are one."""
FEWEST_DETAILS = 150
"""An image with less texture than this is matched by its digest alone."""
BLOCK = 2048
SKETCH_BITS = 256

FINGERPRINT = np.dtype([("digest", "S32"), ("texture", np.int8, SIDE * SIDE)])


def fingerprint(frame: Pixels, outline: np.ndarray) -> np.ndarray:
    """Return a digest of the pixels, and their texture, which survives compression and resizing.

    The texture says only whether each cell is brighter than its neighbours, and only inside the
    scan: the screen around it, and its edge, are the same in all of a scanner's images.
    Checkpoints hold digests and sketches, so a change here needs a new format version.
    `outline` is the frame's `scan_outline`.
    """
    grey = to_grey(frame)
    digest = frame_digest(grey)
    cells = cv2.resize(grey.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    inside = cv2.resize(outline, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    detail = ((cells - cv2.blur(cells, (3, 3))) * (cv2.blur(inside, (3, 3)) >= 250)).ravel()
    return np.array((digest, np.sign(detail) * (np.abs(detail) > 0.5)), FINGERPRINT)


def frame_digest(frame: Pixels) -> bytes:
    """Return a digest of a frame's grey levels, which is the same in any lossless format."""
    grey = to_grey(frame)
    return digest_of(repr(grey.shape).encode() + grey.tobytes())


def exact_print(content: bytes | np.ndarray) -> np.ndarray:
    """Return a fingerprint with no texture, for scans and features, which lose nothing."""
    return np.array((digest_of(content), 0), FINGERPRINT)


def sketches(prints: np.ndarray, salt: str) -> list[str]:
    """Return each texture's side of some random planes, or nothing if it has too few details.

    The share of bits in which two sketches differ is the angle between their textures, over π.
    """
    stream = hashlib.shake_128(salt.encode()).digest(SIDE * SIDE * SKETCH_BITS // 8)
    planes = _signs(stream).reshape(-1, SKETCH_BITS)
    found = []
    for start in range(0, len(prints), BLOCK):
        textures = prints["texture"][start : start + BLOCK]
        for texture, bits in zip(textures, np.packbits(textures @ planes > 0, axis=1), strict=True):
            found.append(
                bits.tobytes().hex() if np.count_nonzero(texture) >= FEWEST_DETAILS else ""
            )
    return found


def matching_sketches(new: Sequence[str], known: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the places of each pair of sketches that are alike."""

    def unpacked(some: Sequence[str]) -> np.ndarray:
        filled = "".join(sketch or "0" * (SKETCH_BITS // 4) for sketch in some)
        signs = _signs(bytes.fromhex(filled)).reshape(-1, SKETCH_BITS)
        return signs * np.array([bool(sketch) for sketch in some])[:, None]

    others, least = unpacked(known).T, SKETCH_BITS * (1 - 2 * np.arccos(ALIKE) / np.pi)
    for start in range(0, len(new), BLOCK):
        for place, match in np.argwhere(unpacked(new[start : start + BLOCK]) @ others >= least):
            yield start + int(place), int(match)


def _signs(data: bytes) -> np.ndarray:
    return np.unpackbits(np.frombuffer(data, np.uint8)).astype(np.float32) * 2 - 1
