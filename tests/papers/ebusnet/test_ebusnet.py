import pytest
import torch
from torch.nn import functional as F

from tests.support import built
from thoraxnet.common.formats.augmentation import Augment
from thoraxnet.common.loading.augment import augmented
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.runs.study_file import read_study
from thoraxnet.data.errors import InputError
from thoraxnet.papers.ebusnet.module import EBUSNET, ENET, EBUSNetModule, decay_done
from thoraxnet.papers.ebusnet.network import ENet, FireBlock, weighted_concatenation, weighted_sum

MODES = {"doppler": 3, "elastography": 3, "gray": 1}


def module_for(channels, **options):
    torch.manual_seed(0)
    module = EBUSNetModule(**options)
    built(module, channels)
    return module


def batch_for(channels, device="cpu"):
    images = {mode: torch.rand(4, n, 32, 32, device=device) * 255 for mode, n in channels.items()}
    present = torch.ones(4, len(channels), dtype=torch.bool, device=device)
    target = torch.tensor([0, 1, 1, 1], device=device)
    return Batch(images, {}, present, target, target, target)


def test_the_sizes_in_the_figures():
    assert isinstance(module_for({"gray": 1}).network, ENet)
    levels, _ = ENet(3).branch(torch.zeros(2, 3, 224, 224))
    assert [tuple(level.shape[1:3]) for level in levels] == [
        (64, 56),  # the figure's 112, after its pooling
        (128, 56),
        (256, 28),
        (512, 14),
    ]
    module = module_for(MODES)
    heads = [*(branch.head for branch in module.network.branches), module.network.head]
    assert [head.in_features for head in heads] == [256, 512, 256, 1024]
    for name, share in module.tracked().items():
        assert share.item() == pytest.approx(1 / 2 if name.endswith("central") else 1 / 3)


def test_a_silent_fire_block_passes_its_input_twice_through_a_half_open_gate():
    block = FireBlock(16)
    for parameter in block.parameters():
        torch.nn.init.zeros_(parameter)
    features = torch.rand(2, 16, 5, 5)
    torch.testing.assert_close(block(features), features.repeat(1, 2, 1, 1) / 2)


def test_weighted_concatenation():
    features = [torch.ones(1, 1, 1, 1), torch.full((1, 2, 1, 1), 2.0)]
    joined = weighted_concatenation(features, torch.tensor([[0.25, 0.75]]))
    assert joined.flatten().tolist() == [0.25, 1.5, 1.5]


@pytest.mark.parametrize("channels", [MODES, {"gray": 1}])
def test_the_loss_is_each_heads_weighted_cross_entropy(channels):
    module, batch = module_for(channels), batch_for(channels)
    heads = module.network(list(batch.images.values()), batch.present)
    assert len(heads) == (4 if len(channels) > 1 else 1)
    expected = sum(F.cross_entropy(head, batch.target, torch.tensor([1, 0.66])) for head in heads)
    loss = module.loss(batch)
    torch.testing.assert_close(loss, expected)
    loss.backward()
    assert all(parameter.grad.any() for parameter in module.parameters())


def test_a_missing_modes_picture_counts_for_nothing():
    module, batch = module_for(MODES).eval(), batch_for(MODES)
    batch.present[0, 0] = batch.present[:, 2] = False
    before = module.loss(batch), module.predict_step(batch)
    batch.images["doppler"][0] = 0
    batch.images["gray"][:] = 255
    torch.testing.assert_close(
        (module.loss(batch), module.predict_step(batch)), before, rtol=0, atol=0
    )


def test_a_step_reads_no_value():
    """Meta tensors hold no values, so `.item()` or a branch on one would raise."""
    module = module_for(MODES).to("meta")
    batch = augmented(batch_for(MODES, "meta"), Augment(True, True, 10, 0.1, 0.1, 0.1))
    module.loss(batch).backward()
    assert all(parameter.grad.is_meta for parameter in module.parameters())


@pytest.mark.parametrize(("scheme", "last"), [(ENET, 130), (EBUSNET, 430)])
def test_the_schedule_decays_every_five_epochs_from_the_20th(scheme, last):
    done = [decay_done(epoch, scheme.epochs, scheme) for epoch in range(scheme.epochs)]
    steps = [epoch for epoch in range(1, len(done)) if done[epoch] > done[epoch - 1]]
    assert steps == list(range(20, last + 1, 5))
    assert (done[0], done[-1]) == (0, 1)
    assert [decay_done(e, scheme.epochs // 5, scheme) for e in range(scheme.epochs // 5)] == done[
        ::5
    ]


def test_centralnets_sum():
    features = [torch.ones(1, 2, 1, 1), torch.full((1, 2, 1, 1), 2.0)]
    assert weighted_sum(features, torch.tensor([[0.25, 0.75]])).flatten().tolist() == [1.75, 1.75]
    assert module_for(MODES, fusion="sum").head().in_features == 512


def test_every_backbone_of_the_study_gives_two_logits():
    for variant in read_study("ebusnet/backbones").named.values():
        with torch.device("meta"):
            module = module_for({"gray": 1}, backbone=variant.get("model.backbone")).eval()
            assert module.network([torch.zeros(2, 1, 80, 80)], None).shape == (1, 2, 2)


def test_pretrained_weights_are_loaded_or_missed_aloud(tmp_path):
    import timm

    source = timm.create_model("resnet10t")
    torch.save(source.state_dict(), tmp_path / "w.pth")
    module = module_for({"gray": 1}, backbone="resnet10t", weights_file=str(tmp_path / "w.pth"))
    module.load_pretrained()
    assert module.network.backbone.network.layer1[0].conv1.weight.equal(
        source.layer1[0].conv1.weight
    )
    module.weights_file = str(tmp_path / "lost.pth")
    with pytest.raises(InputError, match="could not be read"):
        module.load_pretrained()
