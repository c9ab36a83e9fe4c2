"""Open a trained model, and settle the settings that it scores a cohort with."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_type_hints

import yaml
from jsonargparse import ArgumentError, ArgumentParser

from thoraxnet.common.formats.config import RunConfig, plain
from thoraxnet.common.formats.config_files import Config, dotted_settings, say_overridden
from thoraxnet.common.formats.data_settings import OF_THE_TRAINING_COHORT
from thoraxnet.common.formats.migrations import RENAMED_SETTINGS
from thoraxnet.common.formats.roles import Role, Setting, Settings, dotted
from thoraxnet.common.formats.run_folder import CONFIG, RunFolder, checkpoints_in
from thoraxnet.common.formats.trust import code_in
from thoraxnet.common.formats.type_check import allowed_by
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.data.errors import InputError
from thoraxnet.data.storage.files import reading

LOCATING = ("cohort", "features", "columns", "image_dir", "filter", "cache_dir")
"""The data settings that say where a run's own cohort lies, and how to read it."""


def open_predictor(path: Path, configs: Sequence[Config], options: Settings) -> Predictor:
    """Load an export, a checkpoint, a run's best checkpoint or a cross-validation's ensemble."""
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        from thoraxnet.common.inference.onnx_predictor import OnnxPredictor

        with reading(path, "exported model"):
            return OnnxPredictor(path)
    from thoraxnet.common.inference.checkpoint_predictor import CheckpointPredictor

    files, asked = checkpoints_in(path), dotted_settings([*configs, options])
    beside = RunFolder(files[0].parent)
    known = dict(beside.config.model.arguments) if (beside / CONFIG).is_file() else {}
    arguments = known | {name: _loaded(value) for name, value in _section(asked, "model").items()}
    trainer = {name: _loaded(value) for name, value in _section(asked, "trainer").items()}
    return CheckpointPredictor.load(files, arguments, {*code_in(asked)}, trainer)


def scoring_config(
    predictor: Predictor, configs: Sequence[Config], options: Settings, *, calibrating: bool = False
) -> RunConfig:
    """Apply config files, which the model overrides, and options, which may not contradict it.

    Only when `calibrating` may the options change how the threshold and calibration are set.
    """
    trained = predictor.infos[0].config
    config = replace(trained, data=trained.data.for_another_cohort())
    roles = {name: role for name, _, role in config.settings()}
    stored = dotted(config.stored())
    free = ("seed_everything", "threshold", "calibrate") if calibrating else ("seed_everything",)
    open_to_files = {f"data.{name}" for name in OF_THE_TRAINING_COHORT}
    changes = {
        name: value
        for name, value in dotted_settings(configs).items()
        if name in roles and (name not in stored or name in open_to_files)
    }
    for name, value in dotted(options).items():
        section, _, key = name.rpartition(".")
        name = f"data.{RENAMED_SETTINGS.get(key, key)}" if section == "data" else name
        name = f"{name}.class_path" if name in ("model", "data") else name
        by_label = (name, value) == ("data.task", "label")
        if name in stored and Role.PER_COHORT not in roles.get(name, Role.NONE):
            if by_label or name in free:
                changes[name] = value
            elif stored[name] not in (value, _loaded(value), _number(value)):
                raise InputError(
                    f"--{name} is {_loaded(value)!r}, but the checkpoint was trained with "
                    f"{stored[name]!r}; leave the option out, or start a new `fit`"
                )
        elif name in roles:
            changes[name] = value
        elif not name.startswith(("trainer.", "model.")):  # `open_predictor` has read those
            if f"data.{name}" in roles:
                raise InputError(f"there is no option --{name}; write --data.{name}")
            raise InputError(f"--{name} does not apply to this model; --help lists the options")

    data = replace(config.data, **_typed(type(config.data), _section(changes, "data"), "data."))
    general = {name: value for name, value in changes.items() if "." not in name}
    config = replace(config, data=data, **_typed(RunConfig, general, ""))
    say_overridden(configs, config)
    return config


def with_own_cohort(config: RunConfig, predictor: Predictor) -> RunConfig:
    """Name the cohort that the model was trained on, as the `config.yaml` beside it has it."""
    run = predictor.run.config if predictor.run else predictor.infos[0].config
    trained = run.data
    found = {
        n: getattr(config.data, n) or getattr(trained, n) for n in LOCATING if n in vars(trained)
    }
    same = run.same_patients if config.same_patients is None else config.same_patients
    return replace(config.with_data(**found), same_patients=same)


def _section(settings: Settings, name: str) -> dict[str, Setting]:
    prefix = f"{name}."
    return {k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}


def _loaded(value: Setting) -> Setting:
    """Read an option's text as the value that it spells."""
    try:
        return yaml.safe_load(value) if isinstance(value, str) else plain(value)
    except yaml.YAMLError:
        return value


def _number(value: Setting) -> Setting:
    """Read `1e-3`, which YAML takes for text."""
    try:
        return float(str(value))
    except ValueError:
        return value


def _typed(section: type, settings: Settings, prefix: str) -> dict[str, Any]:
    """Give each value the type of its field, by the rules of the training commands' parser."""
    hints, parser = get_type_hints(section), ArgumentParser(exit_on_error=False)
    for name in settings:
        parser.add_argument(f"--{name}", type=hints[name])
    try:
        return vars(parser.parse_object({name: plain(v) for name, v in settings.items()}))
    except ArgumentError as error:
        name = next((name for name in settings if f'"{name}"' in str(error)), "")
        if not name:
            raise InputError(str(error)) from error
        raise InputError(
            f"--{prefix}{name} is {settings[name]!r}, but must be {allowed_by(hints[name])}"
        ) from error
