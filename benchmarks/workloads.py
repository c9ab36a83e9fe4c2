"""What each paper's benchmark trains: the same for every arm, and cut to some minutes."""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

import torch

from thoraxnet.data.phantoms.kinds import PhantomKind, phantom_writer


@dataclass(frozen=True)
class Workload:
    real: str | None
    """Its folder in THORAXNET_TEST_DATA."""
    phantoms: PhantomKind
    patients: int
    options: str
    """What the stock script lacks is turned off: the search for the scan's area, and SMOTE."""
    on_cpu: str
    on_gpu: str


WORKLOADS = {
    "ebusnet": Workload(
        None,
        "ultrasound",
        267,
        "--data.crop none",
        "--data.image_size 112 --trainer.max_epochs 10",
        "--trainer.max_epochs 100",
    ),
    "e2e_cnn": Workload(
        "luna16/patches", "ct", 1349, "", "--trainer.max_epochs 5", "--trainer.max_epochs 25"
    ),
    "dual_loss": Workload(
        "lidc/slices2d",
        "ct",
        1226,
        "",
        "--config dual_loss/cpu.yaml --trainer.max_epochs 4",
        "--trainer.max_epochs 30",
    ),
    "dcef": Workload(
        "breast_usg",
        "ultrasound",
        123,
        "--data.balance.smote 0 --data.balance.oversample 0.5",
        "--config dcef/cpu.yaml --data.image_size 96 --trainer.max_epochs 3",
        "--data.batch_size 32 --trainer.max_epochs 15",
    ),
}


def parser(description: str | None) -> argparse.ArgumentParser:
    own = argparse.ArgumentParser(description=description, epilog="Other options go to `crossval`.")
    own.add_argument("--paper", choices=WORKLOADS, required=True)
    own.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    own.add_argument("--cohort", type=os.path.abspath, help="a clean CSV table of your own")
    return own


def workload(args: argparse.Namespace, more: list[str], work: Path) -> tuple[list[str], dict]:
    """The arguments of `crossval`, and their description."""
    chosen, data = WORKLOADS[args.paper], os.environ.get("THORAXNET_TEST_DATA")
    cut = chosen.on_gpu if torch.cuda.is_available() else chosen.on_cpu
    options = f"{chosen.options} {cut}".split()
    if args.cohort:
        cohort, name = Path(args.cohort), Path(args.cohort).parent.name
    elif data and chosen.real:
        cohort, name = Path(data, chosen.real, "cohort.csv").absolute(), chosen.real
    else:
        cohort = phantom_writer(chosen.phantoms)(work / "phantoms", patients=chosen.patients)
        name = f"phantoms of {chosen.patients} patients (synthetic)"
        options += ["--data.modes", "elastography"] * (args.paper == "dcef")
    for file in cohort.parent.rglob("*.*"):  # no arm is the first to read them from the disk
        file.read_bytes()
    about = {"paper": args.paper, "data": name, "options": " ".join([*options, *more])}
    crossval = ["-m", "thoraxnet", "crossval", "--config", args.paper, f"--data.cohort={cohort}"]
    return [*crossval, *options, *more], about
