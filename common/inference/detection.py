"""Find the nodules in one scan: candidates, their ranks, outlines, measurements and malignancy."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from thoraxnet.common.inference.outlines import outline_positions, require_ct_segmenter
from thoraxnet.common.inference.positions import score_positions
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.inference.ranking import rank_candidates
from thoraxnet.common.tasks import CLASSIFICATION
from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.merging import holds, with_outline
from thoraxnet.data.masks.volume_masks import Outline, outline_of
from thoraxnet.data.volumes.candidates import Candidates, find_candidates
from thoraxnet.data.volumes.findings import Finding
from thoraxnet.data.volumes.lungs import find_lungs
from thoraxnet.data.volumes.measurements import measure
from thoraxnet.data.volumes.positions import positions_in_air
from thoraxnet.data.volumes.views import mask_volume
from thoraxnet.data.volumes.volume import to_voxels, to_world
from thoraxnet.data.volumes.whole_scans import WholeScan

MOST_MARKS = 100
"""LUNA16 counts no more marks in a scan."""


@dataclass(frozen=True)
class Detection:
    findings: list[Finding]
    """Best first."""
    marks: np.ndarray
    """(marks, 4): x, y, z and score of the best candidates."""
    threshold: float


@dataclass(frozen=True)
class Detector:
    """The model of each stage."""

    ranker: Predictor
    segmenter: Predictor
    classifier: Predictor

    def __post_init__(self) -> None:
        require_ct_segmenter(self.segmenter)
        _require_classifier("ranker", self.ranker, outlined=False)
        _require_classifier("classifier", self.classifier, outlined=True)

    def detect(
        self, scan: WholeScan, positions: np.ndarray | None = None, threshold: float | None = None
    ) -> Detection:
        """Search a scan, or only judge the given positions. The threshold is the ranker's own."""
        candidates = find_candidates(scan.image) if positions is None else _given(scan, positions)
        ranking = rank_candidates(self.ranker, scan.image, candidates)
        threshold = ranking.threshold if threshold is None else threshold
        order = np.argsort(-ranking.scores, kind="stable")
        chosen = order[ranking.scores[order] >= threshold]
        findings = []
        for number, (place, outline) in enumerate(self._outlines(scan, candidates, chosen), 1):
            middle = np.argwhere(outline.inside).mean(axis=0)[::-1] + outline.start
            centre = to_world(scan.image, middle).round(2)
            finding = Finding(
                number=number,
                centre=centre,
                outline=outline,
                side="" if candidates.sides is None else str(candidates.sides[place]),
                slice_number=scan.slice_number(centre),
                nodule_score=float(ranking.scores[place]),
                measurements=measure(scan.image, outline),
                malignancy_score=self._malignancy(scan, centre, outline),
            )
            findings.append(finding)
        marks = np.column_stack([candidates.positions.round(3), ranking.scores])
        return Detection(findings, marks[order[:MOST_MARKS]], threshold)

    def _outlines(
        self, scan: WholeScan, candidates: Candidates, chosen: np.ndarray
    ) -> list[tuple[int, Outline]]:
        """Outline candidates, best first. Give each lesion's best candidate with its outline."""
        lesions: dict[int, Outline] = {}
        for place in chosen.tolist():
            world = candidates.positions[[place]]
            voxel = to_voxels(scan.image, world[0]).round().astype(int)
            if not any(holds(outline, voxel) for outline in lesions.values()):
                (outline,) = outline_positions(self.segmenter, scan.image, world)
                lesions = with_outline(lesions, place, outline)
        return [*lesions.items()]

    def _malignancy(self, scan: WholeScan, centre: np.ndarray, outline: Outline) -> float | None:
        if self.classifier.infos[0].inputs.kind != "features":
            return score_positions(self.classifier, scan.image, centre[None], [outline]).item()
        mask, start = scan.turned_back(mask_volume(scan.image, outline))
        drawn = outline_of(sitk.GetArrayViewFromImage(mask))
        stored = Outline(drawn.inside, drawn.start + start)
        try:
            return score_positions(self.classifier, scan.as_stored, centre[None], [stored]).item()
        except InputError:  # too few voxels for texture
            return None


def _require_classifier(stage: str, predictor: Predictor, *, outlined: bool) -> None:
    """Refuse a model that cannot score a place in a scan, which may be `outlined` by then."""
    info = predictor.infos[0]
    spec, model = info.inputs, f"--{stage} is a {info.config.model.paper} model that"
    if predictor.task is not CLASSIFICATION:
        raise InputError(f"{model} draws outlines; give a classifier, or give it as --segmenter")
    if spec.kind == "pictures" or len(spec.channels) > 1:
        raise InputError(f"{model} reads 2D images or several modes; give one trained on CT scans")
    if not outlined and (spec.kind == "features" or spec.masked == "all"):
        raise InputError(
            f"{model} needs a mask, and candidates have none; give one that was trained on "
            "positions alone, such as e2e_cnn"
        )
    if spec.kind == "features" and not spec.extractor:
        raise InputError(
            f"{model} was trained on a ready feature table, and does not know how its features "
            "are made; train it again with --data.params"
        )


def _given(scan: WholeScan, positions: np.ndarray) -> Candidates:
    """Add their sides to the user's positions, unless the scan is a crop with too little lung."""
    if problems := positions_in_air(scan.image, [*map(tuple, positions.tolist())]):
        raise InputError(f"--candidates: {next(iter(problems.values()))}")
    try:
        return Candidates(positions, sides=find_lungs(scan.image).sides(positions))
    except InputError:
        return Candidates(positions)
