"""Run Lightning without changing the caller's process, and explain errors that users can mend."""

import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException
from lightning.pytorch.utilities.seed import isolate_rng

from thoraxnet.data.console import as_process, environment, quiet_loggers
from thoraxnet.data.errors import OUT_OF_MEMORY, InputError, OutOfMemory

NOISE = (
    ".*does not have many workers",  # batches are made by indexing
    ".*in eval mode at the start of training",  # a frozen backbone is
    ".*It is recommended to use `self.log",  # what is logged is the same in every process
    ".*Using `DistributedSampler` with the dataloaders",
    ".*configure_optimizers` returned `None`",
    r"\s*(By default only one JsonargparseDeprecationWarning|Changing class_path)",
    r".*isinstance\(treespec, LeafSpec\)",
)
CAUSED_BY_SETTINGS = {
    "Early stopping conditioned on metric": "",
    "Expected more than 1 value per channel": "; raise --data.image_size or --data.batch_size",
    "CUDA error: CUDA-capable device(s) is/are busy": "; another process has the GPU to itself",
}


@contextmanager
def isolated() -> Iterator[None]:
    """Put the random generators, warning filters, log levels and environment back afterwards."""
    with (
        isolate_rng(include_cuda=torch.cuda.is_initialized()),
        warnings.catch_warnings(),
        quiet_loggers("lightning.pytorch", "lightning.fabric"),
        environment(),
        as_process(0),
        _explained(),
    ):
        for message in NOISE:
            warnings.filterwarnings("ignore", message)
        yield


@contextmanager
def _explained() -> Iterator[None]:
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
