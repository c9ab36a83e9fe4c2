"""How the kernels are compiled: once for each installation, and free of the GIL."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Without `fastmath`, under which fresh code and cached code add in different orders."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
