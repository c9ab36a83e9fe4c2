"""`fit`, `crossval`, `study` and `preview`."""

import argparse

from thoraxnet.common import api
from thoraxnet.data.errors import InputError


def run(command: str, argv: list[str]) -> None:
    if argv[-1:] == ["--data.help"]:
        print(_data_help())
        return
    from thoraxnet.common.runs.parser import CommandLine

    first, rest = (None, argv) if not argv or argv[0].startswith("-") else (argv[0], argv[1:])
    parser = argparse.ArgumentParser("thoraxnet", add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", action="append", default=[])
    known, words = parser.parse_known_args(rest)
    if command != "study":
        getattr(api, command)(*known.config, cohort=first, settings=CommandLine(words))
    elif first:
        api.study(first, *known.config, settings=CommandLine(words))
    else:
        raise InputError("study needs a file first, as in `thoraxnet study ebusnet/modes`")


def _data_help() -> str:
    """Explain the options of both kinds of cohort. LightningCLI would show only one class's."""
    from jsonargparse import ArgumentParser

    from thoraxnet.common.formats.data_settings import DataSettings, ImageSettings
    from thoraxnet.common.formats.feature_settings import FeatureSettings

    parser = ArgumentParser(usage=argparse.SUPPRESS, add_help=False)
    parser.add_class_arguments(ImageSettings, "data")
    radiomics = ArgumentParser(usage=argparse.SUPPRESS, add_help=False)
    radiomics.add_class_arguments(FeatureSettings, "data", skip=set(DataSettings.__annotations__))
    return f"{parser.format_help()}\n{radiomics.format_help()}"
