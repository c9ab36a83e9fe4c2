"""A Dask cluster, for a user who names its scheduler. Its workers must see the same files."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from thoraxnet.data.errors import RESUME, InputError

SCHEDULER_HELP = "A Dask scheduler's address, such as tcp://host:8786. Its workers do the work."

_CLIENT: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Send the block's jobs to this Dask scheduler. With no address they stay on this machine."""
    if not address:
        yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('--scheduler needs Dask: pip install "thoraxnet[dask]"') from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address!r}: {error}") from error
    if not client.nthreads():
        logging.getLogger(__name__).warning("%s has no workers yet. The jobs will wait.", address)
    token = _CLIENT.set(client)
    try:
        yield
    finally:
        _CLIENT.reset(token)
        client.close()


def is_connected() -> bool:
    return _CLIENT.get() is not None


def on_cluster[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[tuple[Item, Result]]:
    """Yield each item with its result, as they finish. Dask reruns a dead worker's items."""
    from distributed import KilledWorker, as_completed

    client = _CLIENT.get()
    waiting = {
        client.submit(work, item, pure=False, priority=-place): item
        for place, item in enumerate(items)
    }
    try:
        for future in as_completed(waiting, loop=client.loop):
            yield waiting.pop(future), future.result()
    except KilledWorker as error:
        died = "a job's worker died each time, perhaps for lack of memory"
        raise InputError(f"{died}; {RESUME}") from error
    except Exception as error:
        if client.status == "running":
            raise
        raise InputError(f"the Dask scheduler is gone; {RESUME}") from error
