"""Apply a cohort's copies to what a model reads of it."""

from dataclasses import replace
from itertools import compress

import numpy as np

from thoraxnet.common.formats.data_settings import DataSettings
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.data.cohort.cases import Cohort
from thoraxnet.data.cohort.copies import copy_sets, group_copies
from thoraxnet.data.cohort.survey import SurveyedFrame, survey


def with_copies_grouped(
    inputs: Inputs, settings: DataSettings, *, by_label: bool
) -> tuple[Inputs, list[str]]:
    """Return the inputs with `copy_groups` in their cohort, and the sentences that tell the user.

    With `by_label`, copies whose labels disagree are left out. CT scans and feature rows are
    matched by the digests that the inputs hold already, so no file is read again.
    """
    if not settings.table:  # the default phantoms hold none
        return inputs, []
    surveyed = survey(inputs.cohort, settings.cache)
    inputs = replace(inputs, surveyed=surveyed)
    rows, prints = inputs.all_prints()
    digests = map(SurveyedFrame, rows, prints["digest"].astype(str).tolist())
    sets = copy_sets(inputs.cohort, surveyed, digests, allow_similar=settings.allow_similar)
    cohort, sentences = group_copies(inputs.cohort, sets, by_label=by_label)
    if len(cohort.cases) == len(inputs.cohort.cases):
        return replace(inputs, cohort=cohort), sentences
    return _narrowed(inputs, cohort), sentences


def _narrowed(inputs: Inputs, cohort: Cohort) -> Inputs:
    """Keep only this cohort's cases. The others' frames stay in the cache, with no case's index."""
    names = {case.name for case in cohort.cases}
    kept = np.array([case.name in names for case in inputs.cases])
    index = replace(
        inputs.index,
        counts=inputs.index.counts[kept],
        starts=inputs.index.starts[kept],
        digests=[*compress(inputs.index.digests, kept)],
    )
    files, frames = {(row.patient, row.image) for row in cohort.rows}, {}
    for mode, of_mode in inputs.frames.items():
        printed = np.array([(row.patient, row.image) in files for row in of_mode.print_rows], bool)
        print_rows = [*compress(of_mode.print_rows, printed)]
        frames[mode] = replace(of_mode, print_rows=print_rows, prints=of_mode.prints[printed])
    cases = [*compress(inputs.cases, kept)]
    return replace(inputs, cohort=cohort, cases=cases, frames=frames, index=index)
