"""Parse layers of settings with LightningCLI's parser, into one `RunConfig`."""

import argparse
import os
import pkgutil
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NoReturn

import yaml
from jsonargparse import ActionConfigFile, Namespace
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from thoraxnet.common.formats.config import SECTIONS, FoldSettings, ModelSettings, RunConfig, plain
from thoraxnet.common.formats.config_files import shipped_configs
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.feature_settings import FeatureSettings
from thoraxnet.common.formats.migrations import migrate_settings
from thoraxnet.common.formats.roles import Settings
from thoraxnet.common.inference.checkpoint_predictor import model_class
from thoraxnet.common.loading.cases import CaseData
from thoraxnet.common.training.model import Model
from thoraxnet.data.errors import InputError, listing, require

TRAINER_DEFAULTS = {
    "devices": 1,  # more would multiply the paper's batch size, so the user has to ask
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
    "use_distributed_sampler": False,  # the samplers share out the cases themselves
    "log_every_n_steps": 1,
}
BOILERPLATE = re.compile(
    r"Does not validate against any|Subtypes:|Errors:|Given value type"
    r"|Given value: (Namespace|Nested|{)"
    r"|Expected a <class 'NoneType'>|Problem with given class_path|Parser key \"(data|model)\":$"
)


@dataclass(frozen=True)
class CommandLine:
    """Options as the user typed them."""

    words: Sequence[str]

    def models(self) -> Settings:
        """Read the options that name a trained model, whose own settings are stacked first."""
        parser = argparse.ArgumentParser("thoraxnet", add_help=False, allow_abbrev=False)
        for name in ("--ckpt_path", "--init_from"):
            parser.add_argument(name)
        return vars(parser.parse_known_args(self.words)[0])


Layer = Path | Settings | CommandLine


class Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        """Raise one message, without the several pages of usage."""
        raise InputError(_gist(message)) from ex


def parse(layers: Sequence[Layer], *, crossval: bool) -> RunConfig:
    """Stack the layers, of which the later override the earlier."""
    parser, stacked = _parser(crossval=crossval), Namespace()
    stacked.update(parser.get_defaults())
    *earlier, last = layers if layers and isinstance(layers[-1], CommandLine) else [*layers, None]
    try:
        for layer in earlier:
            stacked = _stack(parser, layer, stacked)
        stacked = parser.parse_args(last.words if isinstance(last, CommandLine) else [], stacked)
    except TypeError as error:
        raise InputError(_gist(str(error))) from error
    settings = yaml.safe_load(parser.dump(stacked, skip_unset=False, skip_validation=True))
    if not settings.get("model"):
        raise _no_paper()
    if isinstance(settings["seed_everything"], bool):
        settings["seed_everything"] = int(os.environ.get("PL_GLOBAL_SEED", 0))
    settings["data"]["class_path"] = _data_class(settings["data"]["class_path"])
    config = RunConfig.from_dict(migrate_settings(settings))
    module = model_class(config.model.class_path)
    return replace(config, model=ModelSettings.of(module, config.model.arguments))


def _stack(parser: Parser, layer: Layer | None, stacked: Namespace) -> Namespace:
    if isinstance(layer, CommandLine):
        return parser.parse_args(layer.words, stacked, defaults=False, _skip_validation=True)
    if isinstance(layer, Path):
        ActionConfigFile.apply_config(parser, stacked, "config", str(layer))
    elif layer:
        for name, value in layer.items():  # in turn, so that a class comes before its arguments
            stacked = parser.parse_object(
                {name: plain(value)}, stacked, defaults=False, _skip_validation=True
            )
    return stacked


@cache
def _parser(*, crossval: bool) -> Parser:
    parser = Parser(prog=f"thoraxnet {'crossval' if crossval else 'fit'}", dump_header=None)
    parser.add_argument("-c", "--config", action=ActionConfigFile, help="A paper, or a YAML file.")
    parser.add_argument(
        "--seed_everything",
        type=bool | int,
        default=0,
        help="Fixes the split, the weights and the batches.",
    )
    parser.add_lightning_class_args(Trainer, "trainer")
    parser.set_defaults({f"trainer.{name}": value for name, value in TRAINER_DEFAULTS.items()})
    parser.add_subclass_arguments(Model, "model", fail_untyped=False)  # type: ignore[type-abstract]
    parser.add_subclass_arguments(CaseData, "data", skip={"same_patients"})
    parser.set_defaults({"data": {"class_path": ImageSettings.class_path}})
    parser.add_class_arguments(RunConfig, skip={*SECTIONS, "seed_everything"}, instantiate=False)
    if crossval:
        parser.add_class_arguments(FoldSettings, instantiate=False)
    parser.add_argument("--phantom", type=dict | None, help="Settings for a run with no cohort.")
    parser.add_argument("--versions", type=dict[str, str] | None, help="A record in config.yaml.")
    return parser


def _data_class(class_path: str) -> str:
    """Give the stored name of a data module, which jsonargparse may have shortened."""
    kind = pkgutil.resolve_name(class_path)
    name = f"{kind.__module__}.{kind.__qualname__}"
    is_ours = name in (ImageSettings.class_path, FeatureSettings.class_path)
    require(is_ours, "data", class_path, "thoraxnet.CohortData or thoraxnet.FeatureData")
    return name


def _no_paper() -> InputError:
    return InputError(
        f"no paper is named; give --config with a file, or with {listing([*shipped_configs()])}. "
        "It comes first, as in --config dcef --config dcef/best.yaml"
    )


def _gist(message: str) -> str:
    """Keep the lines that say something, of why each type in a union failed."""
    if ".Model is abstract" in message:
        return str(_no_paper())
    lines = dict.fromkeys(line.strip(" -") for line in message.splitlines())
    return "\n".join(line for line in lines if line and not BOILERPLATE.match(line)) or message
