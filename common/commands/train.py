"""`fit`, `validate`, `test` and `predict`."""

from thoraxnet.common.commands.layers import from_checkpoint, split_arguments, to_train
from thoraxnet.common.runs.fit import fit
from thoraxnet.common.runs.score import score


def run(command: str, argv: list[str]) -> None:
    given = split_arguments(argv)
    if command != "fit":
        score(*from_checkpoint(command, given))
    elif given.ckpt_path:
        fit(from_checkpoint(command, given)[0])
    else:
        fit(to_train(command, given))
