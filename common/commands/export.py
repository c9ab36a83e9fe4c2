"""`export`: a trained model as one ONNX file, with its weights as safetensors and a model card."""

import argparse
from pathlib import Path

from thoraxnet.data.errors import InputError


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(f"thoraxnet {command}", description=__doc__)
    add = parser.add_argument
    add(
        "model", nargs="?", help="a checkpoint, a run folder, or a crossval folder for its ensemble"
    )
    add("--ckpt_path", help="the same, as an option")
    add(
        "--out",
        type=Path,
        required=True,
        help="such as model.onnx; the weights and the card go beside it",
    )
    add(
        "--config",
        action="append",
        default=[],
        help="the config of a model of your own",
    )
    add("--segmenter", help="include this segmenter, so that new images need no mask or box")
    add("--wandb", default="false", help="true, or a project: log the files to W&B")
    args = parser.parse_args(argv)
    if bool(args.model) == bool(args.ckpt_path):
        raise InputError("name one model, as in `thoraxnet export runs/NAME --out model.onnx`")
    from thoraxnet.common import api

    project = {"true": True, "false": False}.get(args.wandb.lower(), args.wandb)
    model = api.load_model(args.model or args.ckpt_path, *args.config, segmenter=args.segmenter)
    api.export(model, args.out, wandb=project)
