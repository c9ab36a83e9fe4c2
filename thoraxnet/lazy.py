"""Let a package show its interface without importing it, so that commands start fast."""

import importlib
from collections.abc import Callable, Mapping


def lazy_exports(
    package: str, names_in: Mapping[str, str]
) -> tuple[Callable[[str], object], list[str]]:
    """Make a package's `__getattr__` and `__all__`, from the names that each module offers."""
    module_of = {name: module for module, names in names_in.items() for name in names.split()}

    def find(name: str) -> object:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{module_of[name]}"), name)

    return find, [*module_of]
