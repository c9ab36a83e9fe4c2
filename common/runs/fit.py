"""`fit`: one training on one split."""

import os
from contextlib import ExitStack
from pathlib import Path

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.run_folder import LAST, STARTED, RunFolder, require_unused
from thoraxnet.common.runs.evaluate import say_results
from thoraxnet.common.runs.progress import shown_here
from thoraxnet.common.runs.scheduling.slurm import process_rank
from thoraxnet.common.runs.trainer import new_trainer, techniques
from thoraxnet.common.runs.training import Experiment, Training, train
from thoraxnet.data.cohort.cases import SPLITS, UNNAMED_MODE
from thoraxnet.data.cohort.check import describe
from thoraxnet.data.console import as_process, is_first_process, say
from thoraxnet.data.errors import require

NOWHERE = RunFolder(Path(os.devnull))
"""For a dry run, and for the other processes of DDP, which write nothing."""


def fit(config: RunConfig) -> RunFolder:
    """Train and test. The folder is claimed only when the input has passed every check."""
    with as_process(process_rank(config.trainer)):
        return _fit(config)


def _fit(config: RunConfig) -> RunFolder:
    resume, out = Path(config.ckpt_path) if config.ckpt_path else None, config.out
    fold_column = config.data.fold_column
    require(not fold_column, "data.fold_column", fold_column, "left out: only `crossval` has folds")
    starts_again = out is not None and RunFolder(Path(out)).never_saved
    if is_first_process() and not (resume or starts_again):
        resumable = out and Path(out, LAST).is_file()
        advice = f", or resume with --ckpt_path {out}/{LAST}" if resumable else ""
        require_unused(out, f"choose another --out{advice}")

    experiment = Experiment.prepare(config)
    inputs, splits = experiment.data.inputs, experiment.data.checked.split(config.split_seed)
    say(*experiment.notices())
    if inputs.spec.kind != "features" and [*inputs.frames] != [UNNAMED_MODE]:
        say(f"Modes: {', '.join(inputs.frames)}")
    for split in SPLITS:
        cases = [case for case in inputs.cases if splits[case.patient] == split]
        say(f"{split:>5}: {describe(cases, inputs.cohort.classes)}")
    model = experiment.starting_model(splits, config.seed_everything, resume)
    trial = new_trainer(config, techniques(model, config, config.seed_everything), NOWHERE.path)
    if config.trainer["fast_dev_run"]:
        trial.fit(model, datamodule=experiment.data)
        say("The dry run passed. It writes no run folder.")
        return NOWHERE
    if not is_first_process():
        with shown_here() as show:
            train(experiment, model, Training(NOWHERE, resume, show))
        return NOWHERE

    with ExitStack() as held:
        if resume and (not out or Path(out).resolve() == resume.parent.resolve()):
            folder = RunFolder(resume.parent)
        else:
            folder = RunFolder.create(out, config.model.paper, shared=starts_again)
            if resume:
                RunFolder(resume.parent).copy_to(folder.path)
        held.callback(folder.hold().release)
        folder.reopen()
        (folder / STARTED).touch()
        show = held.enter_context(shown_here())
        metrics = train(experiment, model, Training(folder, resume, show))
    (folder / STARTED).unlink()
    say_results("Test", model.task, folder, metrics)
    return folder
