"""The fast path's compiled layers give what torch gives in float64."""

import copy
from unittest.mock import patch

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import prune

from thoraxnet.common.training.fast import pooling, rectified_norm, winograd
from thoraxnet.common.training.fast.fast_path import quicken
from thoraxnet.papers.ebusnet import quick_block
from thoraxnet.papers.ebusnet.network import FireBlock, convolution

SIDES, SEEDS = st.integers(2, 13), st.integers(0, 99)


@pytest.fixture(scope="module", autouse=True)
def _also_for_small_maps():
    with pytest.MonkeyPatch.context() as patched:
        for kind in (pooling, rectified_norm, winograd):
            patched.setattr(kind, "FEWEST", 0)
        yield


def assert_is_torchs(layer, function, *inputs, order=1):
    """Compare the output, the gradients, the running moments, and the output after training."""
    quick, found = copy.deepcopy(layer), []
    quicken(quick, [quick_block])
    for own, dtype in ((quick, torch.float32), (layer.double(), torch.float64)):
        given = [tensor.to(dtype, copy=True).requires_grad_() for tensor in inputs]
        output, sources = own(*given), [*given, *own.parameters()]
        if own is quick:
            assert type(output.grad_fn.next_functions[0][0]).__name__ == f"{function}Backward"
            slope = torch.randn_like(output)
        loss = (output * slope).sum()
        if order == 2:
            loss = torch.autograd.grad(output.square().sum(), given[0], create_graph=True)[0].norm()
        gradients = torch.autograd.grad(loss, sources)
        with torch.no_grad():
            found.append([output, *gradients, *own.buffers(), own.eval()(*given)])
    for ours, exact in zip(*found, strict=True):
        assert (ours - exact).abs().max() <= 1e-4 * exact.abs().max() + 1e-5


def with_learned_norms(layer):
    for norm in (part for part in layer.modules() if isinstance(part, nn.BatchNorm2d)):
        nn.init.uniform_(norm.weight, -2, 2)
        nn.init.normal_(norm.bias)
    return layer


@given(st.sampled_from(winograd.STEPS), SIDES, SIDES, st.sampled_from([16, 48]), SEEDS)
def test_winograds_convolution_at_each_size_of_tile(step, rows, columns, channels, seed):
    torch.manual_seed(seed)
    layer = nn.Conv2d(channels, 32, 3, padding=1, bias=bool(seed % 2))
    few_at_once = {"VALUES_AT_ONCE": 0, "FEWEST_TILES": 8}
    with patch.multiple(winograd, STEPS=[step], **few_at_once):
        assert_is_torchs(layer, "Convolution", torch.randn(5, channels, rows, columns))


@given(SIDES, SIDES, st.integers(1, 2), SEEDS)
def test_pooling_also_on_ties(rows, columns, stride, seed):
    torch.manual_seed(seed)
    maps = torch.randint(-2, 3, (2, 32, rows, columns))
    assert_is_torchs(nn.MaxPool2d(2, stride), "InOnePass", maps)


@settings(max_examples=25)
@given(st.sampled_from([2, 4, 6, 16, 24, 32]), SIDES, st.sampled_from([0, 30]), SEEDS)
def test_batch_norm_with_relu_also_far_from_zero(channels, rows, offset, seed):
    torch.manual_seed(seed)
    layer = with_learned_norms(convolution(3, channels, 1))
    assert_is_torchs(layer, "_Rectified", torch.randn(3, 3, rows, 16) + offset)


@settings(max_examples=15)
@given(st.sampled_from([16, 32]), SIDES, st.booleans(), SEEDS)
def test_the_fire_block(channels, rows, is_weighted, seed):
    torch.manual_seed(seed)
    inputs = [torch.randn(3, channels, rows, 5), torch.rand(())][: 1 + is_weighted]
    assert_is_torchs(with_learned_norms(FireBlock(channels)), "_Tail", *inputs)


def test_a_loss_may_hold_a_gradient():
    torch.manual_seed(0)
    network = nn.Sequential(with_learned_norms(convolution(16, 16, 3)), nn.MaxPool2d(2))
    assert_is_torchs(network, "InOnePass", torch.randn(2, 16, 8, 8), order=2)


CHANGES = {
    "a hook": lambda block: block.expand3.register_forward_hook(lambda _, __, maps: 0 * maps),
    "a hook on a ReLU": lambda block: block.squeeze[2].register_forward_hook(lambda _, x, y: 2 * y),
    "another forward": lambda block: setattr(block.excite, "forward", lambda maps, _: maps),
    "pruning": lambda block: prune.l1_unstructured(block.expand1[1], "weight", 0.5),
    "weight averaging": lambda block: setattr(block.expand1[1], "momentum", None),
    "freezing": lambda block: block.excite.requires_grad_(False),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_callback_may_change_the_layers_during_training(change):
    torch.manual_seed(0)
    plain, maps, found = with_learned_norms(FireBlock(16)), torch.randn(2, 16, 4, 4), []
    quicken(quick := copy.deepcopy(plain), [quick_block])
    for block in (plain, quick):
        change(block)
        for _ in range(2):
            block(maps).square().mean().backward()
        found.append([block(maps, weight=torch.tensor(2)), block.squeeze[0].weight.grad])
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)


def test_each_of_winograds_kernels_has_its_own_files_in_the_cache():
    made = [*winograd.transforms(4), *winograd.transforms(5)]
    assert len({own.spreading.py_func.__qualname__ for own in made}) == len(made)


def test_a_nan_is_not_hidden():
    network, maps = (
        nn.Sequential(convolution(16, 16, 1), nn.MaxPool2d(2)).eval(),
        torch.ones(1, 16, 2, 4),
    )
    maps[..., 0, 0] = maps[..., 1, 3] = torch.nan
    quicken(network)
    with torch.no_grad():
        assert network(maps).isnan().all()


def test_frozen_and_unusual_convolutions_stay_torchs():
    usual = {"in_channels": 16, "out_channels": 16, "kernel_size": 3, "padding": 1}
    assert winograd.suits(nn.Conv2d(**usual))
    assert not winograd.suits(nn.Conv2d(**usual).requires_grad_(False))
    others = {"stride": 2, "dilation": 2, "groups": 2, "padding_mode": "reflect", "in_channels": 8}
    assert not any(winograd.suits(nn.Conv2d(**usual | {k: v})) for k, v in others.items())
