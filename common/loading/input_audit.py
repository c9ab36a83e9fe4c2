"""Audit exactly what one run's model reads of a cohort, and nothing that it cannot see."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from thoraxnet.common.loading.clues import case_means
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.shortcuts import Audit, audit
from thoraxnet.data.cohort.cases import Case
from thoraxnet.data.cohort.traits import Traits


def audit_inputs(inputs: Inputs) -> Audit:
    """Audit what a model reads of a cohort. The audit's arrays follow `inputs.cases`."""
    cohort, stacks = replace(inputs.cohort, cases=inputs.cases), list(inputs.frames.values())
    spec, traits = inputs.spec, inputs.surveyed.traits
    if spec.kind == "features":
        columns = stacks[0].pixels()[1:, 0, 0].T
        owners = _owners(inputs.cases, [row.case for row in stacks[0].rows])
        features = {
            name: case_means(owners, column, len(inputs.cases))
            for name, column in zip(spec.names, columns, strict=True)
        }
        return audit(cohort, traits, uses_masks=False, features=features)

    rows = [row for frames in stacks for row in frames.rows]
    padding, is_ct = None, spec.kind == "ct"
    if is_ct:
        shares = np.concatenate([f.padded for f in stacks if f.padded is not None])
        owners = _owners(inputs.cases, [row.case for row in rows])
        padding = case_means(owners, shares.astype(float), len(inputs.cases))
    centred_on_masks = is_ct and any(row.mask and row.position() is None for row in rows)
    return audit(
        cohort,
        _with_blank_masks(traits, inputs),
        modes=sorted({row.mode for row in rows}),
        uses_masks=centred_on_masks or spec.roi,
        sees_masks=any(frames.masks for frames in stacks),
        padding=padding,
    )


def _owners(cases: Sequence[Case], names: Sequence[str]) -> np.ndarray:
    """Return each name's place among the cases, or -1 for a case that was left out."""
    place_of = {case.name: place for place, case in enumerate(cases)}
    return np.array([place_of.get(name, -1) for name in names])


def _with_blank_masks(traits: Mapping[int, Traits], inputs: Inputs) -> Mapping[int, Traits]:
    """Add which masks reach the network blank. A volume's traits do not say."""
    seen = dict(traits)
    for frames in inputs.frames.values():
        if frames.masks:
            for row, square in zip(frames.rows, frames.pixels()[1:], strict=True):
                blank = float(not square[..., -1].any())
                seen[row.number] = seen.get(row.number, {}) | {"blank_mask": blank}
    return seen
