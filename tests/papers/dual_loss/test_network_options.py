import pytest
import torch

from thoraxnet.data.errors import InputError
from thoraxnet.papers.dual_loss.module import DualLossModule
from thoraxnet.papers.dual_loss.network import MultiscaleNet, WeightedFusion


def test_linear_fusion_starts_as_summation_and_learns_in_channels_last():
    torch.manual_seed(0)
    linear, summed = (WeightedFusion([4] * 4, 8, mode) for mode in ("linear", "summation"))
    summed.reduce = linear.reduce
    stages = [torch.rand(2, 4, side, side) for side in (16, 8, 4, 2)]
    fused = linear.to(memory_format=torch.channels_last)(stages)
    torch.testing.assert_close(fused, summed(stages))
    fused.sum().backward()
    assert linear.blend.grad.count_nonzero() == 4


def test_stage_widths_narrow_a_resnet_from_random_weights():
    network = MultiscaleNet("resnet10t", "summation", 8, [8, 16, 24, 32])
    assert network.backbone.network.feature_info.channels() == [8, 16, 24, 32]
    with pytest.raises(InputError, match="pretrained false"):
        DualLossModule(stage_widths=[8, 16, 24, 32])
