"""A study's YAML file: named variants of a config, crossed with a grid. No torch."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thoraxnet.common.formats.config_files import find_config, read_config, shipped_configs
from thoraxnet.common.formats.run_folder import RunFolder
from thoraxnet.data.errors import InputError, listing

KEYS = {
    "title": str,
    "config": str | list,
    "settings": dict,
    "variants": dict,
    "grid": dict,
    "reference": str,
    "against": str,
    "note": str,
}
MOST_VARIANTS = 64


@dataclass(frozen=True)
class Variant:
    levels: tuple[str, ...]
    """Its named variant, if the study has any, and its value on each axis of the grid."""
    settings: list[dict[str, Any]]

    @property
    def name(self) -> str:
        return ", ".join(self.levels)

    @property
    def folder(self) -> str:
        return RunFolder(Path()).variant(self.name).path.name


@dataclass(frozen=True)
class Study:
    path: Path
    title: str
    configs: list[Path]
    settings: dict[str, Any]
    named: dict[str, Any]
    grid: dict[str, Any]
    reference: str | None
    against: str | None
    """A part of the model. Each variant is then a task of its own, tested against that part."""
    note: str | None
    """Something that the readers of its report should know."""

    def variants(self, modes: Sequence[str]) -> list[Variant]:
        """Cross the named variants with the grid, for a cohort with these modes."""
        named = [(str(name), settings or {}) for name, settings in self.named.items()]
        axes = [named] if named else []
        axes += [self._axis(key, values, modes) for key, values in self.grid.items()]
        found = [
            Variant(tuple(name for name, _ in choice), [settings for _, settings in choice])
            for choice in itertools.islice(itertools.product(*axes), MOST_VARIANTS + 1)
        ]
        if not 2 <= len(found) <= MOST_VARIANTS:
            raise InputError(
                f"{self.path} must give 2 to {MOST_VARIANTS} variants, but gives "
                f"{listing([v.name for v in found])} for the modes {listing(modes)}"
            )
        if len({variant.folder.lower() for variant in found}) < len(found):
            raise InputError(f"{self.path}: names must differ by more than case and punctuation")
        if self.reference and not any(self.reference in variant.levels for variant in found):
            names = listing([variant.name for variant in found])
            raise InputError(f"{self.path}: the reference {self.reference!r} is not in {names}")
        return found

    def tests(self, a: Variant, b: Variant) -> bool:
        """Tell whether two variants differ in one thing alone, in which one is the reference."""
        differing = [pair for pair in zip(a.levels, b.levels, strict=True) if pair[0] != pair[1]]
        return len(differing) == 1 and (not self.reference or self.reference in differing[0])

    def _axis(
        self, key: str, values: Any, modes: Sequence[str]
    ) -> list[tuple[str, dict[str, Any]]]:
        if key == "data.modes" and values in ("each", "combinations"):
            sizes = range(1, 2 if values == "each" else len(modes) + 1)
            sets = (list(some) for size in sizes for some in itertools.combinations(modes, size))
            return [
                ("+".join(some), {key: some}) for some in itertools.islice(sets, MOST_VARIANTS + 1)
            ]
        if not isinstance(values, list):
            raise InputError(f"{self.path}: the grid's {key!r} is {values!r}, but must be a list")
        return [(f"{key.split('.')[-1]}={str(value).lower()}", {key: value}) for value in values]


def shipped_studies() -> dict[str, Path]:
    """Find each paper's studies, by names such as `ebusnet/modes`."""
    return {
        f"{paper}/{path.stem}": path
        for paper, config in shipped_configs().items()
        for path in sorted(config.parent.glob("studies/*.yaml"))
    }


def read_study(name: str) -> Study:
    """Read a file, or a shipped study such as `ebusnet/modes`."""
    shipped = shipped_studies()
    short = name.removeprefix("papers/").replace("/studies/", "/").removesuffix(".yaml")
    path = Path(name) if Path(name).is_file() else shipped.get(short)
    if path is None:
        raise InputError(f"the study {name!r} is neither a file nor one of {listing([*shipped])}")
    content = {key: value for key, value in read_config(path).items() if value is not None}
    for key, value in content.items():
        if key not in KEYS:
            raise InputError(f"{path}: {key!r} is not one of {listing([*KEYS])}")
        if not isinstance(value, KEYS[key]):  # type: ignore[arg-type]
            raise InputError(f"{path}: {key!r} cannot be {value!r}; see docs/studies.md")
    if "config" not in content:
        raise InputError(f"{path} needs `config`: a paper's name, or a config file")
    for variant, given in content.get("variants", {}).items():
        if not isinstance(given or {}, dict):
            raise InputError(f"{path}: the variant {variant!r} must hold settings, not {given!r}")
    names = content["config"] if isinstance(content["config"], list) else [content["config"]]
    beside = [(path.parent / str(name), str(name)) for name in names]
    return Study(
        path=path,
        title=content.get("title", path.stem),
        configs=[near if near.is_file() else find_config(name) for near, name in beside],
        settings=content.get("settings", {}),
        named=content.get("variants", {}),
        grid=content.get("grid", {}),
        reference=content.get("reference"),
        against=content.get("against"),
        note=content.get("note"),
    )
