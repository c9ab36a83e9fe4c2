"""Choose a few sharp, steady and distinct frames of a video or a DICOM cine."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.pixels import Pixels, check_size, to_grey

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi")
MOST_FRAMES = 20_000
SHARP_SIDE, SMALL_SIDE = 256, 32
LEAST_SHARP = 0.5
"""As a share of the clip's sharp frames. A frame below it is not taken, however distinct."""
LEAST_CHANGE = 0.5
"""In grey levels. Frames that differ by less are one image, as in a frozen clip."""

FrameChoice = Literal["best", "even"]


def video_frames(path: Path) -> Iterator[Pixels]:
    with path.open("rb") as file:
        start = file.read(8)
    # FFmpeg goes by a file's content, and would follow a playlist to other files.
    if start[:4] != b"RIFF" and start[4:] not in (b"ftyp", b"moov", b"mdat", b"wide", b"free"):
        raise InputError("it is not an MP4, MOV or AVI file")
    video, count = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG), 0
    try:
        check_size(
            *(
                int(video.get(side))
                for side in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
            )
        )
        check_length(promised := int(video.get(cv2.CAP_PROP_FRAME_COUNT)))
        while (frame := video.read()[1]) is not None:
            check_length(count := count + 1)
            yield np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), np.uint8)
    finally:
        video.release()
    if not count:
        raise InputError("no frame could be decoded; it is damaged, or its codec is unknown")
    if count < 0.9 * promised - 2:  # some headers only estimate it
        raise InputError(f"it is cut off: only {count:,} of its {promised:,} frames decode")


def check_length(frames: int) -> None:
    if frames > MOST_FRAMES:
        raise InputError(f"it is past the limit of {MOST_FRAMES:,} frames")


def best_frames(frames: Iterable[Pixels], limit: int) -> list[int]:
    """Choose a clip's best frames, by number. Only a thumbnail of each frame is held."""
    sharpness, thumbnails = map(np.array, zip(*map(_measure, frames), strict=True))
    sharp = (sharpness / (np.quantile(sharpness, 0.9) or sharpness.max() or 1)).clip(max=1)
    change = np.pad(np.abs(np.diff(thumbnails, axis=0)).mean(axis=1), 1, constant_values=np.nan)
    motion = np.nan_to_num(np.fmax(change[:-1], change[1:]))
    quality = (sharp >= LEAST_SHARP) * sharp / (1 + motion / (np.median(motion) + LEAST_CHANGE))

    chosen = [int(quality.argmax())]
    distance = np.abs(thumbnails - thumbnails[chosen[0]]).mean(axis=1)
    far = np.median(distance) + LEAST_CHANGE
    while len(chosen) < limit:
        worth = quality * (distance > LEAST_CHANGE) * np.minimum(distance / far, 1)
        if not worth.any():
            break
        chosen.append(int(worth.argmax()))
        distance = np.minimum(distance, np.abs(thumbnails - thumbnails[chosen[-1]]).mean(axis=1))
    return sorted(chosen)


def _measure(frame: Pixels) -> tuple[float, np.ndarray]:
    """Measure a frame. Sharpness is the mean size of the Laplacian, which text adds little to."""
    grey = to_grey(frame)
    scale = min(1.0, SHARP_SIDE / max(grey.shape))
    size = [max(1, round(side * scale)) for side in grey.shape[::-1]]
    grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    small = cv2.resize(grey, (SMALL_SIDE, SMALL_SIDE), interpolation=cv2.INTER_AREA)
    return float(np.abs(cv2.Laplacian(grey, cv2.CV_32F)).mean()), small.ravel()
