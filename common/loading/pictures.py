"""How a cohort's pictures or CT scans become a network's inputs. No torch."""

from dataclasses import dataclass, replace
from pathlib import Path

from thoraxnet.common.formats.model_info import Card
from thoraxnet.common.loading.inputs import Inputs, gather_inputs
from thoraxnet.common.loading.kinds import CT, kind_of, refuse_telling_gaps, refuse_telling_padding
from thoraxnet.common.loading.modes import choose_modes
from thoraxnet.data.cache import UnreadableRows, cached_frames
from thoraxnet.data.cohort import Cohort
from thoraxnet.data.cropping import Recipe
from thoraxnet.data.errors import Problem, require, stop_on


@dataclass(frozen=True)
class PictureSource:
    recipe: Recipe
    modes: list[str] | None = None
    roi_if_masked: bool = False
    allow_padding: bool = False

    def read(self, cohort: Cohort, trained: Card | None, cache: Path) -> Inputs:
        """Each mode has a cache of its own, so runs on different sets of modes share them."""
        geometry, kind = (
            self.recipe.geometry,
            kind_of(cohort, trained.inputs["kind"] if trained else None),
        )
        modes = choose_modes(cohort, self.modes, trained.channels if trained else None)
        rows = {mode: [row for row in cohort.rows if row.mode == mode.in_cohort] for mode in modes}
        if self.roi_if_masked:
            masked = kind != CT and all(row.mask for own in rows.values() for row in own)
            geometry = replace(geometry, roi=trained.inputs["roi"] if trained else masked)
        require(kind != CT or not geometry.roi, "data.roi", True, "false for CT; set field_of_view")
        fits = kind == CT or geometry.planes == "axial"
        require(fits, "data.planes", geometry.planes, "axial for pictures, which have one plane")
        frames = {}
        problems: list[Problem] = []
        for mode, own in rows.items():
            channels = mode.channels if kind != CT else 1 if geometry.planes == "axial" else 3
            recipe = replace(self.recipe, geometry=geometry, channels=channels, ct=kind == CT)
            try:
                frames[mode.name] = cached_frames(own, recipe, cache)
            except UnreadableRows as error:
                problems += error.problems
        stop_on(problems, cohort.path)
        if kind == CT and not self.allow_padding:
            refuse_telling_padding(cohort, frames.values(), geometry.field_of_view)
        if self.recipe.masks:
            refuse_telling_gaps(cohort)
        about: dict[str, object] = {"kind": kind, "size": geometry.image_size, "roi": geometry.roi}
        masked_rows = {bool(row.mask) for own in rows.values() for row in own}
        about |= {"masked": sorted(masked_rows)} if self.recipe.masks else {}
        return gather_inputs(cohort, frames, about)
