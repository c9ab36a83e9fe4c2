"""`fit`: one training on one split."""

from contextlib import ExitStack
from pathlib import Path

from thoraxnet.common.formats import run_folder as folders
from thoraxnet.common.loading.splits import split_cohort
from thoraxnet.common.report.record import LAST
from thoraxnet.common.runs.console import is_first_process, say, say_gaps, say_results
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.prepared import prepare
from thoraxnet.common.runs.stored import paper_name
from thoraxnet.common.runs.training import Training, train
from thoraxnet.data.check import describe
from thoraxnet.data.cohort import SPLITS
from thoraxnet.data.errors import require


def fit(experiment: Experiment) -> None:
    settings = experiment.settings
    resume, out = Path(settings["ckpt_path"]) if settings["ckpt_path"] else None, settings["out"]
    again = bool(out) and folders.never_saved(Path(out))
    if is_first_process() and not (resume or again):
        resumable = out and Path(out, LAST).is_file()
        advice = f", or resume with --ckpt_path {out}/{LAST}" if resumable else ""
        folders.require_unused(out, f"choose another --out{advice}")
    prepared = prepare(experiment)
    data, inputs = prepared.data, prepared.data.inputs
    require(not data.fold_column, "data.fold_column", data.fold_column, "left to `crossval`")
    # The split sees the whole cohort, so it is the same for any choice of modes.
    splits = split_cohort(inputs.cohort, prepared.split_seed, data.val_fraction, data.test_fraction)
    prepared.require_trainable(splits)
    say(f"Modes: {', '.join(inputs.frames)}")
    for split in SPLITS:
        cases = [case for case in inputs.cases if splits[case.patient] == split]
        say(f"{split:>5}: {describe(cases, inputs.cohort.classes)}")
    say_gaps(inputs)

    def claim_folder() -> Path:
        if resume:
            if not out or Path(out).resolve() == resume.parent.resolve():
                held.callback(folders.hold(resume.parent).release)
            return folders.resumed_folder(resume.parent, out)
        folder = Path(out) if again else folders.new_folder(out, paper_name(settings))
        held.callback(folders.hold(folder).release)
        (folder / folders.STARTED).touch()
        return folder

    with ExitStack() as held:
        folder, figures = train(prepared, Training(splits, experiment.seed, claim_folder, resume))
    if figures:
        (folder / folders.STARTED).unlink(missing_ok=True)
        say_results("Test", folder, figures)
