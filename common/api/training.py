"""Train from Python: one split, a cross-validation or a study, and a preview of the images."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from thoraxnet.common.api.arguments import Options, PathName, as_settings
from thoraxnet.common.api.results import Run
from thoraxnet.common.formats.config_files import find_config
from thoraxnet.common.formats.roles import Settings

if TYPE_CHECKING:
    from thoraxnet.common.runs.parser import CommandLine


def fit(
    *configs: PathName,
    cohort: PathName | None = None,
    out: PathName | None = None,
    settings: "Options | CommandLine | None" = None,
) -> Run:
    """Train a paper's model on one split, and score its test cases.

    Each of `configs` is a paper's name or a file. `settings` overrides them.
    """
    from thoraxnet.common.runs.fit import fit
    from thoraxnet.common.runs.isolation import isolated
    from thoraxnet.common.runs.training_settings import training_config

    with isolated():
        config = training_config(*_layers(configs, cohort, out, settings), crossval=False)
        return Run(fit(config).path)


def crossval(
    *configs: PathName,
    cohort: PathName | None = None,
    out: PathName | None = None,
    settings: "Options | CommandLine | None" = None,
) -> Run:
    """Cross-validate a paper's model by patient. The same call with the same `out` resumes it."""
    from thoraxnet.common.runs.crossval import crossval
    from thoraxnet.common.runs.isolation import isolated
    from thoraxnet.common.runs.training_settings import training_config

    with isolated():
        config = training_config(*_layers(configs, cohort, out, settings), crossval=True)
        return Run(crossval(config).path)


def study(
    name: PathName,
    *configs: PathName,
    cohort: PathName | None = None,
    out: PathName | None = None,
    settings: "Options | CommandLine | None" = None,
) -> Run:
    """Cross-validate the variants of a study, given as a file or such as `ebusnet/modes`."""
    from thoraxnet.common.runs.isolation import isolated
    from thoraxnet.common.runs.study import study
    from thoraxnet.common.runs.study_file import read_study

    with isolated():
        return Run(
            study(read_study(os.fspath(name)), *_layers(configs, cohort, out, settings)).path
        )


def preview(
    *configs: PathName,
    cohort: PathName | None = None,
    out: PathName | None = None,
    settings: "Options | CommandLine | None" = None,
) -> Path:
    """Write a page of the crops, masks and augmentations that `fit` would train on.

    It takes the arguments of `fit`, and returns the page's path.
    """
    from thoraxnet.common.runs.isolation import isolated
    from thoraxnet.common.runs.preview import preview
    from thoraxnet.common.runs.training_settings import training_config

    with isolated():
        return preview(training_config(*_layers(configs, cohort, out, settings), crossval=False))


def _layers(
    configs: Sequence[PathName],
    cohort: PathName | None,
    out: PathName | None,
    settings: "Options | CommandLine | None",
) -> "tuple[list[Path], list[Settings | CommandLine]]":
    files, given = [find_config(os.fspath(c)) for c in configs], {"data.cohort": cohort, "out": out}
    if settings is None or isinstance(settings, Mapping):
        return files, [as_settings(given, settings)]
    return files, [as_settings(given, None), settings]
