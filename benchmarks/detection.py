"""Build the starter ranker, and measure it on real scans that each fold's model has not seen.

The real data is in THORAXNET_TEST_DATA. Steps whose results are in --work are not repeated.
python -m benchmarks.detection --work FOLDER --out FILE
"""

import argparse
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

import thoraxnet
from benchmarks.measuring import measure, write_result
from benchmarks.pasting import FOLDS, folds_of, write_pasted_scans
from thoraxnet.common.inference.checkpoint_predictor import CheckpointPredictor
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.inference.ranking import rank_candidates
from thoraxnet.common.report.detection import write_froc
from thoraxnet.data.importers.luna16.tables import DIAMETER, Points, points_of, read_points
from thoraxnet.data.volumes.candidates import Candidates, find_candidates
from thoraxnet.data.volumes.volume import read_volume

FALSE_POSITIVES = 2
"""How many a scan the threshold allows."""
TUMOURS = {
    "lidc/scans/images/113_HM10395.nii.gz": (59.4, 141.9, -944.2, 52),
    "radiomics/lung1_image.nrrd": None,
    "radiomics/lung2_image.nrrd": None,
}
"""From other collections. Each has its position and diameter, or else a mask beside it."""


def train(lidc: Path, work: Path) -> Path:
    """Paste, label and cross-validate with the product's own commands, and give the run."""
    pasted, cohort, run = work / "pasted", work / "candidates/cohort.csv", work / "run"
    if not (pasted / "annotations_excluded.csv").exists():
        write_pasted_scans(lidc, pasted)
    if not cohort.exists():
        measure(
            *("-m", "thoraxnet", "prepare", "candidates", pasted / "scans.csv"),
            *("--annotations", pasted / "annotations.csv"),
            *("--excluded", pasted / "annotations_excluded.csv", "--out", cohort.parent),
        )
    if not (run / "metrics.json").exists():
        settings = {"data.fold_column": "fold", "data.val_fraction": 0.07}
        configs = ("e2e_cnn", "e2e_cnn/starter.yaml")
        thoraxnet.crossval(*configs, cohort=cohort, out=run, settings=settings)
    return run


def held_out_marks(lidc: Path, run: Path) -> dict[str, Points]:
    """Score each real scan with the model that never saw it: in full, and by each part alone."""
    rankers = [thoraxnet.load_model(run / f"fold-{n}/best.ckpt").predictor for n in range(FOLDS)]
    names: list[str] = []
    rows = []
    for name, fold in folds_of(lidc).items():
        scan = read_volume(lidc / f"scans/images/{name}.nii.gz")
        found = find_candidates(scan)
        both = rank_candidates(rankers[fold], scan, found).scores
        network = rank_candidates(rankers[fold], scan, Candidates(found.positions)).scores
        rows.append(np.column_stack([found.positions, both, network, found.shape_scores]))
        names += [name] * len(found)
    table = np.vstack(rows)
    parts = enumerate(("ranker", "network_alone", "shape_alone"), start=3)
    return {part: points_of(names, table[:, [0, 1, 2, column]]) for column, part in parts}


def operating_point(marks: Points, nodules: Points, excluded: Points) -> dict[str, float]:
    """Choose the threshold between the last false positive that is allowed and the next."""
    scans = sorted({*marks.scans})
    false: list[float] = []
    true: list[float] = []
    for scan in scans:
        marked = marks.within([scan])
        hits, ignored = (p.within([scan]).hit_by(marked.places) for p in (nodules, excluded))
        false += [*marked.values[~hits.any(axis=0) & ~ignored.any(axis=0)]]
        true += [marked.values[hit].max(initial=0) for hit in hits]
    allowed = FALSE_POSITIVES * len(scans)
    threshold = round(float(np.sort(false)[::-1][allowed - 1 : allowed + 1].mean()), 3)
    return {
        "threshold": threshold,
        "false_positives": int(np.sum(np.array(false) >= threshold)),
        "nodules_found": int(np.sum(np.array(true) >= threshold)),
        "nodules_with_a_candidate": int(np.count_nonzero(true)),
    }


def export(run: Path, threshold: float, out: Path) -> Predictor:
    """Export the folds' ensemble with the threshold from real scans, and load it again."""
    model = thoraxnet.load_model(run)
    assert isinstance(model.predictor, CheckpointPredictor)
    for module in model.predictor.modules:
        module.info = replace(module.info, point=replace(module.info.point, threshold=threshold))
    if not out.exists():
        thoraxnet.export(model, out)
    return thoraxnet.load_model(out).predictor


def on_tumour(ranker: Predictor, data: Path, name: str) -> Mapping[str, float]:
    """Give the best score in a tumour, its place among the scan's, and the other findings."""
    scan = read_volume(data / name)
    found = find_candidates(scan)
    ranking = rank_candidates(ranker, scan, found)
    if ball := TUMOURS[name]:
        inside = points_of([name], [ball]).hit_by(found.positions)[0]
    else:
        mask = read_volume(data / name.replace("image", "label"))
        places = map(mask.TransformPhysicalPointToIndex, found.positions.tolist())
        inside = np.array([mask[place] > 0 for place in places])
    best = ranking.scores[inside].max(initial=0)
    return {
        "score": round(float(best), 3),
        "place": int(np.sum(ranking.scores >= best)),
        "marks_outside_it": int(np.sum(ranking.scores[~inside] >= ranking.threshold)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="gets 3 GB, and ranker.onnx")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    data = Path(os.environ["THORAXNET_TEST_DATA"])
    lidc = data / "lidc"

    run = train(lidc, args.work)
    marks = held_out_marks(lidc, run)
    nodules = read_points(lidc / "scans/annotations.csv", DIAMETER)
    excluded = read_points(lidc / "scans/annotations_excluded.csv", DIAMETER)
    result: dict[str, object] = {"data": "lidc/scans", "folds": FOLDS}
    for part, points in marks.items():
        (folder := args.work / "froc" / part).mkdir(parents=True, exist_ok=True)
        result[part] = write_froc(points, nodules, excluded, [*folds_of(lidc)], folder)[0]
    result["at_threshold"] = point = operating_point(marks["ranker"], nodules, excluded)
    ranker = export(run, point["threshold"], args.work / "ranker.onnx")
    result["tumours"] = {name: on_tumour(ranker, data, name) for name in TUMOURS}
    write_result(args.out, result)


if __name__ == "__main__":
    main()
