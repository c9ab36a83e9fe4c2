import numpy as np
from sklearn.metrics import roc_auc_score

from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.images.reading import read_frames
from thoraxnet.data.masks.image_masks import read_mask
from thoraxnet.data.phantoms.ultrasound import write_phantoms


def sign(row):
    (frame,) = read_frames(row.image)
    node = frame[read_mask(row.mask, frame.shape)].astype(float)
    if row.mode == "gray":
        return -node.mean()
    blue_less_red = node[:, 2] - node[:, 0]
    return (blue_less_red != 0).mean() if row.mode == "doppler" else blue_less_red.mean()


def test_each_mode_holds_a_part_of_the_signal(tmp_path):
    cohort = read_cohort(write_phantoms(tmp_path, patients=500, frames=1))
    assert cohort.synthetic
    labels = [case.label for case in cohort.cases]
    signs = np.array([[sign(row) for row in case.rows] for case in cohort.cases])
    alone = [roc_auc_score(labels, column) for column in signs.T]
    np.testing.assert_allclose(alone, 0.871, atol=0.04)
    together = roc_auc_score(labels, (signs / signs.std(axis=0)).sum(axis=1))
    np.testing.assert_allclose(together, 0.975, atol=0.015)
