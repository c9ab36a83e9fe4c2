"""The ways in which a copy of an image differs from it, each drawn at random."""

import io

import cv2
import numpy as np
from PIL import Image


def trimmed(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = frame.shape[:2]
    left, top, right, bottom = (
        rng.uniform(0.005, 0.15, 4) * (width, height, width, height)
    ).astype(int)
    return frame[top : height - bottom, left : width - right]


def shifted(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    size = frame.shape[1::-1]
    return cv2.warpAffine(frame, np.c_[np.eye(2), rng.uniform(-0.15, 0.15, 2) * size], size)


def mirrored(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.flip(frame, int(rng.integers(2)))


def turned(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    size = frame.shape[1::-1]
    angle = rng.choice([-1, 1]) * rng.uniform(2, 30)
    return cv2.warpAffine(
        frame, cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), angle, 1), size
    )


def quarter_turned(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(frame, rng.integers(1, 4)))


def resized(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    scale = rng.uniform(0.4, 1.5)
    return cv2.resize(frame, None, fx=scale, fy=scale)


def squared(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.resize(frame, (224, 224))


def with_callipers(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    marked, size = frame.copy(), np.array(frame.shape[1::-1])
    ends = (rng.uniform(0.2, 0.8, (4, 2)) * size).astype(int).tolist()
    for end in ends:
        cv2.drawMarker(marked, end, (255,) * 3, cv2.MARKER_CROSS, 16, 2)
    for first, second in (ends[:2], ends[2:]):
        for dot in np.linspace(first, second, 25).astype(int).tolist():
            cv2.circle(marked, dot, 1, (255,) * 3, cv2.FILLED)
    place = (size * (0.1, 0.9)).astype(int).tolist()
    return cv2.putText(
        marked, "RT BREAST 1.32 cm", place, cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255,) * 3, 2
    )


def compressed(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=int(rng.integers(30, 80)))
    return np.asarray(Image.open(file))


def brightened(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (255 * (frame / 255) ** rng.uniform(0.7, 1.4)).astype(np.uint8)


def combined(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    changes = [with_callipers, turned, trimmed, mirrored, resized, compressed]
    for place in sorted(rng.choice(len(changes), 3, replace=False)):
        frame = changes[place](frame, rng)
    return frame


KINDS = [
    trimmed,
    shifted,
    mirrored,
    turned,
    quarter_turned,
    resized,
    squared,
    with_callipers,
    compressed,
    brightened,
    combined,
]
