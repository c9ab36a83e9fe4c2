import pytest

from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(*lines, **options):
        (tmp_path / "c.csv").write_text("\n".join(lines))
        return read_cohort(tmp_path / "c.csv", **options)

    return read


def test_rows_gather_into_cases(read, tmp_path):
    cohort = read(
        "patient,case,mode,image,label,age",
        r"7,n2,Grey,sub\c.png,Benign,50",
        "007,n1,gray,a.png,Malignant ,61",
        "007,n1,DOPPLER,b.png,,61",
    )
    first, second = cohort.cases
    assert (first.name, first.patient, first.label, len(first.rows)) == ("n1", "007", 1, 2)
    assert (second.patient, second.label) == ("7", 0)
    assert second.rows[0].image == tmp_path / "sub" / "c.png"
    assert (cohort.modes, cohort.other_columns) == (["doppler", "gray"], ["age"])
    assert first.cell("age") == "61"


def test_each_row_is_a_case_by_default(read):
    cohort = read("patient,image,mask", "p,a.png,1.png", "p,a.png,2.png", "p,b.png,")
    assert [case.name for case in cohort.cases] == ["a.png 1.png", "a.png 2.png", "b.png"]
    assert {case.label for case in cohort.cases} == {None}


@pytest.mark.parametrize(
    ("words", "options"),
    [
        (("0", "1.0"), {}),
        (("Reactive", "Metastasis"), {"positive": "metastasis"}),
        (("reactive", "metastasis"), {"trained_on": ("reactive", "metastasis")}),
        (("0", "1"), {"trained_on": ("benign", "malignant")}),
        (("malignant", "benign"), {"trained_on": ("malignant", "benign")}),
    ],
)
def test_label_words(read, words, options):
    cohort = read("patient,image,label", f"p,a,{words[0]}", f"q,b,{words[1]}", **options)
    assert [case.label for case in cohort.cases] == [0, 1]


@pytest.mark.parametrize(
    ("positive", "first", "second"),
    [
        ("metastasis", "reactive", "sarcoidosis"),
        ("malignant", "non-malignant", "normal or reactive"),
        ("nsclc", "benign", "sclc"),
        ("grade 3", "grade 1", "grade 2"),
    ],
)
def test_one_diagnosis_against_several(read, positive, first, second):
    lines = ("patient,image,label", f"p,a,{second}", f"q,b,{positive}", f"r,c,{first.upper()}")
    cohort = read(*lines, positive=positive)
    assert cohort.classes == (f"{first} or {second}", positive)
    for found in (cohort, read(*lines, trained_on=cohort.classes)):
        assert [case.label for case in found.cases] == [0, 1, 0]
    assert read(*lines[:3], trained_on=cohort.classes).classes == (second, positive)


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (("patient,image,label", "p,a,maybe"), {}, "row 2: label 'maybe'.*benign/malignant"),
        (("patient,image,label", "p,a,x", "q,b,y"), {"positive": "z"}, "'z'.*'x', 'y'"),
        (("patient,image,label", "p,a,x", "q,b,y", "r,c,N/A"), {"positive": "x"}, "row 4.*diagnos"),
        (
            ("patient,image,label", "p,a,metastasis", "q,b,reactive", "r,c,Metastatic"),
            {"positive": "metastasis"},
            "row 4: label 'Metastatic' looks like another spelling",
        ),
        (
            ("patient,image,label", "p,a,metastasis", "q,b,reactive", "r,c,metastasis (squamous)"),
            {"positive": "metastasis"},
            "row 4.*a kind of 'metastasis'",
        ),
        (("patient,image,label", "p,a,x", "q,b,w"), {"trained_on": ("y or z", "x")}, "'y', 'z'"),
        (
            ("patient,image,case,label", "p,a,1,y", "p,b,1,z", "q,c,2,x"),
            {"positive": "x"},
            "row 3.*one label",
        ),
        (("patient,image", ",a"), {}, "row 2: 'patient' is empty"),
        (("patient,image,mode", "p,a,gray", "p,b,"), {}, "row 3: 'mode' is empty"),
        (("patient,image,case", "p,a,1", "q,b,1"), {}, "row 3: case '1' is under patient 'q'"),
        (("patient,image,case,label", "p,a,1,0", "p,b,1,1"), {}, "row 3.*one label"),
        (("patient,image,split", "p,a,train", "p,b,test"), {}, "row 3.*one side"),
        (("patient,image,split", "p,a,dev"), {}, "'dev' is not one of 'train', 'val', 'test'"),
        (("patient,image", "p1,a", "P1,b"), {}, "row 3.*letter case"),
    ],
)
def test_faults_name_the_row(read, lines, options, message):
    with pytest.raises(InputError, match=r"c\.csv.*" + message):
        read(*lines, **options)
