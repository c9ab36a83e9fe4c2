"""The commands that need Lightning."""

import re
import signal
import sys

import torch
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from thoraxnet.common.commands import layers
from thoraxnet.common.commands.study import study
from thoraxnet.common.runs.crossval import crossval
from thoraxnet.common.runs.fit import fit
from thoraxnet.common.runs.score import score
from thoraxnet.data.errors import InputError

OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|ALLOC_FAILED")
CAUSED_BY_SETTINGS = {
    "Early stopping conditioned on metric": "",
    "Expected more than 1 value per channel": "; raise --data.image_size or --data.batch_size",
}


def run(command: str, argv: list[str]) -> None:
    try:
        if command == "study":
            study(argv)
        else:
            _run(command, layers.split_arguments(argv))
    except MisconfigurationException as error:
        raise InputError(f"trainer: {error}") from error
    except SIGTERMException:  # Lightning's exits with 0, which a scheduler takes for success
        print("error: stopped by SIGTERM; the run can be resumed", file=sys.stderr)
        raise SystemExit(128 + signal.SIGTERM) from None
    except (RuntimeError, ValueError) as error:
        if isinstance(error, torch.OutOfMemoryError) or OUT_OF_MEMORY.search(str(error)):
            raise InputError(
                "the device ran out of memory. Lower --data.batch_size (for DCEF, --model.at_once) "
                "or --data.image_size, or give --data.resident false"
            ) from error
        for opening, advice in CAUSED_BY_SETTINGS.items():
            if str(error).startswith(opening):
                raise InputError(f"{error}{advice}") from error
        raise


def _run(command: str, given: layers.Arguments) -> None:
    if command == "crossval":
        crossval(layers.to_train(command, given))
    elif command == "fit" and not given.ckpt_path:
        fit(layers.to_train(command, given))
    else:
        checkpoints = layers.checkpoints_of(command, given)
        experiment, own_cohort = layers.from_checkpoint(command, given, checkpoints[0])
        if command == "fit":
            fit(experiment)
        else:
            score(experiment, checkpoints, own_cohort)
