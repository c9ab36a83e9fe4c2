import pytest
import timm
import torch
from safetensors.torch import save_file

from thoraxnet.common.networks.backbone import Backbone, MapBackbone
from thoraxnet.data.errors import InputError

USES = {
    "classifier": lambda name: Backbone(name, 2),
    "pooled": lambda name: Backbone(name, 0),
    "stages": lambda name: Backbone(name, 0, features_only=True, out_indices=(1, 2)),
    "map": lambda name: MapBackbone(name, 160),
}


def weights_of(name, **options):
    """Values that no freshly built layer has."""
    torch.manual_seed(0)
    state = timm.create_model(name, **options).state_dict()
    return {
        key: 2 + torch.rand(v.shape) if v.is_floating_point() else v for key, v in state.items()
    }


def load(backbone, weights, folder):
    save_file(weights, folder / "w.safetensors")
    backbone.load_pretrained(str(folder / "w.safetensors"))


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("name", "classes"), [("test_resnet", 1000), ("test_efficientnet", 0), ("test_convnext", 7)]
)
def test_the_right_file_fills_all_but_the_classifier(use, name, classes, tmp_path):
    backbone = USES[use](name)
    load(backbone, weights_of(name, num_classes=classes), tmp_path)
    state = backbone.network.state_dict()
    fresh = [key for key, v in state.items() if v.is_floating_point() and v.min() < 2]
    assert [len(state[key]) for key in fresh] == ([2, 2] if use == "classifier" else [])


def test_a_transformers_file_serves_another_image_size(tmp_path):
    backbone = MapBackbone("test_vit", 32)
    load(backbone, weights_of("test_vit"), tmp_path)
    assert backbone.network.pos_embed.mean().item() == pytest.approx(2.5, abs=0.1)


@pytest.mark.parametrize("use", USES)
def test_a_file_that_does_not_fit_is_refused_with_the_cause(use, tmp_path):
    backbone, right = USES[use]("test_resnet"), weights_of("test_resnet")
    wrong = {
        "lacks": {"unrelated": torch.zeros(3)},
        "has others, such as 'encoder.": {f"encoder.{key}": v for key, v in right.items()},
        "lacks 1 of .* 'bn1.running_var'": {
            k: v for k, v in right.items() if k != "bn1.running_var"
        },
        "larger network.*'layer1.1.": weights_of("test_resnet", layers=(2, 1, 1, 1)),
        "size mismatch for bn1.bias": right | {"bn1.bias": torch.zeros(3)},
    }
    for cause, weights in wrong.items():
        with pytest.raises(InputError, match=f"w.safetensors does not fit test_resnet: .*{cause}"):
            load(backbone, weights, tmp_path)
