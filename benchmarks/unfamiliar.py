"""Count the images of each kind that are unfamiliar to a model of BrEaST, and likewise for CT.

The summary does not depend on the network, so none is trained. Each of five folds is summarised
without its own test cases. Other images are judged by all five, as by an ensemble.
"""

import argparse
import tempfile
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import SimpleITK as sitk

from benchmarks.measuring import ROOT, write_result
from benchmarks.other_images import as_other_scanners, blanks, noises, screenshots
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.loading.images import read_images
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.measures import summarise_training, unfamiliar_cases
from thoraxnet.common.stats.familiarity import Summaries
from thoraxnet.common.stats.splitting import stratified_group_split
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.images.texture import frame_texture, texture_of

FOLDS = 5
WINDOWS = ((-1350, 150), (-1000, 400), (-160, 240), (-1024, 2000))


def cross_validated(inputs: Inputs) -> tuple[list[Summaries], dict[str, int]]:
    """Give each fold's summaries, and the count of the cohort's own test cases that they flag."""
    patients = [case.patient for case in inputs.cases]
    parts = stratified_group_split(patients, inputs.targets, [1 / FOLDS] * FOLDS, seed=0)
    folds = np.array([parts[patient] for patient in patients])
    models = [summarise_training(inputs, np.flatnonzero(folds != k)) for k in range(FOLDS)]
    flags = [
        unfamiliar_cases(inputs, np.flatnonzero(folds == k), [models[k]]) for k in range(FOLDS)
    ]
    return models, _count(np.concatenate(flags))


def judged(models: list[Summaries], textures: Iterable[np.ndarray]) -> dict[str, int]:
    measures = np.array([*textures])
    votes = [one.distances(measures) > one.limit for model in models for one in model.values()]
    return _count(np.mean(votes, axis=0) >= 0.5)


def _count(flags: np.ndarray) -> dict[str, int]:
    return {"unfamiliar": int(flags.sum()), "of": len(flags)}


def windowed(slices: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Show CT slices in a lung, a wide, a soft-tissue and a full window, by turns."""
    shown = (np.interp(one, WINDOWS[n % len(WINDOWS)], (0, 255)) for n, one in enumerate(slices))
    return [one.astype(np.uint8) for one in shown]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds breast_usg, bus_uclm_two_modes and lidc")
    data, rng = parser.parse_args().data, np.random.default_rng(0)

    def volumes(folder: str, step: int = 1) -> Iterable[np.ndarray]:
        files = sorted((data / "lidc" / folder / "images").iterdir())[::step]
        return (sitk.GetArrayFromImage(sitk.ReadImage(file)) for file in files)

    with tempfile.TemporaryDirectory() as cache:
        settings = ImageSettings(image_size=64, cache_dir=cache)
        breast = read_images(read_cohort(data / "breast_usg/cohort.csv"), settings, None)
        models, own = cross_validated(breast)
        lidc = read_images(read_cohort(data / "lidc/slices2d/cohort.csv"), settings, None)
        ct_models, own_ct = cross_validated(lidc)
    frames = [cv2.imread(str(case.rows[0].image), 0) for case in breast.cases[::8]]
    uclm = sorted((data / "bus_uclm_two_modes/images").iterdir())
    kinds = {
        "bus_uclm": [cv2.imread(str(file))[..., ::-1].copy() for file in uclm],
        "breast_altered": [other for frame in frames for other in as_other_scanners(frame)],
        "blank": blanks(),
        "noise": [*noises(rng), *noises(rng, (128, 128)), *noises(rng, (900, 1200))],
        "screenshot": [*screenshots(rng), *screenshots(rng, (1080, 1920))],
        "ct_slice": windowed(v[len(v) * n // 13] for v in volumes("scans") for n in range(1, 13)),
        "ct_nodule": windowed(v[len(v) // 2] for v in volumes("slices2d", 10)),
    }
    for_ct = {
        "blank": blanks((64, 64))[:4],
        "noise": [one for one in noises(rng, (64, 64)) if one.ndim == 2],
        "ultrasound": [cv2.resize(one, (64, 64), interpolation=cv2.INTER_AREA) for one in frames],
    }
    result = {
        "breast_model": {"own": own}
        | {kind: judged(models, map(frame_texture, found)) for kind, found in kinds.items()},
        "lidc_model": {"own": own_ct}
        | {kind: judged(ct_models, map(texture_of, found)) for kind, found in for_ct.items()},
    }
    write_result(ROOT / "benchmarks/results/unfamiliar.json", result)


if __name__ == "__main__":
    main()
