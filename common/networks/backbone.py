"""An ImageNet network by name, which takes pixels as they are stored."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import shorten
from typing import Any, Self

import torch
from torch import Tensor, nn

from thoraxnet.common.networks.adaptive_pooling import AdaptiveAveragePool
from thoraxnet.common.networks.weights_check import mismatch, recording_loads
from thoraxnet.data.errors import OUT_OF_MEMORY, InputError

TORCHVISION = "torchvision/"
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class Backbone(nn.Module):
    """A network of timm's, or `torchvision/NAME`, with its normalisation of the input.

    Its weights are random until `load_pretrained`. With no `classes` it gives its pooled features.
    `options` go to timm.
    """

    mean: Tensor
    std: Tensor
    frozen = False

    def __init__(self, name: str, classes: int, **options: Any) -> None:
        super().__init__()
        self.name, self.classes, self.options = name, classes, options
        self.network: Any = self._create()
        scaling = getattr(self.network, "pretrained_cfg", IMAGENET)
        for key in IMAGENET:
            self.register_buffer(key, 255 * torch.tensor(scaling[key]).view(1, 3, 1, 1))

    def forward(self, pixels: Tensor) -> Any:
        with self._explaining(pixels):
            return self.network(self.scaled(pixels))

    def freeze(self) -> Self:
        """Keep its weights and its batch norm's statistics as they are, from now on."""
        self.frozen = True
        return self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)

    def scaled(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std  # grey spreads to three channels

    @contextmanager
    def _explaining(self, pixels: Tensor) -> Iterator[None]:
        try:
            yield
        except (AssertionError, RuntimeError, ValueError) as error:
            if isinstance(error, torch.OutOfMemoryError) or OUT_OF_MEMORY.search(str(error)):
                raise
            raise InputError(
                f"{self.name} fails on a batch of {list(pixels.shape)}: {error}. It may need "
                "another --data.image_size"
            ) from error

    def load_pretrained(self, file: str | None, option: str = "--model.weights_file") -> None:
        """Load the weights in `file`, or else download them. All but the head must be there."""
        if self.name.startswith(TORCHVISION):
            raise InputError(
                f"{self.name} starts from random weights; timm's networks can be pretrained"
            )
        advice = f"Give its safetensors file with {option}, or --model.pretrained false"
        local = {"pretrained_cfg_overlay": _file_overlay(file)} if file else {}
        try:
            with recording_loads() as loads:
                pretrained = self._create(pretrained=True, **local)
        except Exception as error:  # the hub's, the network's and the file's share no base class
            cause = shorten(str(error), 250) or type(error).__name__
            if file and loads:  # it was read, and its shapes are wrong
                raise InputError(f"{file} does not fit {self.name}: {cause} {advice}") from error
            source = f"read from {file}" if file else "downloaded"
            raise InputError(
                f"the weights of {self.name} could not be {source} ({cause}). {advice}"
            ) from error
        # timm reads an .npz file tensor by tensor, and itself fails on one that is absent.
        if file and not file.endswith(".npz") and (fault := mismatch(loads[-1], pretrained)):
            raise InputError(f"{file} does not fit {self.name}: {fault}. {advice}")
        self.network.load_state_dict(pretrained.state_dict())

    def _create(self, **options: Any) -> nn.Module:
        if self.name.startswith(TORCHVISION) and self.classes:
            from torchvision import models

            name = self.name.removeprefix(TORCHVISION)
            if name in models.list_models(models):
                network = models.get_model(name, num_classes=self.classes)
                grid = getattr(getattr(network, "avgpool", None), "output_size", None)
                if isinstance(grid, tuple) and grid != (1, 1):  # VGG's and AlexNet's
                    network.avgpool = AdaptiveAveragePool(*grid)
                return network
        else:
            import timm

            if timm.is_model(self.name) and ":" not in self.name:  # a prefix would name a download
                try:
                    options |= self.options
                    return timm.create_model(self.name, num_classes=self.classes, **options)
                except RuntimeError as error:  # such as an unknown tag after the dot
                    raise InputError(f"the backbone {self.name!r}: {error}") from error
        other = " or torchvision/NAME" if self.classes else ""
        raise InputError(f"the backbone {self.name!r} is not a name of timm's{other}")


class MapBackbone(Backbone):
    """A backbone that gives its last feature map, as (cases, channels, rows, columns).

    A transformer's tokens are put back on their grid.
    """

    def __init__(self, name: str, image_size: int) -> None:
        import timm

        known = timm.is_model(name) and timm.get_pretrained_cfg(name.partition(".")[0])
        sized = {"img_size": image_size} if known and known.fixed_input_size else {}
        super().__init__(name, 0, **sized)
        self.requires_grad_(True)
        for layer in _after_the_map(self.network):  # DDP rejects a weight that gets no gradient
            layer.requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        with self._explaining(pixels):
            maps = self.network.forward_features(self.scaled(pixels))
            if maps.ndim == 3:
                tokens = maps[:, getattr(self.network, "num_prefix_tokens", 0) :]
                return tokens.unflatten(1, (math.isqrt(tokens.shape[1]), -1)).permute(0, 3, 1, 2)
        return (
            maps.permute(0, 3, 1, 2) if getattr(self.network, "output_fmt", "") == "NHWC" else maps
        )

    def _create(self, **options: Any) -> nn.Module:
        network = super()._create(**options)
        for unused in {"pre_logits", "head", "fc_norm"} & dict(network.named_children()).keys():
            setattr(network, unused, nn.Identity())  # VGG's alone has 120 million weights
        return network


def _after_the_map(network: Any) -> list[nn.Module]:
    """List the layers of a timm network that follow its last map, and that checkpoints hold."""
    names = {"attn_pool", "head_dist"}
    if getattr(network, "head_hidden_size", network.num_features) != network.num_features:
        names |= {"conv_head", "norm_head"}  # MobileNetV3's. EfficientNet's makes the map.
    return [layer for name, layer in network.named_children() if name in names]


def _file_overlay(file: str) -> dict[str, Any]:
    """Return the settings with which timm reads a local file, whatever head it has."""
    # timm drops the file's classifier only if its number of classes differs from ours, and
    # expects .npz for some networks whose published file is safetensors.
    return {"file": file, "num_classes": 1000, "custom_load": file.endswith(".npz")}
