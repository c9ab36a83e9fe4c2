"""Synthetic three-mode ultrasound of lymph nodes. It says nothing of accuracy on patients.

Each mode shows one sign of malignancy: a darker node in grey scale, more vessels in Doppler, and
a stiffer (bluer) node in elastography. Given the class, the signs are independent and normal, so
the best possible AUC from k modes is Φ(SEPARATION·√(k/2)): 0.871 from one and 0.975 from three.
"""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from thoraxnet.data.errors import require
from thoraxnet.data.parallel import in_parallel
from thoraxnet.data.phantoms.lesions import Node, phantom_nodes
from thoraxnet.data.tables.table import write_table

MODES = ("gray", "doppler", "elastography")
COLUMNS = ("patient", "case", "mode", "image", "mask", "label", "synthetic")
SEPARATION = 1.6
PATIENTS, FRAMES = 480, 2
SCREEN, SCAN = (112, 144), 88
TOP, LEFT = 18, 28


def write_phantoms(
    out: Path, patients: int = PATIENTS, frames: int = FRAMES, seed: int = 0
) -> Path:
    """Write a cohort into `out`, and return its table."""
    require(1 <= frames <= 100, "--frames", frames, "1 to 100")
    nodes = phantom_nodes(out, patients, seed)
    written = in_parallel(partial(_write_node, out, frames), nodes, "Drawing phantoms")
    write_table(out / "cohort.csv", COLUMNS, [row for rows in written for row in rows])
    return out / "cohort.csv"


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
    """Draw one frame. `strength`, from 0 to 1, is how malignant this mode's sign looks."""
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
