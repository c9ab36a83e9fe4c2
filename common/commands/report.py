"""`report` and `compare`: statistics on prediction tables or run folders."""

import argparse
from pathlib import Path

from thoraxnet.common.formats.run_folder import PAGE
from thoraxnet.common.report.versus import verdicts
from thoraxnet.common.report.wording import with_interval
from thoraxnet.common.tasks import TASKS
from thoraxnet.common.tasks.reporting import compare, report


def run(command: str, argv: list[str]) -> None:
    options = vars(_parser(command).parse_args(argv))
    sources, out = options.pop("tables"), options.pop("out")
    if command == "report":
        options["explain"] = options["explain"] == "true"
        metrics = report(sources[0], out, **options)
        name, title = next(
            item for task in TASKS.values() for item in task.headline.items() if item[0] in metrics
        )
        print(f"{title} {with_interval(metrics[name])}")
    else:
        comparison = compare(sources, out, **options)
        first = next(iter(comparison["scorers"].values()))
        if "auc" in first:
            print(*verdicts(comparison["pairs"], first["cases"]["value"]), sep="\n")
    print(f"Report: {out / PAGE}")


def _parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"thoraxnet {command}")
    add = parser.add_argument
    count = 1 if command == "report" else "+"
    add("tables", nargs=count, type=Path, help="a prediction table or run folder")
    add("--out", type=Path, required=True, help="the folder to write")
    add("--positive", "--data.positive", help="the positive class's label")
    add(
        "--threshold",
        "--reader_threshold",
        help="the lowest score or grade that is called positive, where a table has no threshold",
    )
    add("--grades", type=_split, help="the grades, least suspicious first, such as 2,3,4a,4b,5")
    if command == "report":
        add("--subgroups", type=_split, help="columns to break the results down by: sex,age:50:70")
        add("--covariates", type=_split, help="columns for a clinical model, such as age,sex")
        add("--readers", type=_split, help="columns of readers' scores, to test the model against")
        add("--at_specificity", help="also give the sensitivity at this specificity")
        add("--explain", choices=("true", "false"), help="add the run's heat maps and images")
    return parser


def _split(text: str) -> list[str]:
    """Read a list that is written `a,b` or `[a,b]`."""
    return [part for part in text.strip("[]").split(",") if part]
