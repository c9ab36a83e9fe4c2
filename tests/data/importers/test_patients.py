import re
from pathlib import Path

import numpy as np
import pytest
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, UltrasoundImageStorage, generate_uid

from tests.support import rows_of
from thoraxnet.data.errors import InputError
from thoraxnet.data.importers.folders.importer import import_folder
from thoraxnet.data.importers.folders.listing import Entry
from thoraxnet.data.importers.folders.patient_names import grouping
from thoraxnet.data.importers.folders.patients import Placed, find_patients

PEOPLE = [(person, frame) for person in range(24) for frame in range(3)]
TRUTH = grouping(person for person, _ in PEOPLE)


def fields(person, frame):
    """What a name may be made of, for three frames each of 24 people."""
    return {
        "p": person + 1,
        "f": frame + 1,
        "label": ("benign", "malignant")[person % 2],
        "of_class": person // 2 + 1,
        "site": person // 8 + 1,
        "of_site": person % 8 + 1,
        "running": 3 * person + frame + 1,
        "name": "".join(chr(97 + (person + step) % 26) for step in (0, 3, 7, 11)).title(),
        "view": ("long", "trans", "Sag")[frame],
        "odd_view": ("deep", "wide", "zoom")[frame],
        "mode": ("gray", "doppler", "elasto")[frame],
    }


def files_named(template, patient_id="", study=""):
    files = []
    for values in (fields(*pair) for pair in PEOPLE):
        name = Path(values["label"], template.format(**values) + ".png")
        header = patient_id.format(**values), (study.format(**values), "")
        entry = Entry(name, name, name.stem, "2d", *header)
        files.append(Placed(entry, "", values["label"], name.parts[1:-1]))
    return files


@pytest.mark.parametrize(
    "template",
    [
        *("P{p:02}_{f}", "P{p}_{running:04}", "{p:03}_{f}", "{p}{view}", "{name}_{f:03}"),
        *("patient ({p})_{f}", "{name}_{view}", "{name}_{view}_1", "{name} ({f})"),
        *("case{p}_{odd_view}", "{p:03}_frame{f}", "{p:03}_2023010{f}", "US_2023_{p:03}_{f}"),
        *("{mode}_n{p}", "{p:03}_4R_{mode}_2", "LIDC-IDRI-{p:04}_{f}", "{name}_Doe_{f}"),
        *("{label} ({of_class})_{f}", "{label}_P{p}_{f}", "P{p}_{label}_{f}", "AB{p}_{f}"),
        *(
            "{name}/IM{f}",
            "{label}_{of_class}/{f}",
            "P{p}/p{f}",
            "P20{p:02}_{f}",
            "{p:02}00_{f}",
            "{label:.3} case ({of_class})_{f}",
        ),
    ],
)
def test_names_with_one_reading_just_work(template):
    patients, _ = find_patients(files_named(template), None)
    assert grouping(patients) == TRUTH
    assert not re.search("ben|mal", " ".join(patients))


@pytest.mark.parametrize(
    "template",
    [
        *("{site:02}-{of_site:03}_{f}", "2023010{site}_P{p:02}_{f}", "2023010{f}_P{p:02}"),
        *("frame{f}_P{p:02}", "{name}_{odd_view}", "site{site}_{of_site}_{f}", "{f}_{p:02}"),
        *("{view}_{name}", "{view}_{p}", "{running:04}_{name}", "{running:04}_{p}", "img{f}_{p}"),
        *("2023010{f}_{name}", "case_{site:02}-{of_site:03}_{f}", "{odd_view}_{p}", "{f}_{name}"),
        *("{of_class}_{f}", "site{site}/P{p}_{f}", "{odd_view}_{name}", "202{site}-0{f}-01_{p}"),
    ],
)
def test_other_names_are_refused_with_the_right_reading_on_offer(template):
    files = files_named(template)
    with pytest.raises(InputError, match="not clear who the patients are") as refusal:
        find_patients(files, None)
    offers = re.findall(r'(\d+) patients, such as .*: --patient "(.*)"', str(refusal.value))
    readings = [find_patients(files, pattern)[0] for _, pattern in offers]
    assert [len(set(patients)) for patients in readings] == [int(count) for count, _ in offers]
    assert len(readings) > 1
    assert TRUTH in map(grouping, readings)


@pytest.mark.parametrize(
    ("template", "patient_id", "study"),
    [
        ("IM{running:04}", "H{p}", ""),
        ("{site:02}-{of_site:03}_{f}", "H{p}", ""),
        ("{of_class}/IM{f}", "H{p}", ""),
        ("P{p}_{f}", "one for all", "1.2"),
        ("P{p}/IM{f}", "Anonymous", ""),
        ("IM{running:04}", "", "1.2.{p}"),
    ],
)
def test_headers_count_where_they_tell_people_apart(template, patient_id, study):
    assert grouping(find_patients(files_named(template, patient_id, study), None)[0]) == TRUTH


@pytest.mark.parametrize(
    ("template", "patient_id", "counts"),
    [
        ("ward{site}/IM{running}", "H{p}", (24, 3)),
        ("exam{running}/IM1", "H{p}", (24, 72)),
        ("{name}_{f}", "H{running}", (72, 24)),
        ("P{p}_{f}", "H{site}", (3, 24)),
    ],
)
def test_a_header_that_contradicts_the_path_is_refused(template, patient_id, counts):
    files = files_named(template, patient_id)
    both = r"(?s){} patients[^\n]*--patient PatientID.*{} patients".format(*counts)
    with pytest.raises(InputError, match=both):
        find_patients(files, None)
    assert len(set(find_patients(files, "PatientID")[0])) == counts[0]


def test_anonymous_files_with_a_scanners_names_are_refused():
    with pytest.raises(InputError, match=r"(?s)neither the headers.*72 patients"):
        find_patients(files_named("IM{running:04}", "ANON", "1.2"), None)


def test_dicom_files_give_their_patient(tmp_path):
    (tmp_path / "in/benign").mkdir(parents=True)
    for number, patient in enumerate("ABA"):
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        image.SOPClassUID, image.SOPInstanceUID = UltrasoundImageStorage, generate_uid()
        image.set_pixel_data(np.eye(8, dtype=np.uint8), "MONOCHROME2", 8)
        image.Modality, image.PatientID = "US", patient
        image.save_as(tmp_path / f"in/benign/IM000{number}", enforce_file_format=True)
    rows = rows_of(import_folder(tmp_path / "in", tmp_path / "out").table)
    assert [(row["patient"], row["case"]) for row in rows] == [("A", "A"), ("B", "B"), ("A", "A")]
