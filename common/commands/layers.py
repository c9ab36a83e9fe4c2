"""Stack a command's settings: config files, then a checkpoint's own, then the options."""

import argparse
import copy
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thoraxnet.common.commands.configs import find_config, read_config, shipped_configs
from thoraxnet.common.runs.console import say
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.folder import CONFIG, SYNTHETIC
from thoraxnet.common.runs.stored import flat, require_unchanged
from thoraxnet.common.training.checkpoints import load_checkpoint, read_card
from thoraxnet.data.errors import InputError, listing


@dataclass(frozen=True)
class Arguments:
    configs: list[Path]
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
    known, options = parser.parse_known_args(argv)
    configs = [find_config(name) for name in known.config]
    in_files = [read_config(path).get("ckpt_path") for path in configs]
    return Arguments(configs, known.ckpt_path or next(filter(None, in_files[::-1]), None), options)


def to_train(command: str, given: Arguments) -> Experiment:
    """With no cohort, each config file's `phantom` section is stacked right after that file."""
    if not given.configs and not given.only_asks and not _names_model(given):
        raise InputError(f"{command} needs --config: a file, or {listing([*shipped_configs()])}")
    experiment = Experiment(command, [*map(_layer, given.configs), *given.options])
    if experiment.config.data.init_args.cohort is not None:
        return experiment
    say(f"No cohort was given. {SYNTHETIC}")
    layers = [layer for path in given.configs for layer in (path, read_config(path).get("phantom"))]
    return Experiment(command, [*map(_layer, filter(None, layers)), *given.options])


def from_checkpoint(command: str, given: Arguments) -> tuple[Experiment, bool]:
    """The settings to resume or to score with, and whether the cohort is the run's own."""
    if given.ckpt_path is None:
        if given.only_asks:
            to_train(command, given)
        raise InputError(f"{command} needs --ckpt_path, such as runs/NAME/best.ckpt")
    card = read_card(load_checkpoint(given.ckpt_path))
    resuming = command == "fit"
    stored = copy.deepcopy(card.settings)
    if not resuming:  # these describe a cohort, and the card says what they came to
        stored["data"]["init_args"] |= {"positive": None, "modes": None}
    _require_trusted(stored, given)

    beside = Path(given.ckpt_path).with_name(CONFIG)
    run = read_config(beside) if beside.is_file() else {}
    layers = [*given.configs, beside if resuming and run else stored]
    if given.configs and not given.only_asks:
        say("The checkpoint's settings take precedence over those in --config.")
    args = [*map(_layer, layers), *given.options, f"--ckpt_path={given.ckpt_path}"]
    experiment = Experiment(command, args)
    require_unchanged(card.settings, experiment.settings, resuming)

    data = experiment.config.data.init_args
    own_cohort = data.cohort is None
    if own_cohort:
        data.cohort = flat(run).get("data.cohort")
        data.cache_dir = data.cache_dir or flat(run).get("data.cache_dir")
        if data.cohort is None and not card.synthetic:
            raise InputError(
                f"give --data.cohort: a checkpoint holds no path, and {beside} names no cohort"
            )
        if data.cohort is None and resuming:
            say(SYNTHETIC)
    return experiment, own_cohort


def _layer(source: Path | dict[str, Any]) -> str:
    return f"--config={source if isinstance(source, Path) else json.dumps(source)}"


def _names_model(given: Arguments) -> bool:
    return any(
        option.split("=")[0] in ("--model", "--model.class_path") for option in given.options
    )


def _require_trusted(stored: dict[str, Any], given: Arguments) -> None:
    """Parsing imports each class that is named, so one from elsewhere needs the user's word."""
    named = {
        value for path in given.configs for value in map(str, flat(read_config(path)).values())
    }
    named |= {option.split("=")[-1] for option in given.options}
    for key, value in flat(stored).items():
        is_class = key.endswith("class_path") or key in ("model", "data")
        if is_class and not str(value).startswith("thoraxnet.") and value not in named:
            raise InputError(
                f"{given.ckpt_path} needs the class {value!r}, which is not part of thoraxnet. "
                "If you trust it, give the --config that names it"
            )
