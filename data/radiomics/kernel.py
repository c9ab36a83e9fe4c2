"""Compile the numerical kernels with Numba, and keep them until their source changes."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TypeVar, cast

import numba

from thoraxnet import __version__

Function = TypeVar("Function", bound=Callable[..., object])


@cache
def source_digest(folder: Path = Path(__file__).parent) -> str:
    """Return a hash that changes with thoraxnet's version, and with any module in the folder."""
    sources = [file.read_bytes() for file in sorted(folder.glob("[!.]*.py"))]
    return hashlib.sha256(repr((__version__, sources)).encode()).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a function at its first call, so that it runs without the GIL.

    Numba checks only a function's own file against its cache, though the cached code includes
    the kernels that it calls. It names cache files after the function, so the name gets a hash
    of the whole folder.
    """
    function.__qualname__ += f"_{source_digest(Path(inspect.getfile(function)).parent)}"
    # No fastmath, under which fresh code and cached code add in different orders.
    compiler = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return cast(Function, compiler(cache=True))
    except RuntimeError:  # neither the installation nor the user's cache folder can be written
        return cast(Function, compiler(cache=False))
