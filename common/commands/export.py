"""`export`: a trained model as one ONNX file, with its weights as safetensors and a model card."""

import argparse
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from thoraxnet.data.errors import InputError, require


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(f"thoraxnet {command}", description=__doc__)
    add = parser.add_argument
    add(
        "model", nargs="?", help="a checkpoint, a run folder, or a crossval folder for its ensemble"
    )
    add("--ckpt_path", help="the same, as an option")
    add("--out", type=Path, required=True, help="such as model.onnx; the other two go beside it")
    add(
        "--config", action="append", default=[], help="names a model's class from outside thoraxnet"
    )
    add("--wandb", default="false", help="true, or a project: log the three as a W&B artifact")
    args = parser.parse_args(argv)
    require(bool(args.model) != bool(args.ckpt_path), "the model", args.model, "named once")
    require(args.out.suffix.lower() == ".onnx", "--out", str(args.out), "a name that ends in .onnx")
    _export(args)


def _export(args: argparse.Namespace) -> None:
    from thoraxnet.common.commands import layers
    from thoraxnet.common.inference.export import export, files_of
    from thoraxnet.common.loading.datamodule import CohortData
    from thoraxnet.common.report.record import METRICS, read_record
    from thoraxnet.common.runs.dashboard import dashboard
    from thoraxnet.common.runs.score import trained_model
    from thoraxnet.common.runs.stored import paper_name

    if taken := next((path for path in files_of(args.out) if path.exists()), None):
        raise InputError(f"{taken} exists, and is not written over; choose another --out")
    source = Path(args.model or args.ckpt_path)
    options = [
        f"--ckpt_path={source}",
        f"--wandb={args.wandb}",
        *(f"--config={c}" for c in args.config),
    ]
    given = layers.split_arguments(options)
    checkpoints = layers.checkpoints_of("export", given)
    experiment, _ = layers.from_checkpoint("predict", given, checkpoints[0], needs_cohort=False)
    models = [trained_model(experiment, path) for path in checkpoints]
    card, (_, data), inputs = models[0].card, experiment.build(), None
    with suppress(InputError):  # the cohort may have moved, or be on another machine
        if data.table:
            cohort = data.read_cohort(card.classes, to_predict=True, labelled=False)
            inputs = data.load(
                replace(cohort, cases=cohort.cases[:: 1 + len(cohort.cases) // 64]), card
            )
    recipe = None
    if isinstance(data, CohortData):
        own = data.source.recipe
        recipe = replace(
            own, geometry=replace(own.geometry, roi=card.inputs.get("roi", own.geometry.roi))
        )
    folder = source if source.is_dir() else source.parent
    is_best = source.is_dir() or source.name != "last.ckpt"
    record = read_record(folder) if is_best and (folder / METRICS).is_file() else None

    settings = experiment.settings
    print(export(models, paper_name(settings), recipe, inputs, record, args.out))
    print(f"Wrote {', '.join(map(str, files_of(args.out)))}.")
    with dashboard(settings, args.out.parent, card.synthetic, job_type="export") as board:
        board.log_files(files_of(args.out))
