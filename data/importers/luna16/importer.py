"""`prepare luna16`: a row for each candidate, which points into its scan where that lies."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from thoraxnet.data.cohort.cases import POSITION
from thoraxnet.data.errors import InputError, listing, require
from thoraxnet.data.importers.imported import TABLE, Imported, relative_path
from thoraxnet.data.importers.luna16.tables import DIAMETER, EXCLUDED, NODULES, read_points
from thoraxnet.data.storage.files import data_file, files_under
from thoraxnet.data.tables.table import write_table

CANDIDATES = ("candidates_v2.csv", "candidates.csv")
"""The organisers recommend the first."""
SUBSET = re.compile(r"subset[ _-]?(\d+)", re.IGNORECASE)
LUNG_MASKS = "seg-lungs"
"""Their headers have the same names as the scans'."""


def import_luna16(
    source: Path, out: Path, candidates: Path | None = None, synthetic: bool = False
) -> Imported:
    """Write `out/cohort.csv`, and beside it the tables of nodules that `froc` reads."""
    require(source.is_dir(), "SOURCE", str(source), "the download's folder")
    files = [
        path for path in files_under(source) if LUNG_MASKS not in str(path.relative_to(source))
    ]
    named = {path.name.lower().removesuffix(".gz"): path for path in reversed(files)}
    candidates = candidates or next((named[name] for name in CANDIDATES if name in named), None)
    if candidates is None:
        raise InputError(f"{source} has no candidates_V2.csv or candidates.csv; give --candidates")
    points = read_points(candidates, "class")
    if odd := np.setdiff1d(points.values, (0, 1)).tolist():
        raise InputError(f"{candidates}: its column `class` holds {odd[0]:g}, but must be 0 or 1")
    listed = Counter(points.scans)
    headers, notes = _headers([path for path in files if path.stem in listed])
    if not headers:
        raise InputError("\n".join([*notes, f"{source} has no whole scan that {candidates} names"]))
    if absent := [scan for scan in listed if scan not in headers]:
        lost = sum(listed[scan] for scan in absent)
        notes.append(f"Scans left out: {len(absent)}, with {lost:,} candidates; first {absent[0]}.")

    out.mkdir(parents=True, exist_ok=True)
    for target in (NODULES, EXCLUDED):
        if found := named.get(Path(target).name):
            read_points(found, DIAMETER, may_be_empty=True).within(headers).write(
                out / target, DIAMETER
            )
        else:
            notes.append(f"There is no {Path(target).name}, which the official FROC needs.")
    shared = {
        scan: {"patient": scan, "image": relative_path(path, out), "synthetic": "true"}
        | {"subset": [*"?", *SUBSET.findall(str(path.absolute().parent))][-1]}
        for scan, path in headers.items()
    }
    columns = ["patient", "case", "image", "label", *POSITION]
    if all(cells["subset"] != "?" for cells in shared.values()):
        columns.append("subset")
    if synthetic:
        columns.append("synthetic")
    each = zip(
        points.scans, points.places.tolist(), points.values.astype(int).tolist(), strict=True
    )
    rows = (
        {**shared[scan], "case": number, "label": label, "x": x, "y": y, "z": z}
        for number, (scan, (x, y, z), label) in enumerate(each)
        if scan in shared
    )
    write_table(out / TABLE, columns, rows)
    kept = sum(listed[scan] for scan in headers)
    notes.append(f"From {candidates}: {kept:,} candidates in {len(headers)} scans.")
    return Imported(out / TABLE, notes)


def _headers(files: list[Path]) -> tuple[dict[str, Path], list[str]]:
    found, notes = defaultdict(list), []
    for path in (path for path in files if path.suffix.lower() in (".mhd", ".mha")):
        if (data := data_file(path)) and not data.is_file():
            notes.append(f"{path} is left out: its data file {data.name} does not exist.")
        else:
            found[path.stem].append(path)
    if twice := next((paths for paths in found.values() if len(paths) > 1), None):
        raise InputError(f"one scan has several headers: {listing([*map(str, twice)])}; keep one")
    return {scan: paths[0] for scan, paths in found.items()}, notes
