"""Untuned baselines. Each is given cases, labels and a mask of the test cases, and scores those."""

import cv2
import numpy as np
import timm
import torch
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.nn import functional as F

import thoraxnet
from thoraxnet.data.cohort.cases import Case
from thoraxnet.data.images.geometry import Geometry, apply_geometry


def _grey(path: object) -> np.ndarray:
    return np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))


def extra_trees(cases: list[Case], labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """200 trees on the 1,051 radiomic features."""
    table = thoraxnet.extract_features(cases[0].rows[0].image.parent.parent / "cohort.csv")
    values = table.values[[table.cases.index(case.name) for case in cases]]
    trees = ExtraTreesClassifier(200, random_state=0).fit(values[~test], labels[~test])
    return trees.predict_proba(values[test])[:, 1]


def frozen_convnext(cases: list[Case], labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """A logistic regression on ConvNeXt-tiny's features of the square around the mask."""
    network = timm.create_model("convnext_tiny.fb_in22k_ft_in1k", True, num_classes=0).eval()
    geometry, rows = Geometry(224, "none", True, 0.2, "whole"), [case.rows[0] for case in cases]
    squares = [apply_geometry(_grey(r.image), _grey(r.mask) > 0, geometry, 3)[0] for r in rows]
    scaled = (np.stack(squares) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        pictures = torch.from_numpy(scaled).float().permute(0, 3, 1, 2)
        values = torch.cat([network(own) for own in pictures.split(16)]).numpy()
    regression = LogisticRegressionCV(scoring="roc_auc", max_iter=1000)
    model = make_pipeline(StandardScaler(), regression).fit(values[~test], labels[~test])
    return model.predict_proba(values[test])[:, 1]


def small_cnn(cases: list[Case], labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Four convolutions with batch norm, for 20 epochs of flips and quarter turns."""
    torch.manual_seed(0)
    pictures = torch.from_numpy(np.stack([_grey(case.rows[0].image) for case in cases]))
    pictures, targets = pictures[:, None] / 255, torch.from_numpy(labels).float()
    network = nn.Sequential()
    for before, after in ((1, 16), (16, 32), (32, 64), (64, 128)):
        convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
        network.extend([convolution, nn.MaxPool2d(2), nn.BatchNorm2d(after), nn.ReLU()])
    network.extend([nn.Flatten(), nn.Dropout(0.25), nn.Linear(128 * 9, 1)])
    training, epochs = torch.from_numpy(np.flatnonzero(~test)), 20
    optimizer = torch.optim.AdamW(network.parameters())
    steps = epochs * len(training.split(64))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, steps)
    for _ in range(epochs):
        for batch in training[torch.randperm(len(training))].split(64):
            turned = pictures[batch].rot90(int(torch.randint(4, ())), (2, 3))
            logits = network(turned.flip(3) if torch.rand(()) < 0.5 else turned)[:, 0]
            optimizer.zero_grad()
            F.binary_cross_entropy_with_logits(logits, targets[batch]).backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        return network.eval()(pictures[torch.from_numpy(test)])[:, 0].sigmoid().numpy()
