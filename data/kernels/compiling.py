"""Compile the numerical kernels with Numba, and keep them until their source changes."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

from thoraxnet import __version__


@cache
def source_digest(folder: Path) -> str:
    """Return a hash that changes with thoraxnet's version, and any module here or in the folder."""
    files = [*folder.glob("[!.]*.py"), *Path(__file__).parent.glob("[!.]*.py")]
    sources = sorted(file.read_bytes() for file in files)
    return _digest(__version__, sources)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


class CompiledCode(FunctionCache):
    """Numba's cache, which loads a kernel without first setting up the compiler.

    That set-up imports SciPy and much of Numba, and takes a third of a second.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # the allocator, which compiled code calls
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function at its first call, so that it runs without the GIL.

    Numba checks only a function's own file against its cache, though the cached code includes
    the kernels that it calls. It names cache files after the function, so the name gets a hash of
    its own folder and theirs. The hash covers a closure's values too, since processes that write
    to the same files at once could swap their kernels.
    """
    known = (own.py_func for own in function.__globals__.values() if isinstance(own, Dispatcher))
    folders = {Path(inspect.getfile(own)).parent for own in (function, *known)}
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    function.__qualname__ += f"_{_digest(sorted(map(source_digest, folders)), values)}"
    # No fastmath, under which fresh code and cached code add in different orders.
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy")
    # Numba would search every installed package for extensions, of which the kernels use none.
    compiled._compilation_chain_init_hook = lambda: None
    with suppress(RuntimeError):  # neither the installation nor the user's cache can be written
        compiled._cache = CompiledCode(function)
    return cast(Function, compiled)
