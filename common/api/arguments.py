"""The arguments that the functions share, and how they become settings."""

from collections.abc import Mapping
from os import PathLike

from thoraxnet.common.formats.config import plain
from thoraxnet.common.formats.roles import Settings
from thoraxnet.data.cohort.cases import Cohort
from thoraxnet.data.errors import InputError

PathName = str | PathLike[str]
Options = Mapping[str, object]
"""Options by their names, such as `{"folds": 3, "data.image_size": 128}`. They may be nested."""


def as_settings(given: Options, settings: Options | None) -> Settings:
    """Join the keywords that were given and the settings, as plain values."""
    if isinstance(cohort := given.get("data.cohort"), Cohort):
        raise InputError(
            f"`cohort` is the path of a table, such as {str(cohort.path)!r}. "
            "Give any columns or filter in `settings`, such as `data.filter`"
        )
    named = {name: value for name, value in given.items() if value is not None}
    return {name: plain(value) for name, value in {**(settings or {}), **named}.items()}
