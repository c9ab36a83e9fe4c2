"""Check a trained model's maps on cases that it has not seen.

A true map vanishes when the image is blanked, and changes with the weights. Hiding the places
that it marks as positive must lower the score, and hiding the negative ones must raise it.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.measuring import ROOT, write_result
from thoraxnet import load_model
from thoraxnet.common.inference.checkpoint_predictor import CheckpointPredictor
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.sampling import BatchIndices, evaluation_batches
from thoraxnet.common.loading.truth import read_inputs
from thoraxnet.data.cohort.reading import read_cohort

HIDDEN = 0.2
"""The share of the image that is hidden."""


def painted(inputs: Inputs, case: BatchIndices, where: np.ndarray, level: float | None) -> Inputs:
    """Fill a part of a case's image with a level, or with its mean. Its mask stays as it is."""
    ((mode, frames),) = inputs.frames.items()
    pixels = np.array(frames.pixels())
    image = pixels[case.slots[0, 0], ..., : frames.channels]
    image[where] = image.mean() if level is None else level
    return replace(inputs, frames={mode: replace(frames, stored=pixels)})


def log_odds(model: CheckpointPredictor, inputs: Inputs, case: BatchIndices) -> float:
    (outputs,) = model.outputs(inputs, [case], features=False)
    return model.infos[0].point.slope * float(outputs.flat[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="of `fit`, on one mode")
    parser.add_argument("--cases", type=int, default=40, help="how many of its test cases")
    args = parser.parse_args()
    model, untrained = (load_model(args.run).predictor for _ in range(2))
    assert isinstance(model, CheckpointPredictor) and isinstance(untrained, CheckpointPredictor)
    torch.manual_seed(0)
    for weights in untrained.modules[0].parameters():
        weights.data = weights.flatten()[torch.randperm(weights.numel())].view(weights.shape).data

    assert model.run
    settings = model.run.config.data
    inputs = read_inputs(read_cohort(Path(settings.cohort)), settings, model.infos[0].inputs)
    tested = {row["case"] for row in model.run.rows("predictions.csv", "case")}
    places = np.flatnonzero([case.name in tested for case in inputs.cases])[: args.cases]
    found = []
    for case in evaluation_batches(inputs.index, places, 1, 1):
        (evidence,), whole = model.maps(inputs, case), log_odds(model, inputs, case)
        black = painted(inputs, case, np.ones(evidence.shape, bool), 0)
        low, high = np.quantile(evidence, (HIDDEN, 1 - HIDDEN))
        positive, negative = (
            log_odds(model, painted(inputs, case, where, None), case) - whole
            for where in (evidence >= high, evidence <= low)
        )
        shuffled = untrained.maps(inputs, case)
        found.append(
            {
                "black_frame_strength": np.abs(model.maps(black, case)).max()
                / np.abs(evidence).max(),
                "shuffled_weights_correlation": abs(
                    np.corrcoef(evidence.flat, shuffled.flat)[0, 1]
                ),
                "change_without_positive_places": positive,
                "change_without_negative_places": negative,
                "right_order": negative > positive,
            }
        )
    means = {name: round(float(np.mean([one[name] for one in found])), 3) for name in found[0]}
    paper = model.infos[0].config.model.paper
    write_result(ROOT / f"benchmarks/results/maps_{paper}.json", {"cases": len(found), **means})


if __name__ == "__main__":
    main()
