"""A Dataset that reads and augments one case at a time, with albumentations."""

import csv
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

import albumentations as A
import cv2
import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler

Settings = dict[str, Any]
Files = dict[str, list[tuple[Path, Path]]]
"""By mode, each frame and its mask."""
Case = tuple[Files, int]


class Cases(Dataset):
    def __init__(self, cases: list[Case], data: Settings, training: bool) -> None:
        self.cases, self.data, self.transform = cases, data, transforms(data, training)

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, index: int) -> tuple[list[Tensor], int]:
        files, label = self.cases[index]
        images = []
        for mode in sorted(files):
            path, mask = random.choice(files[mode])
            if path.name.endswith(".nii.gz"):
                images.append(self.transform(image=read_slice(path, mask, self.data))["image"])
                continue
            image = cv2.imread(
                path, cv2.IMREAD_GRAYSCALE if mode == "gray" else cv2.IMREAD_COLOR_RGB
            )
            if not self.data["masks"]:
                images.append(self.transform(image=image)["image"])
                continue
            inside = (cv2.imread(mask, cv2.IMREAD_GRAYSCALE) > 0).astype(np.uint8)
            both = self.transform(**around_mask(image, inside, self.data["roi_margin"]))
            images += [both["image"], both["mask"][None] > 0]
        return images, label


def around_mask(image: np.ndarray, mask: np.ndarray, margin: float) -> dict[str, np.ndarray]:
    left, top, width, height = cv2.boundingRect(mask)
    side = round(max(width, height) * (1 + 2 * margin))
    shift = np.array([[1.0, 0, (side - width) // 2 - left], [0, 1, (side - height) // 2 - top]])
    return {
        name: cv2.warpAffine(own, shift, (side, side), flags=cv2.INTER_NEAREST)
        for name, own in {"image": image, "mask": mask}.items()
    }


def read_slice(path: Path, mask: Path, data: Settings) -> np.ndarray:
    import SimpleITK as sitk

    volume = sitk.ReadImage(path)
    voxels, inside = sitk.GetArrayFromImage(volume), sitk.GetArrayFromImage(sitk.ReadImage(mask))
    where = np.argwhere(inside if inside.any() else ~inside)
    z, y, x = (where.min(axis=0) + where.max(axis=0)) / 2
    size, (low, high) = data["image_size"], data["window"]
    step = data["field_of_view"] / size / volume.GetSpacing()[0]
    matrix = np.array([[step, 0, x - step * (size - 1) / 2], [0, step, y - step * (size - 1) / 2]])
    plane = ((voxels[round(z)] - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)
    return cv2.warpAffine(
        plane, matrix, (size, size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )


def transforms(data: Settings, training: bool) -> A.Compose:
    size, amounts = data["image_size"], data["augment"]
    steps = [A.SmallestMaxSize(size, interpolation=cv2.INTER_AREA), A.CenterCrop(size, size)]
    if training:
        zoom, shift, turn, gain = (amounts[name] for name in ("zoom", "shift", "rotation", "gain"))
        border = cv2.BORDER_REFLECT if amounts["mirror_edges"] else cv2.BORDER_CONSTANT
        moves = ((1 - zoom, 1 + zoom), (-shift, shift), None, (-turn, turn))
        steps += [A.HorizontalFlip()] * amounts["horizontal_flip"]
        steps += [A.VerticalFlip()] * amounts["vertical_flip"]
        steps += [A.Affine(*moves, keep_ratio=True, border_mode=border, p=1)]
        if gain or amounts["contrast"]:
            contrast = (1 - amounts["contrast"], 1 + amounts["contrast"])
            jitter = A.ColorJitter((1 - gain, 1 + gain), contrast, 0, 0, p=1)
            plain = A.MultiplicativeNoise((1 - gain, 1 + gain), p=1)
            steps.append(jitter if amounts["contrast"] else plain)
    return A.Compose([*steps, A.ToTensorV2()], seed=random.getrandbits(32))


def read_cases(table: Path, splits: Path, only: str | None) -> dict[str, list[Case]]:
    files: dict[str, Files] = defaultdict(lambda: defaultdict(list))
    labels = {}
    for row in csv.DictReader(table.read_text().splitlines()):
        if only and row["mode"] not in only:
            continue
        case, paths = row.get("case", row["image"]), (row["image"], row.get("mask", ""))
        files[case][row.get("mode", "image")].append(tuple(table.parent / path for path in paths))
        labels[case] = int(row["label"] in ("malignant", "1"))
    parts = defaultdict(list)
    for row in csv.DictReader(splits.read_text().splitlines()):
        parts[row["split"]].append((dict(files[row["case"]]), labels[row["case"]]))
    return parts


def balanced(cases: list[Case], shares: Settings) -> WeightedRandomSampler | None:
    """As many of each class as an epoch of thoraxnet's holds."""
    if not shares["oversample"]:
        return None
    labels = np.array([label for _, label in cases])
    counts = np.bincount(labels)
    wanted, smaller = counts.copy(), counts.argmin()
    wanted[1 - smaller] = max(counts.min(), round(counts.max() * shares["undersample"]))
    wanted[smaller] += round((wanted.max() - counts.min()) * shares["oversample"])
    return WeightedRandomSampler((wanted / counts)[labels].tolist(), int(wanted.sum()))


def loaders(fold: Path, data: Settings, workers: int, pinned: bool) -> dict[str, DataLoader]:
    parts = read_cases(Path(data["cohort"]), fold / "splits.csv", data["modes"])
    several_frames = any(len(own) > 1 for files, _ in parts["test"] for own in files.values())
    parts["test"] *= data["test_draws"] if several_frames else 1
    sampler, size = balanced(parts["train"], data["balance"]), data["batch_size"]
    shared = {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": pinned}
    alone = len(sampler or parts["train"]) % size == 1  # batch norm fails on one case
    training = {"sampler": sampler, "shuffle": sampler is None, "drop_last": alone}
    return {
        name: DataLoader(
            Cases(cases, data, name == "train"),
            size,
            **shared,
            **training if name == "train" else {},
        )
        for name, cases in parts.items()
    }
