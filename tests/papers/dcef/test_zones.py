import numpy as np
import pytest
import torch

from tests.support import built
from thoraxnet.papers.dcef import DCEFModule
from thoraxnet.papers.dcef.zones import ZoneBackbone, zone_means


@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (10, 10), (11, 7)])
def test_zones_are_the_means_of_the_centre_top_bottom_and_sides(shape):
    maps = np.random.default_rng(0).normal(size=(2, 3, *shape)).astype(np.float32)
    (rows, columns), fine = shape, maps.repeat(4, axis=2).repeat(4, axis=3)
    middle, band = fine[..., columns:-columns], fine[:, :, rows:-rows]
    sides = np.concatenate([band[..., :columns], band[..., -columns:]], axis=3)
    zones = (middle[:, :, rows:-rows], middle[:, :, :rows], middle[:, :, -rows:], sides)
    expected = np.concatenate([zone.mean(axis=(2, 3)) for zone in zones], axis=1)
    assert zone_means(torch.from_numpy(maps)).numpy() == pytest.approx(expected, abs=1e-5)


def test_the_last_features_are_those_of_the_last_layer():
    backbone = ZoneBackbone("test_vit", 32).eval()
    pixels = 255 * torch.rand(2, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        tokens = backbone.network.forward_features(backbone.scaled(pixels))[:, 1:]
        found = backbone(pixels).unflatten(1, (3, -1))
    maps = tokens.mT.unflatten(2, (2, 2))
    expected = zone_means(torch.nn.functional.layer_norm(maps, maps.shape[1:]))
    assert torch.allclose(found[:, 2], expected, atol=1e-5)
    assert not torch.allclose(found[:, 0], expected, atol=1e-2)


@pytest.mark.parametrize("name", ["test_convnext", "test_efficientnet", "test_resnet", "test_vit"])
def test_each_kind_of_backbone_gives_as_many_features_as_it_says(name):
    backbone = ZoneBackbone(name, 32).eval()
    assert backbone(torch.zeros(2, 1, 32, 32)).shape == (2, backbone.features)


@pytest.mark.parametrize(("annotation", "passes"), [("outlines", 2), ("boxes", 1)])
def test_a_box_is_not_shown_as_a_second_image(annotation, passes):
    module = DCEFModule("test_resnet", pretrained=False, frozen=True, outline=True, pooling="zones")
    built(module, {"gray": 1}, size=32, masked="all", annotation=annotation)
    assert len(module.frozen_passes()) == passes
