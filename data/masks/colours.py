"""Find the segments of a mask image, which may have colours, a palette or transparency."""

from dataclasses import replace

import cv2
import numpy as np
from PIL import Image

from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.segments import ALL, Segment
from thoraxnet.data.masks.values import LabelMap, filled_box, label_map

FEW_COLOURS = 16
"""A mask with more colours than this has soft edges, or has been a JPEG file."""
SAME_HUE = 0.25
"""How far two colours' channels may differ, as a share of the strongest, within one hue."""
NAMES = ("black", "blue", "green", "cyan", "red", "magenta", "yellow", "white")
"""Indexed by three bits that say whether red, green and blue are strong."""


def image_labels(picture: Image.Image, *, lossy: bool) -> LabelMap:
    """Find a mask's segments. Each colour is one, and its blends with the ground are its edge."""
    if picture.mode != "P" and len(picture.getbands()) == 1:
        values = np.asarray(picture.convert("L") if picture.mode == "1" else picture)
        return label_map(values, lossy=lossy)
    colours = _on_black(picture)
    red, green, blue = cv2.split(colours)
    is_grey = np.array_equal(red, green) and np.array_equal(red, blue)
    if picture.mode == "P" and red.min() == red.max() and is_grey:  # a palette that shows nothing
        return label_map(np.asarray(picture))
    if is_grey:
        return label_map(red, lossy=lossy)
    found = _from_colours(colours, lossy=lossy)
    return _by_index(found, np.asarray(picture), colours) if picture.mode == "P" else found


def _on_black(picture: Image.Image) -> np.ndarray:
    """Give RGB with transparency as black. A shape drawn in black on nothing becomes white."""
    if not picture.has_transparency_data:
        return np.asarray(picture.convert("RGB"))
    pixels = np.asarray(picture.convert("RGBA"))
    alpha = pixels[..., 3:]
    colours = ((pixels[..., :3] * alpha.astype(np.uint16) + 254) // 255).astype(np.uint8)
    if not colours.any() and alpha.min() < alpha.max():
        return alpha.repeat(3, axis=2)
    return colours


def _by_index(found: LabelMap, indices: np.ndarray, colours: np.ndarray) -> LabelMap:
    """Give segments their palette indices as values, where each segment has just one."""
    inside = found.inside(ALL)
    used, firsts = np.unique(indices[found.box][inside], return_index=True)
    if len(used) != len(found.segments):
        return found
    segments = _named(used, colours[found.box][inside][firsts])
    return LabelMap(segments, np.where(inside, indices[found.box].astype(int), -1), found.box)


def _from_colours(colours: np.ndarray, *, lossy: bool) -> LabelMap:
    ground = _ground(colours)
    strength = np.maximum.reduce(cv2.split(cv2.absdiff(colours, np.full_like(colours, ground))))
    found = label_map(strength, lossy=lossy)  # which also refuses a scan
    if not found.segments:
        return found
    box = filled_box(strength)
    part, strength = colours[box], strength[box]
    codes = _codes(part)
    distinct, firsts = np.unique(codes[strength > 0], return_index=True)
    if len(distinct) <= FEW_COLOURS and not lossy:
        paints = part[strength > 0][firsts]
        hues = _hues(paints, ground)
        if np.abs(hues - hues[0]).max() > SAME_HUE or len(found.segments) > 1:
            return LabelMap(_named(distinct, paints), codes, box)
    elif len(paints := _paints(part, strength, ground)) > 1:
        return LabelMap(_named(_codes(paints), paints), _nearest(part, paints, ground), box)
    if len(found.segments) > 1:
        return found
    (named,) = _named(np.array([found.segments[0].value]), part[strength == strength.max()][:1])
    return replace(found, segments=[named])


def _ground(colours: np.ndarray) -> np.ndarray:
    """Find the colour of the outside: the one that fills the border, or else black."""
    border = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
    usual = np.median(border, axis=0).astype(np.uint8)
    share = np.mean(np.abs(border - usual.astype(int)).max(axis=1) < 16)
    has_black = not np.maximum.reduce(cv2.split(colours)).all()
    if share == 1 and (colours == usual).all():  # one colour, so the lesion fills the mask
        return np.zeros(3, np.uint8)
    if share >= 0.6 and (usual.min() > 239 or not has_black):
        return usual
    if not has_black:
        raise InputError("no colour is black or fills its border, so it has no background")
    return np.zeros(3, np.uint8)


def _hues(colours: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """Give each colour's direction from the ground, which blending with the ground keeps."""
    away = colours - ground.astype(np.float32)
    return np.asarray(away / np.maximum(np.abs(away).max(axis=-1, keepdims=True), 1))


def _paints(colours: np.ndarray, strength: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """List the colours that fill an area, and are not just a seam or a JPEG's fringe."""
    hues, left = _hues(colours, ground), strength > strength.max() / 3
    paints = []
    for _ in range(FEW_COLOURS):
        if not left.any():
            break
        _, places, counts = np.unique(
            _codes(colours[left] // 16), return_inverse=True, return_counts=True
        )
        paint = np.median(colours[left][places == counts.argmax()], axis=0).astype(np.uint8)
        alike = left & (np.abs(hues - _hues(paint, ground)).max(axis=-1) <= SAME_HUE)
        if cv2.erode(np.pad(alike, 1).astype(np.uint8), np.ones((5, 5), np.uint8)).any():
            paints.append(paint)
        left &= ~alike
    return np.array(paints, np.uint8).reshape(-1, 3)


def _nearest(colours: np.ndarray, paints: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """Give each pixel the code of the paint with its hue, or -1 if it is nearer the ground."""
    hues = _hues(colours, ground)
    places = np.argmin([np.abs(hues - hue).sum(axis=-1) for hue in _hues(paints, ground)], axis=0)
    # Summed, since a seam between red and green is half as strong as either in each channel.
    strength, full = (np.abs(part - ground.astype(int)).sum(axis=-1) for part in (colours, paints))
    return np.where(strength >= full[places] / 2, _codes(paints)[places], -1)


def _codes(colours: np.ndarray) -> np.ndarray:
    """Pack red, green and blue into the number that `#rrggbb` spells."""
    return np.asarray(colours.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32))


def _named(values: np.ndarray, paints: np.ndarray) -> list[Segment]:
    """Name segments by their colours: in words, or as `#rrggbb` where two would share a word."""
    words = [NAMES[int((paint > paint.max() / 2) @ [4, 2, 1])] for paint in paints]
    return [
        Segment(value, word if words.count(word) == 1 else f"#{code:06x}")
        for value, word, code in zip(values.tolist(), words, _codes(paints).tolist(), strict=True)
    ]
