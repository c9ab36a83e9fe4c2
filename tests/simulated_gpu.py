"""A stand-in for a GPU: torch's meta device, with the rules of NVIDIA's and Apple's GPUs.

Meta tensors have a shape and a type but no values, so a large network takes a step in a moment.
"""

from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.loops import fit_loop
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("meta")
aten = torch.ops.aten
COPIES = (aten._to_copy, aten.copy_)
POOLS = (aten._adaptive_avg_pool2d, aten.adaptive_avg_pool2d, aten.adaptive_max_pool2d)


class DeviceFault(Exception):
    """What would fail on a GPU, or make it wait."""


class DeviceRules(TorchDispatchMode):
    """Checks each operation that touches the device, in the forward and the backward pass."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = tensors_in((args, kwargs))
        if any(tensor.is_meta for tensor in given):
            check_inputs(operation, given, args, kwargs)
        result = operation(*args, **kwargs)
        if any(t.is_meta and t.dtype == torch.float64 for t in tensors_in(result)):
            raise DeviceFault(f"{operation} makes float64")
        return result


def tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def check_inputs(operation, given, args, kwargs):
    if reads_a_value(operation, given, kwargs):
        raise DeviceFault(f"{operation} reads a value")
    if operation.overloadpacket not in COPIES and any(t.ndim and not t.is_meta for t in given):
        raise DeviceFault(f"{operation} mixes devices")
    if operation.overloadpacket in POOLS:
        sizes = list(zip(args[0].shape[-2:], args[1], strict=True))
        if any(max(pair) % min(pair) for pair in sizes):
            raise DeviceFault(f"{operation} pools between sizes that do not divide: {sizes}")


def reads_a_value(operation, given, kwargs):
    if operation.overloadpacket is aten._to_copy:
        return (kwargs.get("device") or GPU) != GPU
    if operation.overloadpacket is aten.copy_:
        return not given[0].is_meta
    if operation.overloadpacket is aten.index:
        return any(index.dtype == torch.bool for index in given[1:])
    return bool(
        {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operation.tags}
    )


@contextmanager
def device_rules():
    """Apply the rules within the block. The meta device has no autocast, so the CPU's serves."""
    autocast = torch.autocast
    with patch("torch.autocast", lambda _, **options: autocast("cpu", **options)), DeviceRules():
        yield


class MetaAccelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


class StepTaken(Exception):
    pass


class FirstStep(Callback):
    """Applies the rules from fetching the first batch until every hook has seen its step end."""

    def __init__(self, rules):
        self.rules, self.has_stepped = rules, False

    def on_train_epoch_start(self, trainer, module):
        self.rules.enter_context(device_rules())

    def on_before_optimizer_step(self, trainer, module, optimizer):
        parameters = module.named_parameters()
        if unused := [name for name, p in parameters if p.requires_grad and p.grad is None]:
            raise DeviceFault(f"no gradient reaches {unused}")
        self.has_stepped = True
        optimizer.zero_grad()  # torch's own fused update has no kernel for this device

    def on_train_batch_start(self, *_):
        if self.has_stepped:
            raise StepTaken

    def on_train_epoch_end(self, *_):
        raise AssertionError("the epoch needs two batches")


def take_a_step(module, callbacks=(), **data):
    """Train for one step under Lightning, and leave the module on the device."""
    with ExitStack() as rules, suppress(StepTaken):
        trainer = Trainer(
            strategy=SingleDeviceStrategy(GPU, MetaAccelerator()),
            callbacks=[*callbacks, FirstStep(rules)],
            max_epochs=10,
            limit_val_batches=0,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        # Lightning reads values twice: to count the batches, and to copy the weights back.
        rules.enter_context(patch.object(fit_loop, "has_len_all_ranks", return_value=False))
        rules.enter_context(patch.object(trainer.strategy, "teardown"))
        trainer.fit(module, **data)
        raise AssertionError("no step was taken")
