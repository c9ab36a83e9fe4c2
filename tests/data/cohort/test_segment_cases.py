"""The `mask_segment` column and point lists, from the table to cases, sizes and features."""

import json

import numpy as np
import pytest

from tests.ct import saved, tissue, volume
from tests.support import refusal, rows_of, save, table_file, thoraxnet
from thoraxnet.data.cohort.columns import layout_of
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.cohort.segment_cases import case_per_segment
from thoraxnet.data.cohort.sizes import lesion_sizes
from thoraxnet.data.errors import InputError

LABELS = np.zeros((7, 20, 22), np.uint8)
LABELS[1:4, 2:6, 2:7], LABELS[3:6, 10:17, 10:18] = 1, 2
VOLUMES = {"1": 60 * 1.4, "2": 168 * 1.4, "all": 228 * 1.4}


def table_of(folder, mask="m.nrrd", **columns):
    saved(folder / "i.nrrd", volume(tissue(0)))
    saved(folder / "m.nrrd", volume(LABELS))
    count = max(map(len, columns.values()), default=1)
    files = {"patient": ["p"] * count, "image": ["i.nrrd"] * count, "mask": [mask] * count}
    return table_file(folder / "c.csv", **files | columns)


def diameter(cubic_mm):
    return pytest.approx((6 * cubic_mm / np.pi) ** (1 / 3), abs=1e-3)


def test_each_segment_is_a_case_with_its_own_size(tmp_path):
    table = table_of(tmp_path, ROI=[*VOLUMES])
    cohort = read_cohort(table, layout=layout_of("mask_segment=ROI"))
    expected = {f"i.nrrd m.nrrd {cell}": diameter(size) for cell, size in VOLUMES.items()}
    assert lesion_sizes(cohort, tmp_path).diameters == expected
    unnamed = read_cohort(table_of(tmp_path))
    assert lesion_sizes(unnamed, tmp_path).diameters == {}
    assert lesion_sizes(unnamed, tmp_path, label=2).diameters == {"i.nrrd": diameter(VOLUMES["2"])}


def test_a_rows_segment_goes_before_the_parameter_files_label(tmp_path, capsys):
    params, out = tmp_path / "p.yaml", tmp_path / "f.csv"
    features = "imageType: {Original: {}}\nfeatureClass: {shape: [VoxelVolume]}\n"
    table = table_of(tmp_path, case=["a", "b", "c"], mask_segment=["1", "", "all"])
    params.write_text(features)
    message = refusal(capsys, "features", table, "--params", params, "--out", out)
    assert "row 3" in message
    assert "2 segments: 1, 2" in message
    params.write_text(features + "setting: {label: 2}")
    thoraxnet("features", table, "--params", params, "--out", out)
    found = [float(row["original_shape_VoxelVolume"]) for row in rows_of(out)]
    assert found == pytest.approx([*VOLUMES.values()])


def test_a_case_is_made_of_each_segment(tmp_path):
    table = table_of(tmp_path, case=["a", "b"], mask_segment=["", "2"], label=["benign"] * 2)
    cases = case_per_segment(read_cohort(table)).cases
    found = [(case.name, case.rows[0].segment, case.label) for case in cases]
    assert found == [("a 1", "1", None), ("a 2", "2", None), ("b", "2", 0)]

    save(tmp_path / "i.png", np.zeros((20, 22), np.uint8))
    save(tmp_path / "m.png", LABELS[3])
    cohort = case_per_segment(read_cohort(table_of(tmp_path, "m.png", image=["i.png"])))
    areas = {
        name: np.pi * size**2 / 4 for name, size in lesion_sizes(cohort, tmp_path).diameters.items()
    }
    assert areas == pytest.approx({"i.png 1": 20, "i.png 2": 56}, rel=1e-3)


def test_one_file_under_two_patients_is_two_cases(tmp_path):
    cases = read_cohort(table_of(tmp_path, patient=["p", "q"])).cases
    assert [case.name for case in cases] == ["i.nrrd m.nrrd p", "i.nrrd m.nrrd q"]


def markups(system, sign):
    points = [
        {"label": label, "position": [sign * x, sign * 20, -90], "positionStatus": status}
        for label, x, status in (
            ("a, left", -25, "defined"),
            ("b", -20, "defined"),
            ("c", 0, "undefined"),
        )
    ]
    return json.dumps(
        {"markups": [{"type": "Fiducial", "coordinateSystem": system, "controlPoints": points}]}
    )


def fcsv(system, sign):
    rows = (
        f"{n},{sign * x},{sign * 20},-90,0,0,0,1,1,1,0,{label},,,2,0"
        for n, (label, x) in enumerate((('"a, left"', -25), ("b", -20)))
    )
    columns = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
    return "\r\n".join([f"# CoordinateSystem = {system}", f"# columns = {columns}", *rows])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.mrk.json", markups("LPS", 1)),
        ("p.mrk.json", markups("RAS", -1)),
        ("p.fcsv", fcsv("LPS", 1)),
        ("p.fcsv", fcsv("RAS", -1)),
        ("p.fcsv", fcsv("0", -1)),
    ],
)
def test_slicer_points_are_positions(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (row,) = read_cohort(table_of(tmp_path, name, mask_segment=["b"])).rows
    assert (row.position(), row.mask) == ((-20, 20, -90), None)
    rows = case_per_segment(read_cohort(table_of(tmp_path, name))).rows
    found = {row.case: row.position() for row in rows}
    assert found == {"i.nrrd a, left": (-25, 20, -90), "i.nrrd b": (-20, 20, -90)}
    with pytest.raises(InputError, match=r"row 2.*no segment 'c', only 1 \(a, left\), 2 \(b\)"):
        read_cohort(table_of(tmp_path, name, mask_segment=["c"]))
