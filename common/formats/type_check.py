"""Check the types of settings that come from Python, and so have passed no parser."""

from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from thoraxnet.data.errors import require

KINDS: dict[object, tuple[type, str]] = {
    bool: (bool, "True or False"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
    list: (Sequence, "a list"),
    tuple: (tuple, "a tuple"),
    dict: (Mapping, "a dict"),
    type(None): (type(None), "None"),
}
"""For each annotation, the type that serves for it, and its name in a message."""
_hints = cache(get_type_hints)


def require_types(settings: object, prefix: str) -> None:
    """Refuse a field of a dataclass whose value is not of its annotated type."""
    for name, value in vars(settings).items():
        hint = _hints(type(settings))[name]  # type: ignore[arg-type]
        words, kinds = _choices(hint)
        suits = any(isinstance(value, kind) for kind, _ in kinds) or value in words
        require(suits, prefix + name, value, allowed_by(hint))


def allowed_by(hint: Any) -> str:
    """Say in words which values an annotation allows."""
    words, kinds = _choices(hint)
    return " or ".join([*map(repr, words), *(described for _, described in kinds)])


def _choices(hint: Any) -> tuple[list[object], list[tuple[type, str]]]:
    """Split an annotation into its literal values and its types."""
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    words = [word for c in choices if get_origin(c) is Literal for word in get_args(c)]
    bases = [get_origin(c) or c for c in choices if get_origin(c) is not Literal]
    return words, [KINDS.get(base, (base, f"of type {base.__name__}")) for base in bases]
