"""`validate`, `test`, `predict` and `calibrate`. With an export, `predict` imports no torch."""

from typing import cast

import yaml

from thoraxnet.common import api
from thoraxnet.common.formats.config_files import dotted_settings, find_config
from thoraxnet.common.runs.evaluate import Command
from thoraxnet.common.runs.scoring_settings import scoring_config
from thoraxnet.data.errors import InputError


def run(command: str, argv: list[str]) -> None:
    configs, options = read_options(
        [word for word in argv if word != "--print_config"],
        first="ckpt_path" if command == "calibrate" else "data.cohort",
    )
    in_files = dotted_settings([*map(find_config, configs)])
    if not (path := options.pop("ckpt_path", None) or in_files.get("ckpt_path")):
        raise InputError(f"{command} needs --ckpt_path, such as runs/NAME/best.ckpt")
    segmenter = options.pop("segmenter", None) or str(in_files.get("segmenter") or "")
    model = api.load_model(str(path), *configs, segmenter=segmenter, settings=options)
    if "--print_config" in argv:
        calibrating = command == "calibrate"
        config = scoring_config(model.predictor, model.configs, options, calibrating=calibrating)
        print(yaml.safe_dump(config.repeatable(), sort_keys=False), end="")
    else:
        model.evaluate(cast(Command, command), settings=options)


def read_options(argv: list[str], first: str) -> tuple[list[str], dict[str, str]]:
    """Pair each option with its value. Which ones there are depends on the model."""
    configs, options, words = [], {}, iter(argv)
    for word in words:
        name, equals, value = word.partition("=")
        if not word.startswith("-"):
            if first in options:
                raise InputError(f"{word!r} belongs to no option; give one table, image or folder")
            name, value = first, word
        elif not equals and (value := next(words, "--")).startswith("--"):
            raise InputError(f"{name} needs a value")
        if name in ("-c", "--config"):
            configs.append(value)
        else:
            options[name.removeprefix("--")] = value
    return configs, options
