"""How the kernels are compiled: once for each installation, and free of the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., object])
OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    return numba.njit(**OPTIONS)(function)


def vector_kernel(function: Function) -> Function:
    """Its sums may be taken in any order, so that the CPU can take several terms at once."""
    return numba.njit(fastmath={"reassoc", "contract", "nsz"}, **OPTIONS)(function)
