"""The built-in engine: one lesion's features."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.volume_masks import Outline, outline_of
from thoraxnet.data.radiomics.diagnostics import DIAGNOSTIC_NAMES, diagnostics
from thoraxnet.data.radiomics.filters import filter_names, filtered
from thoraxnet.data.radiomics.names import CLASSES, COLUMNS, SHAPES
from thoraxnet.data.radiomics.resample import Patch, on_patch, patch_around
from thoraxnet.data.radiomics.settings import parse_settings
from thoraxnet.data.radiomics.shape import plane_shape_features, shape_features
from thoraxnet.data.radiomics.texture import lay_out, measure
from thoraxnet.data.volumes.volume import with_geometry

MOST_LEVELS = 2048


class BuiltIn:
    """Measures a lesion as a parameter file says, in the order of `names`."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        settings = parse_settings(params)
        self.general, self.image_types = settings.general, settings.image_types
        self.bins = self.image_types.get("Original") or next(iter(self.image_types.values()))
        asked = settings.features
        self.shapes = {
            kind: [*map(CLASSES[kind].index, asked[kind])] for kind in SHAPES if kind in asked
        }
        columns = [(kind, name) for kind in asked if kind not in SHAPES for name in asked[kind]]
        self.chosen = np.array([*map(COLUMNS.index, columns)], int)
        # The kernel looks at a class's first feature to decide on the whole class.
        firsts = [(kind, CLASSES[kind][0]) for kind in asked]
        self.wanted = np.array([column in columns or column in firsts for column in COLUMNS])
        self.images = [
            image for kind, its in self.image_types.items() for image in filter_names(kind, its)
        ]
        self.names = [
            *(DIAGNOSTIC_NAMES if self.general["additionalInfo"] else ()),
            *(f"original_{kind}_{name}" for kind in self.shapes for name in asked[kind]),
            *(f"{image}_{kind}_{name}" for image in self.images for kind, name in columns),
        ]

    def __call__(self, image: sitk.Image, outline: Outline) -> np.ndarray:
        return self.with_others(image, outline, [])[0]

    def with_others(
        self, image: sitk.Image, outline: Outline, others: Sequence[Outline]
    ) -> np.ndarray:
        """Measure a lesion, and then its other outlines, on the first one's grid.

        It returns a row for each. One of the `others` that cannot be measured gets NaN.
        """
        patch = patch_around(_normalised(image, self.general), outline, self.general)
        found = np.full((1 + len(others), len(self.names)), np.nan)
        of_mask, inside = self._of_mask(patch, patch.inside)
        of_scan = [diagnostics(image, outline, patch)] if self.general["additionalInfo"] else []
        found[0] = np.concatenate([*of_scan, *of_mask, *self._of_values(patch, [inside])])

        usable = {}
        for row, other in enumerate(others, start=1):
            with suppress(InputError):
                usable[row] = self._of_mask(patch, on_patch(other, patch.nearest))
        if usable:
            with suppress(InputError):
                textures = self._of_values(patch, [inside for _, inside in usable.values()])
                for (row, (of_mask, _)), texture in zip(usable.items(), textures, strict=True):
                    found[row] = np.concatenate([*of_scan, *of_mask, texture])
        return found

    def _of_mask(self, patch: Patch, mask: np.ndarray) -> tuple[list[np.ndarray], Outline]:
        """Return a mask's shape features, and the part of it whose values are measured."""
        general = self.general
        whole = inside = _measurable(mask, general, "once resampled, its mask")
        if general["resegmentRange"]:
            kept = _resegmented(patch.values, mask, general)
            inside = _measurable(kept, general, "within resegmentRange, its mask")
        shaped, parts = (inside if general["resegmentShape"] else whole).inside, []
        if "shape" in self.shapes:
            parts.append(shape_features(shaped, patch.spacing)[self.shapes["shape"]])
        if "shape2D" in self.shapes:
            across = general["force2Ddimension"]
            if shaped.shape[across] > 1:
                raise InputError(
                    f"its mask covers {shaped.shape[across]} slices, and shape2D needs one; "
                    "outline one slice, or list shape in place of shape2D in the parameter file"
                )
            plane = shaped.squeeze(across), np.delete(patch.spacing, across)
            parts.append(plane_shape_features(*plane)[self.shapes["shape2D"]])
        return parts, inside

    def _of_values(self, patch: Patch, outlines: list[Outline]) -> np.ndarray:
        """Return the features of every filtered image, in a row for each outline on the patch."""
        if not len(self.chosen):
            return np.zeros((len(outlines), 0))
        start, stop = outlines[0].start, outlines[0].stop
        for outline in outlines[1:]:
            start, stop = np.minimum(start, outline.start), np.maximum(stop, outline.stop)
        box = tuple(map(slice, start.tolist(), stop.tolist()))[::-1]
        masks = (
            [outlines[0].inside]
            if len(outlines) == 1
            else [o.within(start, stop) for o in outlines]
        )
        places = [mask.ravel().nonzero()[0] for mask in masks]
        found, number = np.zeros((len(outlines), len(self.images), len(COLUMNS))), 0
        voxel, layouts = float(patch.spacing.prod()), {}
        for kind, settings in self.image_types.items():
            across = settings["force2Ddimension"] if settings["force2D"] else None
            if across not in layouts:
                layouts[across] = [lay_out(outline.inside, across) for outline in outlines]
            options = float(settings["voxelArrayShift"]), voxel, settings["gldm_a"], self.wanted
            for image in filtered(kind, patch, box, settings):
                for row, lesion in enumerate(layouts[across]):
                    stored = image.take(places[row])
                    values = stored.astype(np.float64, copy=False)
                    ordered = np.sort(values)
                    number_type = stored.dtype.type if stored.dtype.kind == "f" else np.float64
                    edges = _edges(number_type(ordered[0]), number_type(ordered[-1]), settings)
                    measure(*lesion, values, ordered, edges, *options, found[row, number])
                number += 1
        return found.take(self.chosen, axis=2).reshape(len(outlines), -1)


