"""`export`: a trained model as one ONNX file, with its weights as safetensors and a model card."""

import argparse
from pathlib import Path

from thoraxnet.data.errors import require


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
        "--config", action="append", default=[], help="names a model's class from outside thoraxnet"
    )
    add("--segmenter", help="a segmenter for the same file, which then needs no masks or boxes")
    add("--wandb", default="false", help="true, or a project: log the files to W&B")
    args = parser.parse_args(argv)
    require(bool(args.model) != bool(args.ckpt_path), "the model", args.model, "named once")
    from thoraxnet.common import api

    project = {"true": True, "false": False}.get(args.wandb.lower(), args.wandb)
    model = api.load_model(args.model or args.ckpt_path, *args.config, segmenter=args.segmenter)
    api.export(model, args.out, wandb=project)
