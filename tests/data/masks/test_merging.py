import numpy as np
import pytest

from thoraxnet.data.masks.merging import with_outline
from thoraxnet.data.masks.volume_masks import Outline


@pytest.mark.parametrize(
    ("bars", "expected"),
    [
        ([(0, 10), (20, 30)], {0: (0, 10), 1: (20, 30)}),  # apart
        ([(0, 10), (9, 19)], {0: (0, 10), 1: (10, 19)}),  # neighbours
        ([(0, 10), (2, 14)], {0: (0, 10)}),  # the same nodule again
        ([(0, 50), (48, 52)], {0: (0, 50)}),  # a mass, then its lobe
        ([(0, 4), (90, 95), (48, 52), (2, 50)], {0: (0, 52), 1: (90, 95)}),  # lobes, then the mass
    ],
)
def test_outlines_become_lesions_that_share_no_voxel(bars, expected):
    lesions = {}
    for key, (start, stop) in enumerate(bars):
        bar = Outline(np.ones((1, 2, stop - start), bool), np.array([start, 3, 4]))
        lesions = with_outline(lesions, key, bar)
    assert [(key, (one.start[0], one.stop[0])) for key, one in lesions.items()] == [
        *expected.items()
    ]
    assert all(one.inside.all() for one in lesions.values())
