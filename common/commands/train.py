"""`fit`, `validate`, `test` and `predict`."""

from lightning.pytorch.utilities.exceptions import MisconfigurationException

from thoraxnet.common.commands.layers import from_checkpoint, split_arguments, to_train
from thoraxnet.common.runs.fit import fit
from thoraxnet.common.runs.score import score
from thoraxnet.data.errors import InputError


def run(command: str, argv: list[str]) -> None:
    given = split_arguments(argv)
    try:
        if command != "fit":
            score(*from_checkpoint(command, given))
        elif given.ckpt_path:
            fit(from_checkpoint(command, given)[0])
        else:
            fit(to_train(command, given))
    except MisconfigurationException as error:
        raise InputError(f"trainer: {error}") from error
