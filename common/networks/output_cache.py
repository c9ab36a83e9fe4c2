"""What a frozen network gave for an image, so that the next epoch need not compute it again."""

import hashlib
from collections.abc import Callable

import torch
from torch import Tensor

ROOM = 2**29
"""In bytes, for each network."""


class OutputCache:
    """Looks up a frozen network's maps by the image's pixels, and computes those that are new.

    So it is right under any augmentation, and helps under flips alone. A GPU computes anew,
    since reading its pixels would make each step wait.
    """

    def __init__(self) -> None:
        self.known: dict[bytes, Tensor] = {}
        self.room = ROOM

    def __call__(self, compute: Callable[[Tensor], Tensor], pixels: Tensor) -> Tensor:
        if pixels.device.type != "cpu" or torch.compiler.is_compiling():
            return compute(pixels)
        precision = b"half" if torch.is_autocast_enabled("cpu") else b"full"
        keys = [hashlib.sha256(image.numpy().tobytes() + precision).digest() for image in pixels]
        new = {key: place for place, key in enumerate(keys) if key not in self.known}
        found: dict[bytes, Tensor] = {}
        if new:
            maps = compute(pixels[[*new.values()]])
            found = dict(zip(new, maps, strict=True))
            if maps.nbytes <= self.room:
                self.known, self.room = self.known | found, self.room - maps.nbytes
        return torch.stack([found[key] if key in found else self.known[key] for key in keys])
