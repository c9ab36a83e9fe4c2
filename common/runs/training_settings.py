"""Stack a training's settings: config files, then an earlier model's own, then the options."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from thoraxnet.common.formats.config import ModelSettings, RunConfig
from thoraxnet.common.formats.config_files import Config, read_settings, say_overridden
from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.formats.roles import Role, Settings
from thoraxnet.common.formats.run_folder import BEST, CONFIG, LAST, RunFolder, checkpoints_in
from thoraxnet.common.formats.trust import code_in, require_trusted
from thoraxnet.common.inference.checkpoint_predictor import model_class
from thoraxnet.common.runs.parser import CommandLine, Layer, parse
from thoraxnet.common.training.checkpoints import load_checkpoint, read_info
from thoraxnet.data.errors import InputError, require

Options = Sequence[Settings | CommandLine]


def training_config(configs: Sequence[Config], options: Options, *, crossval: bool) -> RunConfig:
    """Settle the settings of a new training, of a fine-tuning, or of a `fit` that resumes."""
    readable = [
        x.models() if isinstance(x, CommandLine) else read_settings(x) for x in (*configs, *options)
    ]
    resume, start = (
        next((Path(str(layer[name])) for layer in readable[::-1] if layer.get(name)), None)
        for name in ("ckpt_path", "init_from")
    )
    named = {name for layer in readable for name in code_in(layer)}
    typed = [word for layer in options if isinstance(layer, CommandLine) for word in layer.words]
    named |= {word.split("=")[-1] for word in typed}
    if resume:
        require(not crossval, "ckpt_path", str(resume), "left out: the same --out resumes")
        return _to_resume(resume, configs, options, named)

    before, after = _from_earlier_model(start, named) if start else ([], [])
    config = parse([*before, *configs, *after, *options], crossval=crossval)
    if config.data.table:
        return config
    # With no cohort, each config's `phantom` section is stacked right after that config.
    small = [x for c in configs for x in (c, read_settings(c).get("phantom")) if x]
    return parse([*before, *small, *after, *options], crossval=crossval)  # type: ignore[list-item]


def starting_checkpoint(path: Path) -> Path:
    """Find the one checkpoint that `--init_from` names."""
    first, *others = checkpoints_in(path)
    require(not others, "init_from", str(path), f"one model, such as {first}")
    return first


def _from_earlier_model(path: Path, named: set[str]) -> tuple[list[Layer], list[Layer]]:
    """Give an earlier model's settings as defaults, and again those that its weights depend on."""
    config = _trusted_info(starting_checkpoint(path), named).config
    data = replace(config.data.for_another_cohort(), fold_column=None, allow_shortcuts=False)
    config = replace(config, data=data, steadied=True)
    inputs = {name: value for name, value, role in config.settings() if Role.INPUT in role}
    return [config.stored()], [inputs]


def _to_resume(
    path: Path, configs: Sequence[Config], options: Options, named: set[str]
) -> RunConfig:
    run = RunFolder(path if path.is_dir() else path.parent)
    if run.never_saved:
        raise InputError(
            f"{run} was stopped in its first epoch; the command that began it starts it again"
        )
    if any((fold / BEST).is_file() for fold in run.folds):
        raise InputError(f"{run} is a cross-validation; `crossval` with --out {run} finishes it")
    path = run / LAST if path.is_dir() else path
    info = _trusted_info(path, named)
    stored = info.config.stored()
    if (run / CONFIG).is_file():
        if run.config.crossval:
            raise InputError(
                f"{path} belongs to a fold; `crossval` with --out {run.path.parent} resumes it"
            )
        stored = run.config.repeatable()
        require_trusted(stored, run / CONFIG, named)
    config = replace(parse([*configs, stored, *options], crossval=False), ckpt_path=str(path))

    for name, was, now, role in config.differences(with_defaults(info.config, config)):
        if Role.STORED in role and not role & (Role.REMEDY | Role.LOCAL):
            raise InputError(
                f"--{name} is {now!r}, but the checkpoint was trained with {was!r}; "
                "leave the option out, or start a new `fit`"
            )
    say_overridden(configs, config)
    if not config.data.table and not info.synthetic:
        raise InputError(f"give --data.cohort: a checkpoint holds no path, and {run} names none")
    return config


def with_defaults(earlier: RunConfig, now: RunConfig) -> RunConfig:
    """Give an earlier release's model the defaults of the arguments that it lacked.

    Only the class that the user names `now` is imported.
    """
    if earlier.model.class_path != now.model.class_path:
        return earlier
    model = ModelSettings.of(model_class(now.model.class_path), earlier.model.arguments)
    return replace(earlier, model=model)


def _trusted_info(path: Path, named: set[str]) -> ModelInfo:
    info = read_info(load_checkpoint(path))
    require_trusted(info.config.stored(), path, named)
    return info
