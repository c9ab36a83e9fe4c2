"""The errors of torch and Lightning that a user can mend, as messages."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from thoraxnet.data.errors import OUT_OF_MEMORY, InputError, OutOfMemory

CAUSED_BY_SETTINGS = {
    "Early stopping conditioned on metric": "",
    "Expected more than 1 value per channel": "; raise --data.image_size or --data.batch_size",
}


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except MisconfigurationException as error:
        raise InputError(f"trainer: {error}") from error
    except SIGTERMException:  # Lightning's exits with 0, which a scheduler takes for success
        print("error: stopped by SIGTERM; the run can be resumed", file=sys.stderr)
        raise SystemExit(128 + signal.SIGTERM) from None
    except (RuntimeError, ValueError, MemoryError) as error:
        if isinstance(error, torch.OutOfMemoryError | MemoryError) or OUT_OF_MEMORY.search(
            str(error)
        ):
            raise OutOfMemory(
                "the device ran out of memory. Lower --data.batch_size (for DCEF, --model.at_once) "
                "or --data.image_size, or give --data.resident false"
            ) from error
        for opening, advice in CAUSED_BY_SETTINGS.items():
            if str(error).startswith(opening):
                raise InputError(f"{error}{advice}") from error
        raise
