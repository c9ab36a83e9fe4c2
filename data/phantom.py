"""Synthetic three-mode ultrasound of lymph nodes. It says nothing of accuracy on patients.

Each mode shows one sign of malignancy: a darker node in grey scale, more vessels in Doppler, and
a stiffer (bluer) node in elastography. Given the class, the signs are independent and normal, so
the best possible AUC from k modes is Φ(SEPARATION·√(k/2)): 0.871 from one and 0.975 from three.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from thoraxnet.data.atomic import build_once
from thoraxnet.data.errors import require
from thoraxnet.data.parallel import in_parallel
from thoraxnet.data.table import write_table

PHANTOM_VERSION = 1
"""Raise this with any change to what a seed draws."""

SYNTHETIC = "Synthetic phantoms: these results say nothing of accuracy on patients."
MODES = ("gray", "doppler", "elastography")
COLUMNS = ("patient", "case", "mode", "image", "mask", "label", "synthetic")
SEPARATION = 1.6
PATIENTS, FRAMES = 480, 2
SCREEN, SCAN = (112, 144), 88
TOP, LEFT = 18, 28

PhantomKind = Literal["ultrasound", "ct", "candidates"]


@dataclass(frozen=True)
class Node:
    patient: str
    case: str
    malignant: bool
    seed: tuple[int, int]


def write_phantoms(
    out: Path, patients: int = PATIENTS, frames: int = FRAMES, seed: int = 0
) -> Path:
    """Write a cohort into `out`, and return its table."""
    require(1 <= frames <= 100, "--frames", frames, "1 to 100")
    nodes = phantom_nodes(out, patients, seed)
    written = in_parallel(partial(_write_node, out, frames), nodes, "Drawing phantoms")
    write_table(out / "cohort.csv", COLUMNS, [row for rows in written for row in rows])
    return out / "cohort.csv"


def phantom_nodes(out: Path, patients: int, seed: int) -> list[Node]:
    """The lesions to draw, with their folders made. Every tenth patient has two."""
    require(1 <= patients <= 100_000, "--patients", patients, "1 to 100000")
    require(seed >= 0, "--seed", seed, "0 or more")
    names = [
        (f"phantom{seed}-{number:04d}", suffix)
        for number in range(patients)
        for suffix in ("ab" if number % 10 == 9 else "a")
    ]
    for folder in ("images", "masks"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    return [
        Node(patient, patient + suffix, index % 2 == 1, (seed, index))
        for index, (patient, suffix) in enumerate(names)
    ]


def phantom_writer(kind: PhantomKind) -> Callable[..., Path]:
    if kind == "ultrasound":
        return write_phantoms
    from thoraxnet.data.ct_phantom import write_ct_phantoms
    from thoraxnet.data.luna16.phantom import write_candidate_phantoms

    return write_ct_phantoms if kind == "ct" else write_candidate_phantoms


def default_phantoms(cache: Path, kind: PhantomKind = "ultrasound") -> Path:
    """The table of the cohort that a run uses when it is given none."""
    folder = cache / f"phantoms-{kind}-{PHANTOM_VERSION}"
    return build_once(folder, phantom_writer(kind)) / "cohort.csv"


def _write_node(out: Path, frames: int, node: Node) -> list[dict[str, str]]:
    rng = np.random.default_rng(node.seed)
    signs = rng.normal(SEPARATION * (node.malignant - 0.5), 1, len(MODES))
    inside = np.zeros((SCAN, SCAN), np.uint8)
    centre, axes = rng.integers(36, 53, 2).tolist(), rng.integers(22, 29, 2).tolist()
    cv2.ellipse(inside, centre, axes, rng.uniform(0, 180), 0, 360, 1, cv2.FILLED)
    mask = f"masks/{node.case}.png"
    Image.fromarray(_on_screen(inside * 255)).save(out / mask)

    rows = []
    for mode, sign in zip(MODES, signs, strict=True):
        for frame in range(frames):
            strength = float(np.clip(0.5 + sign / 6, 0, 1))
            screen = _on_screen(_scan(mode, inside > 0, strength, rng))
            cv2.putText(screen, "SYNTHETIC", (2, 10), cv2.FONT_HERSHEY_PLAIN, 0.7, (230,) * 3)
            screen[TOP : TOP + SCAN : 8, -8:-4] = 200
            image = f"images/{node.case}_{mode}_{frame}.png"
            Image.fromarray(screen).save(out / image, compress_level=1)
            label = "malignant" if node.malignant else "benign"
            cells = (node.patient, node.case, mode, image, mask, label, "true")
            rows.append(dict(zip(COLUMNS, cells, strict=True)))
    return rows


def _scan(mode: str, inside: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """One frame. `strength`, from 0 to 1, is how malignant this mode's sign looks."""
    echo = np.where(inside, 170 - 150 * strength if mode == "gray" else 70, 130)
    grey = echo * (1 + 0.2 * _field(rng, 0.8))
    if mode == "gray":
        return grey.clip(10, 255).astype(np.uint8)
    colour = np.repeat(grey[..., None], 3, axis=2)
    if mode == "doppler":
        flow = _field(rng, 2)
        vessels = inside & (np.abs(flow) > np.quantile(np.abs(flow[inside]), 1 - 0.8 * strength))
        colour[vessels & (flow > 0)] = (230, 40, 20)
        colour[vessels & (flow < 0)] = (20, 70, 230)
    else:
        stiffness = np.where(inside, strength, 0.25) + 0.06 * _field(rng, 3)
        ramp = ((230, 40, 20), (50, 210, 50), (20, 60, 240))  # red, green and blue, soft to stiff
        overlay = np.dstack([np.interp(stiffness, (0, 0.5, 1), band) for band in ramp])
        colour = 0.3 * colour + 0.7 * overlay
    return colour.clip(10, 255).astype(np.uint8)


def _field(rng: np.random.Generator, blur: float) -> np.ndarray:
    """Smooth noise with a standard deviation of 1."""
    noise = cv2.GaussianBlur(rng.standard_normal((SCAN, SCAN), np.float32), (0, 0), blur)
    return noise / noise.std()


def _on_screen(scan: np.ndarray) -> np.ndarray:
    screen = np.zeros(SCREEN + scan.shape[2:], np.uint8)
    screen[TOP : TOP + SCAN, LEFT : LEFT + SCAN] = scan
    return screen
