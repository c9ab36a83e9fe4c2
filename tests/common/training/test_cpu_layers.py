"""The fast path's own layers give torch's values and gradients."""

import copy
from unittest.mock import patch

import torch
from hypothesis import given
from hypothesis import strategies as st

from thoraxnet.common.training.fast import batch_norm as narrow
from thoraxnet.common.training.fast import pooling
from thoraxnet.common.training.fast.fast_path import quicken
from thoraxnet.papers.ebusnet.network import ENet


@given(st.integers(1, 15), st.integers(57, 64), st.integers(0, 99))
def test_narrow_batch_norm_is_torchs(channels, side, seed):
    torch.manual_seed(seed)
    plain = torch.nn.BatchNorm2d(channels)
    torch.nn.init.uniform_(plain.weight, 0.5, 2)
    ours, maps = copy.deepcopy(plain), (3 * torch.randn(6, channels, side, side) + 2)
    slope, found = torch.randn_like(maps) + maps, []
    for layer, forward in ((plain, torch.nn.BatchNorm2d.forward), (ours, narrow.forward)):
        output = forward(layer, maps.requires_grad_())
        gradients = torch.autograd.grad(output, [maps, *layer.parameters()], slope)
        found.append([output, *gradients, *layer.buffers()])
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-3)


@given(st.integers(2, 9), st.integers(2, 9), st.integers(1, 2), st.booleans(), st.integers(0, 99))
def test_pooling_is_torchs_also_on_ties(rows, columns, stride, ceil_mode, seed):
    torch.manual_seed(seed)
    layer = torch.nn.MaxPool2d(2, stride, ceil_mode=ceil_mode)
    maps = torch.randint(-2, 3, (2, 3, rows, columns)).bfloat16()
    assert torch.equal(pooling.forward(layer, maps), layer(maps))
    maps.requires_grad_()
    slope = torch.randint_like(layer(maps), 9)
    with patch.object(pooling, "FEWEST", 0):
        outputs = [layer(maps), pooling.forward(layer, maps)]
    assert pooling.suits(layer)
    found = ([own, *torch.autograd.grad(own, maps, slope)] for own in outputs)
    torch.testing.assert_close(*found, rtol=0, atol=0)


def test_a_whole_network_gets_the_same_gradients_and_scores():
    torch.manual_seed(0)
    plain = ENet(1).double().to(memory_format=torch.channels_last)
    quick, pixels, found = copy.deepcopy(plain), 255 * torch.rand(4, 1, 32, 32).double(), []
    quicken(quick)
    with patch.object(pooling, "FEWEST", 0):
        for network in (plain, quick):
            loss = network([pixels], None).square().sum()
            gradients = torch.autograd.grad(loss, [*network.parameters()])
            with torch.no_grad():
                found.append([*gradients, network.eval()([pixels], None), *network.buffers()])
    torch.testing.assert_close(*found)
