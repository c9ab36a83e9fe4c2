"""Stack a command's settings: config files, then a checkpoint's own, then the options."""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thoraxnet.common.commands.trust import require_trusted
from thoraxnet.common.formats.config_files import find_config, read_config, shipped_configs
from thoraxnet.common.formats.run_folder import never_saved
from thoraxnet.common.report.record import BEST, CONFIG, LAST, METRICS
from thoraxnet.common.runs.console import say
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.stored import LAYOUT, TABLES, flat, portable, require_unchanged
from thoraxnet.common.training.checkpoints import load_checkpoint, read_card
from thoraxnet.data.errors import InputError, listing
from thoraxnet.data.phantom import SYNTHETIC

Config = Path | dict[str, Any]


@dataclass(frozen=True)
class Arguments:
    configs: list[Config]
    ckpt_path: str | None
    options: list[str]

    @property
    def only_asks(self) -> bool:
        return any(
            o in ("-h", "--help") or ".help" in o or "--print_config" in o for o in self.options
        )


def split_arguments(argv: list[str]) -> Arguments:
    parser = argparse.ArgumentParser("thoraxnet", add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", action="append", default=[])
    parser.add_argument("--ckpt_path")
    if argv and not argv[0].startswith("-"):  # as in `predict scan.png`
        argv = [f"--data.cohort={argv[0]}", *argv[1:]]
    known, options = parser.parse_known_args(argv)
    configs: list[Config] = [find_config(name) for name in known.config]
    in_files = [_read(path).get("ckpt_path") for path in configs]
    return Arguments(configs, known.ckpt_path or next(filter(None, in_files[::-1]), None), options)


def to_train(command: str, given: Arguments, quiet: bool = False) -> Experiment:
    """With no cohort, each config's `phantom` section is stacked right after that config."""
    if not given.configs and not given.only_asks and not _names_model(given):
        raise InputError(f"{command} needs --config: a file, or {listing([*shipped_configs()])}")
    options = [*given.options, *([f"--ckpt_path={given.ckpt_path}"] if given.ckpt_path else [])]
    experiment = Experiment(command, [*map(_as_option, given.configs), *options])
    if any(experiment.config.data.init_args.get(name) is not None for name in TABLES):
        return experiment
    if not quiet:
        say(f"No cohort was given. {SYNTHETIC}")
    layers = [layer for config in given.configs for layer in (config, _read(config).get("phantom"))]
    return Experiment(command, [*map(_as_option, filter(None, layers)), *options])


def checkpoints_of(command: str, given: Arguments) -> list[Path]:
    """A checkpoint; that of a run folder; or those of a cross-validation's folds."""
    if given.ckpt_path is None:
        if given.only_asks:
            to_train(command, given)
        raise InputError(f"{command} needs --ckpt_path, such as runs/NAME/best.ckpt")
    path = Path(given.ckpt_path)
    run = path if path.is_dir() else path.parent
    if command == "fit" and never_saved(run):
        raise InputError(f"{run} was stopped in its first epoch; its first command starts it again")
    if not path.is_dir():
        return [path]
    folds = sorted(path.glob(f"fold-*/{BEST}"))
    if folds and (command == "fit" or not (path / METRICS).is_file()):
        raise InputError(f"{path} is a cross-validation; `crossval` with --out {path} finishes it")
    return folds or [path / (LAST if command == "fit" else BEST)]


def from_checkpoint(
    command: str, given: Arguments, path: Path, needs_cohort: bool = True
) -> tuple[Experiment, bool]:
    """The settings to resume or to score with, and whether the cohort is the run's own."""
    card = read_card(load_checkpoint(path))
    resuming = command == "fit"
    stored = portable(card.settings)  # a checkpoint that was edited may hold more
    if not resuming:  # these describe a cohort, and the card says what they came to
        for name in ("positive", "modes", "allow_similar"):
            stored["data"]["init_args"].pop(name, None)
    users_own = [*map(_read, given.configs)], given.options
    require_trusted(stored, path, *users_own)

    beside = path.with_name(CONFIG)
    run = read_config(beside) if beside.is_file() else {}
    if resuming and "folds" in run:
        raise InputError(
            f"{path} is a fold's; `crossval` with --out {path.parent.parent} resumes it"
        )
    if resuming:
        require_trusted(run | {"versions": None}, beside, *users_own)
    layers = [*given.configs, beside if resuming and run else stored]
    if "frames_per_clip" in stored["data"]["init_args"]:  # format 1 took a clip's frames evenly
        layers.append(
            {"data.frame_choice": stored["data"]["init_args"].get("frame_choice", "even")}
        )
    args = [
        *map(_as_option, layers),
        *given.options,
        f"--ckpt_path={path if resuming else given.ckpt_path}",
    ]
    experiment = Experiment(command, args)
    require_unchanged(card.settings, experiment.settings, resuming)

    if flat(portable(experiment.settings)).keys() - flat(card.settings).keys():
        # A setting that is newer than the checkpoint had its default.
        implied = Experiment(command, [*map(_as_option, layers[len(given.configs) :])])
        require_unchanged(implied.settings, experiment.settings, resuming)

    final = flat(experiment.settings)
    asked = {name: value for config in given.configs for name, value in flat(_read(config)).items()}
    if lost := [
        name for name, value in asked.items() if value not in (None, final.get(name, value))
    ]:
        say(f"The checkpoint or an option overrides --config in {listing(lost)}.")

    data = experiment.config.data.init_args
    own_cohort = data.cohort is None and (resuming or data.get("features") is None)
    if own_cohort:
        for name in (name for name in (*TABLES, *LAYOUT, "cache_dir") if name in data):
            data[name] = data[name] or run.get("data", {}).get("init_args", {}).get(name)
        named = any(data.get(name) for name in TABLES)
        if not named and not card.synthetic and needs_cohort:
            raise InputError(
                f"give --data.cohort: a checkpoint holds no path, and {beside} names no cohort"
            )
        if not named and resuming:
            say(SYNTHETIC)
    return experiment, own_cohort


def _read(config: Config) -> dict[str, Any]:
    return read_config(config) if isinstance(config, Path) else config


def _as_option(source: Config) -> str:
    return f"--config={source if isinstance(source, Path) else json.dumps(source)}"


def _names_model(given: Arguments) -> bool:
    return any(
        option.split("=")[0] in ("--model", "--model.class_path") for option in given.options
    )
