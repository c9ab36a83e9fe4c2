"""What each setting is for. A setting's type annotation says so, as in `name: Stored[str]`."""

import inspect
from collections.abc import Mapping
from dataclasses import fields
from enum import Flag, auto
from functools import cache
from typing import Annotated, Literal, TypeVar, get_args, get_origin, get_type_hints

type Setting = bool | int | float | str | list[Setting] | dict[str, Setting] | None
"""A value as YAML holds it."""
type Settings = Mapping[str, Setting]
T = TypeVar("T")


class Role(Flag):
    NONE = 0
    STORED = auto()
    """It defines the model. Only such settings reach a checkpoint, an export or W&B."""
    INPUT = auto()
    """It decides what the network sees, so a trained model imposes it on any cohort."""
    PER_COHORT = auto()
    """A trained model may score another cohort with another value."""
    LOCAL = auto()
    """It suits one machine, and may change whenever a run resumes."""
    REMEDY = auto()
    """It may change when a `fit` resumes, or a cross-validation that has finished no epoch."""
    PATH = auto()
    """A run's `config.yaml` holds it as an absolute path."""
    PER_COMMAND = auto()
    """A run's `config.yaml` leaves it out."""


Stored = Annotated[T, Role.STORED]
Input = Annotated[T, Role.STORED | Role.INPUT]
PerCohort = Annotated[T, Role.STORED | Role.PER_COHORT]
Local = Annotated[T, Role.LOCAL]
LocalPath = Annotated[T, Role.LOCAL | Role.PATH]
PerCommand = Annotated[T, Role.PER_COMMAND]
StartingWeights = Annotated[T, Role.REMEDY]
"""A file that only the start of a training needs."""


def field_roles(settings: object) -> dict[str, Role]:
    """Give the role of each field of a dataclass, from its annotation or its metadata."""
    kind: type = type(settings)
    return _field_roles(kind)


@cache
def _field_roles(settings: type) -> dict[str, Role]:
    hints = get_type_hints(settings, include_extras=True)
    given = {field.name: field.metadata.get("role") for field in fields(settings)}
    return {name: _marked(hint) or given.get(name) or Role.NONE for name, hint in hints.items()}


@cache
def argument_roles(module: type) -> dict[str, Role]:
    """Give the role of each argument of a paper's module.

    Numbers and fixed choices are stored. Anything else could be a path, and is stored only if the
    paper marks it.
    """
    roles = {}
    for base in reversed([base for base in module.__mro__ if "__init__" in vars(base)]):
        if not base.__module__.startswith(("torch.", "lightning.", "builtins")):
            init = vars(base)["__init__"]
            hints = get_type_hints(init, include_extras=True)
            for name, parameter in [*inspect.signature(init).parameters.items()][1:]:
                hint = hints.get(name, type(parameter.default) if parameter.default else str)
                roles[name] = _marked(hint) or (Role.STORED if _is_plain(hint) else Role.NONE)
    return roles


def _marked(hint: object) -> Role | None:
    return next(
        (mark for mark in getattr(hint, "__metadata__", ()) if isinstance(mark, Role)), None
    )


def _is_plain(hint: object) -> bool:
    if get_origin(hint) is Literal or hint in (bool, int, float, type(None), ...):
        return True
    return bool(get_args(hint)) and all(map(_is_plain, get_args(hint)))


def dotted(settings: Settings, prefix: str = "") -> dict[str, Setting]:
    """Put nested settings under the names of their options, such as `data.augment.zoom`."""
    names: dict[str, Setting] = {}
    for key, value in settings.items():
        if isinstance(value, dict) and not key.endswith("columns"):
            names |= dotted(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            names[(prefix + key).replace(".init_args.", ".")] = value
    return names
