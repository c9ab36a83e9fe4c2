"""The commands that need Lightning."""

from thoraxnet.common.commands import layers
from thoraxnet.common.commands.study import study
from thoraxnet.common.runs.crossval import crossval
from thoraxnet.common.runs.failures import explained
from thoraxnet.common.runs.fit import fit
from thoraxnet.common.runs.score import score


def run(command: str, argv: list[str]) -> None:
    with explained():
        if command == "study":
            study(argv)
        else:
            _run(command, layers.split_arguments(argv))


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
