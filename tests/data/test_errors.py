from pathlib import Path

import pytest

from thoraxnet.data.errors import InputError, Problem, stop_on, summarised

TABLE = Path("cohort.csv")


@pytest.mark.parametrize(
    "wording",
    [
        "no mask",
        "image /data/My scans/O'Neil {0} left.png does not exist",
        "image C:\\scans\\{0}\\series does not exist",
        "case '{0}' has no label; it's needed",
        "mask /m/{0}.png cannot be read: it is {1}×8, but its image is 9×{1}",
    ],
)
def test_a_fault_that_many_rows_share_is_said_once(wording):
    names = ["".join(chr(97 + int(digit)) for digit in str(row)) for row in range(1099)]
    problems = [Problem(row, wording.format(names[row], row)) for row in range(2, 1099)]
    (line,) = summarised(problems, TABLE)
    assert line.startswith(problems[0].describe(TABLE))
    assert "1,097 rows have this fault: 2, 3, 4" in line


def test_a_rare_fault_is_not_lost_among_common_ones():
    problems = [Problem(row, f"image /scans/{row}.png does not exist") for row in range(2, 99)]
    problems += [Problem(row, f"image /scans/{row}.png is a folder") for row in (99, 100)]
    with pytest.raises(InputError) as raised:
        stop_on([*problems, Problem(101, "no mask", stops_run=False)], TABLE)
    assert str(raised.value).splitlines()[1:] == [p.describe(TABLE) for p in problems[-2:]]


def test_the_few_values_of_a_shared_fault_are_named():
    problems = [Problem(row, f"label {'ab'[row % 2]!r} is not known") for row in range(2, 30)]
    assert summarised(problems, TABLE)[0].endswith("the values are 'a', 'b')")
