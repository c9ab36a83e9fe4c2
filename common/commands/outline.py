"""`outline`: a mask for each position in CT, or for each image. The starter needs no torch."""

from thoraxnet.common import api
from thoraxnet.common.commands.evaluate import read_options
from thoraxnet.common.inference.starters import starter_path


def run(command: str, argv: list[str]) -> None:
    configs, options = read_options(argv, first="data.cohort")
    path = options.pop("ckpt_path", None) or starter_path("outliner")
    model = api.load_model(path, *configs, settings=options)
    api.outline(options.pop("data.cohort", None), model=model, settings=options)
