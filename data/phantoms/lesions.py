"""The made-up patients and lesions that every kind of phantom draws."""

from dataclasses import dataclass
from pathlib import Path

from thoraxnet.data.errors import require

SYNTHETIC = "Synthetic phantoms: these results say nothing of accuracy on patients."


@dataclass(frozen=True)
class Node:
    patient: str
    case: str
    malignant: bool
    seed: tuple[int, int]


def phantom_nodes(out: Path, patients: int, seed: int) -> list[Node]:
    """List the lesions to draw, and make their folders. Every tenth patient has two."""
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
