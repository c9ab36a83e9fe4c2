import pytest

from tests.support import table_file
from thoraxnet.data.cohort.ratings import find_task, with_task
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.errors import InputError

SMALLER_CLASS = {"Sph1": 410, "Lob1": 175, "Lob2": 84, "Lob3": 84, "Spi1": 95, "Spi2": 88}
SMALLER_CLASS |= {"Spi3": 88, "Mar1": 98, "Mar2": 98, "Mar3": 168, "Tex1": 65, "Tex2": 65}
SMALLER_CLASS |= {"Tex3": 65, "Tex4": 97, "Cal1": 155, "Mal1": 423, "Drop3": 423}


def test_a_grade_is_the_median_rounded_up(tmp_path):
    ratings = ["3|4", "1|2|5", "2|3", "5.0", ""]
    table = table_file(tmp_path / "c.csv", patient="abcde", image="abcde", spiculation=ratings)
    cohort = with_task(read_cohort(table), find_task("spi2"), keep_all=False)
    assert {case.name: case.label for case in cohort.cases} == {"a": 1, "b": 0, "d": 1}
    assert [case.name for case, _ in cohort.left_out] == ["c", "e"]
    with pytest.raises(InputError, match="needs the column 'texture'"):
        with_task(read_cohort(table), find_task("Tex1"), keep_all=False)
    with pytest.raises(InputError, match="must be one of Sph1"):
        find_task("spiculation=3,4:3")


def test_the_tasks_on_lidc(real_data):
    cohort = read_cohort(real_data / "lidc/nodules3d/cohort.csv")
    for name, count in SMALLER_CLASS.items():
        labels = [case.label for case in with_task(cohort, find_task(name), False).cases]
        assert min(labels.count(0), labels.count(1)) == count, name
    assert len(labels) == 871
