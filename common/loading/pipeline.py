"""A user's own albumentations pipeline, in place of the augmentation on the device."""

import importlib
import os
import random
import sys
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.data.errors import InputError


class Pipeline:
    def __init__(self, name: str) -> None:
        """`name` is a file written by `albumentations.save`, or `module:attribute`."""
        os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or the import asks the network
        import albumentations

        self.name = name
        try:
            self.transform = _load(name, albumentations)
        except Exception as error:  # it runs the user's own code
            raise InputError(
                f"--data.albumentations {name!r} cannot be loaded ({error!r}); give a YAML or "
                "JSON file written by albumentations.save, or module:attribute"
            ) from error
        if not isinstance(self.transform, albumentations.BaseCompose):
            self.transform = albumentations.Compose([self.transform])

    def __call__(self, frames: np.ndarray, channels: int, seed: tuple[int, ...]) -> np.ndarray:
        """Augment (count, size, size, channels) frames. Any masks are one more channel."""
        # Left alone, a pipeline repeats its draws in every worker and epoch. `set_random_seed`
        # would give each of its transforms the same draws, so they share one generator instead.
        rng = np.random.default_rng(seed)
        self.transform.set_random_state(rng, random.Random(int(rng.integers(2**63))))
        return np.stack([self._apply(frame, channels) for frame in frames])

    def _apply(self, frame: np.ndarray, channels: int) -> np.ndarray:
        parts = {"image": frame[..., :channels]}
        if frame.shape[2] > channels:
            parts["mask"] = frame[..., channels:]
        try:
            changed = self.transform(**{k: np.ascontiguousarray(v) for k, v in parts.items()})
        except Exception as error:  # it runs the user's own code
            raise InputError(
                f"--data.albumentations {self.name!r} fails on an image with {channels} "
                f"channel(s): {error}"
            ) from error
        result = np.dstack([changed[part] for part in parts])
        if (result.shape, result.dtype) != (frame.shape, frame.dtype):
            raise InputError(
                f"--data.albumentations {self.name!r} turns {frame.dtype} {frame.shape} into "
                f"{result.dtype} {result.shape}. Test images do not pass through it, so it "
                "must keep the size and type: leave out Resize, Normalize and ToTensorV2"
            )
        return result


def _load(name: str, albumentations: Any) -> Any:
    suffix = Path(name).suffix.lower()
    if suffix in (".yaml", ".yml", ".json"):
        return albumentations.load(name, data_format="json" if suffix == ".json" else "yaml")
    module, _, attribute = name.rpartition(":")
    sys.path.append(os.getcwd())  # as `python -m` would, for a module beside the config
    found = getattr(importlib.import_module(module), attribute)
    if not isinstance(found, albumentations.BaseCompose | albumentations.BasicTransform):
        raise TypeError(f"{attribute} is not an albumentations transform")
    return found