def _resegmented(values: np.ndarray, inside: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
    """Keep the part of a mask whose values lie within `resegmentRange`."""
    limits, lesion = sorted(settings["resegmentRange"]), values[inside]
    if settings["resegmentMode"] == "relative":
        limits = [lesion.max() * float(share) for share in limits]
    elif settings["resegmentMode"] == "sigma":
        limits = [lesion.mean() + lesion.std() * deviations for deviations in limits]
    low, high = [*limits, np.inf][:2]
    return inside & (values >= low) & (values <= high)


def _edges(least: Any, most: Any, settings: dict[str, Any]) -> np.ndarray:
    """Return the bins' edges, computed in the image's type. Each bin holds its lower edge."""
    if not math.isfinite(most - least):
        raise InputError("its image has values that are not finite, in or near the mask")
    if settings["binCount"]:
        return np.histogram_bin_edges([least, most], settings["binCount"])[:-1].astype(float)
    width = settings["binWidth"]
    if (most - least) / width > MOST_LEVELS:
        raise InputError(
            f"its values run from {least:g} to {most:g}, which a binWidth of {width} cuts into "
            f"more than the limit of {MOST_LEVELS:,} grey levels"
        )
    if most + width == most:
        raise InputError(
            f"its values reach {most:g}, where a binWidth of {width} is lost in rounding"
        )
    return np.arange(least - least % width, most + 2 * width, width).astype(float)


def _normalised(image: sitk.Image, settings: dict[str, Any]) -> sitk.Image:
    if not settings["normalize"]:
        return image
    limit = settings["removeOutliers"] or np.inf
    scores = sitk.GetArrayFromImage(sitk.Normalize(image)).clip(-limit, limit)
    return with_geometry(scores * settings["normalizeScale"], image)


def _measurable(inside: np.ndarray, settings: dict[str, Any], what: str) -> Outline:
    outline = outline_of(inside)
    voxels, axes = np.count_nonzero(outline.inside), sum(side > 1 for side in outline.inside.shape)
    if voxels <= max(1, settings["minimumROISize"] or 0):
        raise InputError(f"{what} has too few voxels to measure: {voxels}")
    if axes < settings["minimumROIDimensions"]:
        raise InputError(
            f"{what} extends along {axes} of the axes, and minimumROIDimensions is "
            f"{settings['minimumROIDimensions']}"
        )
    return outline
