"""The built-in engine: one lesion's features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.volume_masks import Outline, outline_of
from thoraxnet.data.radiomics import texture
from thoraxnet.data.radiomics.diagnostics import DIAGNOSTIC_NAMES, diagnostics
from thoraxnet.data.radiomics.filters import filter_names, filtered
from thoraxnet.data.radiomics.names import CLASSES
from thoraxnet.data.radiomics.resample import patch_around
from thoraxnet.data.radiomics.settings import parse_settings
from thoraxnet.data.radiomics.shape import shape_features
from thoraxnet.data.radiomics.sums import first_order
from thoraxnet.data.volumes.volume import with_geometry

MOST_LEVELS = 2048


class BuiltIn:
    def __init__(self, params: Mapping[str, Any]) -> None:
        settings = parse_settings(params)
        self.general, self.image_types = settings.general, settings.image_types
        self.bins = self.image_types.get("Original") or next(iter(self.image_types.values()))
        self.chosen = {
            kind: np.array([CLASSES[kind].index(name) for name in names])
            for kind, names in settings.features.items()
        }
        self.names = [
            *(DIAGNOSTIC_NAMES if self.general["additionalInfo"] else ()),
            *(f"original_shape_{name}" for name in settings.features.get("shape", ())),
            *(
                f"{image}_{kind}_{name}"
                for image_type, type_settings in self.image_types.items()
                for image in filter_names(image_type, type_settings)
                for kind, names in settings.features.items()
                if kind != "shape"
                for name in names
            ),
        ]

    def __call__(self, image: sitk.Image, outline: Outline) -> np.ndarray:
        general = self.general
        patch = patch_around(_normalised(image, general), outline, general)
        whole = inside = _measurable(patch.inside, general, "once resampled, its mask")
        if limits := general["resegmentRange"]:
            low, high = [*sorted(limits), np.inf][:2]
            kept = patch.inside & (patch.values >= low) & (patch.values <= high)
            inside = _measurable(kept, general, "within resegmentRange, its mask")

        parts = [diagnostics(image, outline, patch)] if general["additionalInfo"] else []
        if "shape" in self.chosen:
            shaped = np.pad((inside if general["resegmentShape"] else whole).inside, 1)
            parts.append(shape_features(shaped, patch.spacing)[self.chosen["shape"]])
        if kinds := [kind for kind in self.chosen if kind != "shape"]:
            lesion = Lesion(inside, float(patch.spacing.prod()))
            for image_type, settings in self.image_types.items():
                for values in filtered(image_type, patch, settings):
                    found = lesion.features(values, settings, kinds)
                    parts += [found[kind][self.chosen[kind]] for kind in kinds]
        return np.concatenate(parts)


class Lesion:
    """A lesion's voxels and neighbours, laid out once for all its filtered images."""

    def __init__(self, outline: Outline, voxel: float) -> None:
        self.inside, self.box, self.voxel = outline.inside, outline.box, voxel
        bordered = np.pad(outline.inside, 1)
        self.places, self.ranks = np.flatnonzero(bordered), np.zeros(bordered.size, np.int16)
        self.steps = texture.steps_of(bordered.shape)
        self.run_steps = self.steps[texture.directions_with_runs(outline.inside)]
        self.logs = np.log2(np.arange(2 * len(self.places) + 1).clip(1))

    def features(
        self, image: np.ndarray, settings: dict[str, Any], kinds: list[str]
    ) -> dict[str, np.ndarray]:
        values = image[self.box][self.inside]
        values = values if values.dtype.kind == "f" else values.astype(np.float64)
        ordered = np.sort(values)
        bins = texture.binned(values.astype(np.float64), _edges(ordered[0], ordered[-1], settings))
        counts = np.bincount(bins)
        levels = np.flatnonzero(counts)
        self.ranks[self.places] = np.cumsum(counts > 0)[bins]

        shift = float(settings["voxelArrayShift"])
        lesion = (self.ranks, self.places, self.steps, levels, self.logs)
        found = {
            "firstorder": first_order(ordered.astype(float), counts, self.logs, shift, self.voxel)
        }
        if "glcm" in kinds:
            found["glcm"] = texture.glcm(*lesion)
        if "glrlm" in kinds:
            side = max(self.inside.shape)
            found["glrlm"] = texture.glrlm(*lesion[:2], self.run_steps, *lesion[3:], side)
        if "glszm" in kinds:
            found["glszm"] = texture.glszm(*lesion)
        if "gldm" in kinds or "ngtdm" in kinds:
            found["gldm"], found["ngtdm"] = texture.gldm_and_ngtdm(*lesion, settings["gldm_a"])
        return found


def _edges(least: Any, most: Any, settings: dict[str, Any]) -> np.ndarray:
    """Return the bins' edges, computed in the image's type. Each bin holds its lower edge."""
    if not np.isfinite(most - least):
        raise InputError("its image has values that are not finite, in or near the mask")
    if settings["binCount"]:
        return np.histogram_bin_edges([least, most], settings["binCount"])[:-1].astype(float)
    width = settings["binWidth"]
    if (most - least) / width > MOST_LEVELS:
        raise InputError(
            f"its values run from {least:g} to {most:g}, which a binWidth of {width} cuts into "
            f"more than the limit of {MOST_LEVELS:,} grey levels"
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
