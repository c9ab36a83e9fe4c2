import numpy as np
import pytest
import torch

from tests.support import speckle
from thoraxnet.common.loading.augment import Augment, affine_grid, augmented
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.loading.pipeline import Pipeline
from thoraxnet.data.errors import InputError


def copies(picture, augment):
    torch.manual_seed(0)
    images = torch.as_tensor(picture).expand(200, 1, -1, -1)
    batch = augmented(Batch({"m": images}, {"m": images > 127}, *[torch.zeros(200)] * 4), augment)
    return batch.images["m"][:, 0].numpy(), batch.masks["m"][:, 0].numpy()


def spot_offsets(augment):
    """Where a spot 16 pixels right of the centre goes, as complex numbers."""
    picture = np.zeros((65, 65), np.uint8)
    picture[30:35, 46:51] = 255
    images, masks = copies(picture, augment)
    if not augment.gain:
        assert (masks == (images > 127.5)).mean() > 0.9999
    down, across = np.mgrid[-32:33, -32:33]
    return (images * (across + 1j * down)).sum((1, 2)) / images.sum((1, 2))


def test_the_grid_is_torchs():
    matrices = torch.randn(4, 2, 3, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.affine_grid(matrices, [4, 1, 5, 8], align_corners=False)
    torch.testing.assert_close(affine_grid(matrices, 5, 8), expected)


def test_no_amounts_change_nothing():
    assert (copies(speckle(0, 32, 32), Augment())[0] == speckle(0, 32, 32)).all()


def test_half_are_mirrored():
    picture = speckle(0, 32, 32)
    images, _ = copies(picture, Augment(horizontal_flip=True))
    kept, mirrored = (np.abs(images - p).max((1, 2)) < 0.01 for p in (picture, picture[:, ::-1]))
    assert (kept ^ mirrored).all()
    assert 80 < mirrored.sum() < 120


@pytest.mark.parametrize(
    ("augment", "measure", "limits"),
    [
        (Augment(rotation=30), lambda spots: np.angle(spots, deg=True), (-30, 30)),
        (Augment(zoom=0.2), np.abs, (12.8, 19.2)),
        (Augment(shift=0.1), np.imag, (-6.5, 6.5)),
    ],
)
def test_amounts_are_the_stated_limits(augment, measure, limits):
    values = measure(spot_offsets(augment))
    np.testing.assert_allclose((values.min(), values.max()), limits, rtol=0.05)


def test_gain():
    images, _ = copies(np.full((8, 8), 100, np.uint8), Augment(gain=0.2))
    np.testing.assert_allclose((images.min(), images.max()), (80, 120), atol=1)


def saved_pipeline(folder, *names):
    import albumentations

    steps = [getattr(albumentations, name)() for name in names]
    albumentations.save(albumentations.Compose(steps), folder / "p.yaml", data_format="yaml")
    return Pipeline(str(folder / "p.yaml"))


def test_a_pipeline_draws_anew_for_each_picture_transform_and_seed(tmp_path):
    pipeline = saved_pipeline(tmp_path, "HorizontalFlip", "VerticalFlip")
    frames = np.stack([np.dstack([speckle(0, 8, 8)] * 2)] * 64)
    first = pipeline(frames, 1, (0, 0))
    assert len(np.unique(first, axis=0)) == 4
    assert (first[..., 0] == first[..., 1]).all()
    assert (first == pipeline(frames, 1, (0, 0))).all()
    assert (first != pipeline(frames, 1, (0, 1))).any()


def test_a_pipeline_may_not_rescale_what_the_test_will_not(tmp_path):
    with pytest.raises(InputError, match="leave out Resize, Normalize"):
        saved_pipeline(tmp_path, "Normalize")(np.zeros((1, 8, 8, 3), np.uint8), 3, (0,))
