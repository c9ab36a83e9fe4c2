"""Find the frames that are copies of one another, in time that grows about linearly.

An index of keypoint codes proposes pairs. Each pair is aligned, and is confirmed only if the
speckle then agrees: shared text or a similar lesion can match keypoints, but not the echoes.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from thoraxnet.data.images.landmarks import MIRROR, SAMPLE_STEP, Landmarks
from thoraxnet.data.parallel import with_progress

ORDERS, NEIGHBOURS = 16, 2
"""The codes are sorted by this many orders of their bits, and compared with this many others."""
NEAR, FAR = 8, 14
"""The most bits in which two codes differ: in the index, and when two frames are aligned."""
FEWEST_VOTES, FEWEST_INLIERS = 3, 4
MOST_FAILURES = 6
"""A frame is aligned with others, the likeliest first, until this many have proved different."""
ALIKE = 0.45
"""The correlation of the aligned speckle from which two frames are one. See docs/copies.md."""
FEWEST_SAMPLES, LEAST_SHARE = 80, 0.12
"""How many of a frame's samples must have speckle in both frames, as a count and as a share."""
LEAST_Z = 6.0
"""How many standard errors the correlation must lie above 0. It matters for small patches."""
TILES = 4


class Partition:
    """Disjoint sets of the numbers below `count`. SciPy's would add to a command's start."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))

    def first(self, member: int) -> int:
        """Return the smallest number in the member's set."""
        parents = self._parents
        while parents[member] != member:
            parents[member] = parents[parents[member]]
            member = parents[member]
        return member

    def join(self, one: int, other: int) -> None:
        low, high = sorted((self.first(one), self.first(other)))
        self._parents[high] = low


def find_copies(frames: Sequence[Landmarks], owners: Sequence[int]) -> list[int]:
    """Return the first frame that each is a copy of, directly or through others, or else itself.

    Frames of one owner are not compared. Of two that are, the later needs its whole speckle.
    """
    sets, failures = Partition(len(frames)), [0] * len(frames)
    for early, late, mirrored in with_progress(_candidates(frames, owners), "Comparing"):
        if sets.first(early) == sets.first(late):
            continue
        if min(failures[early], failures[late]) >= MOST_FAILURES:
            continue
        if likeness(frames[early], frames[late], mirrored=bool(mirrored)) >= ALIKE:
            sets.join(early, late)
        else:
            failures[early] += 1
            failures[late] += 1
    return [sets.first(number) for number in range(len(frames))]


def likeness(one: Landmarks, other: Landmarks, *, mirrored: bool) -> float:
    """Return the correlation of the signs of two frames' aligned speckle, or 0 if it is unsure.

    It is the median over a grid of tiles, since text that two images share lies in only a few.
    """
    transform = _alignment(one, other, mirrored=mirrored)
    if transform is None:
        return 0.0
    samples = one.samples()
    aligned = cv2.warpAffine(
        other.speckle().astype(np.float32),
        transform * (SAMPLE_STEP, SAMPLE_STEP, 1),
        samples.shape[::-1],
        flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
    )
    agreement = samples * aligned
    count = np.count_nonzero(agreement)
    if count < max(FEWEST_SAMPLES, LEAST_SHARE * samples.size):
        return 0.0
    if agreement.sum() < LEAST_Z * np.sqrt(count):
        return 0.0
    tiles = np.array_split(agreement, TILES)
    tiles = [tile for band in tiles for tile in np.array_split(band, TILES, axis=1) if tile.any()]
    counts = [np.count_nonzero(tile) for tile in tiles]
    correlations = np.divide([tile.sum() for tile in tiles], counts)
    return float(np.median(np.repeat(correlations, counts)))


def _alignment(one: Landmarks, other: Landmarks, *, mirrored: bool) -> np.ndarray | None:
    """Find the affine map from one frame to the other that most matching keypoints agree on."""
    codes = other.keypoints["code"] ^ MIRROR if mirrored else other.keypoints["code"]
    distances = np.bitwise_count(one.keypoints["code"][:, None] ^ codes)
    close = distances.min(axis=1) <= FAR
    if close.sum() < FEWEST_INLIERS:
        return None
    source, target = (
        np.column_stack([points["x"], points["y"]]).astype(np.float32)
        for points in (one.keypoints[close], other.keypoints[distances.argmin(axis=1)[close]])
    )
    transform, inliers = cv2.estimateAffine2D(
        source, target, ransacReprojThreshold=1.5, maxIters=200
    )
    return None if transform is None or inliers.sum() < FEWEST_INLIERS else transform


def _candidates(frames: Sequence[Landmarks], owners: Sequence[int]) -> list[list[int]]:
    """List pairs of frames that share codes, and whether one is mirrored, the likeliest first."""
    frame_of = np.repeat(np.arange(len(frames)), [len(frame.keypoints) for frame in frames])
    if not (count := len(frame_of)):
        return []
    codes = np.concatenate([frame.keypoints["code"] for frame in frames])
    owner_of = np.asarray(owners)[frame_of]
    matches = []
    for one, other in _near_codes(np.concatenate([codes, codes ^ MIRROR])):
        mirrored = (one < count) != (other < count)
        early, late = np.minimum(one % count, other % count), np.maximum(one % count, other % count)
        matches.append(((early * count + late) * 2 + mirrored)[owner_of[early] != owner_of[late]])
    ordered = np.sort(np.concatenate(matches))
    pairs, mirrored = np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], 2)
    early, late = np.divmod(pairs, count)

    # A code that matches in many frames, as one of burnt-in text does, says little.
    partners = np.bincount(early, minlength=count) + np.bincount(late, minlength=count)
    keys = (frame_of[early] * len(frames) + frame_of[late]) * 2 + mirrored
    keys, places, votes = np.unique(keys, return_inverse=True, return_counts=True)
    weights = np.bincount(places, 1 / (partners[early] + partners[late]))
    enough = votes >= FEWEST_VOTES
    pairs, mirrored = np.divmod(keys[enough][np.argsort(-weights[enough], kind="stable")], 2)
    return np.column_stack([*np.divmod(pairs, len(frames)), mirrored]).tolist()


def _near_codes(codes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the places of codes that differ in few bits, by Charikar's (2002) sorted permutations.

    Two such codes lie side by side once sorted by an order of the bits that begins with none
    of those in which they differ.
    """
    octets = np.ascontiguousarray(codes.view(np.uint8).reshape(-1, 8).T)
    bits_of_octet = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.uint64)
    for seed in with_progress(range(ORDERS), "Indexing"):
        new_places = np.random.RandomState(seed).permutation(64).astype(np.uint64).reshape(8, 8)
        permuted = np.zeros_like(codes)
        for octet, places in zip(octets, new_places, strict=True):
            permuted |= (bits_of_octet << places).sum(axis=1)[octet]
        order = np.argsort(permuted, kind="stable")  # ties must not depend on the processor
        permuted = permuted[order]
        for gap in range(1, NEIGHBOURS + 1):
            near = np.flatnonzero(np.bitwise_count(permuted[gap:] ^ permuted[:-gap]) <= NEAR)
            yield order[near], order[near + gap]
